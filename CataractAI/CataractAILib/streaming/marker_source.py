"""A live source of tool poses, from a camera that views the tools' ArUco markers."""

import threading
from pathlib import Path

from CataractAILib.domain.samples import ImageSample, Sample, SampleCallback, StreamError
from CataractAILib.errors import InputError
from CataractAILib.streaming.camera import CameraSource
from CataractAILib.tracking.markers.camera_intrinsics import read_camera_intrinsics
from CataractAILib.tracking.markers.layout import read_layout
from CataractAILib.tracking.markers.tracker import MarkerTracker

_DEFAULT_FRAME_SIZE = (640, 480)


class MarkerSource:
    """Emits the poses of the markers in each camera frame, and discards the frame."""

    def __init__(self, device: str, camera_calibration: Path, layout_path: Path | None = None) -> None:
        self._intrinsics = read_camera_intrinsics(camera_calibration)
        self._camera = CameraSource(device, self._intrinsics.size or _DEFAULT_FRAME_SIZE)
        self._layout_path = layout_path
        read_layout(layout_path)  # Reject an invalid file before the trial starts.

    def run(self, emit: SampleCallback, stop: threading.Event) -> None:
        """Emit poses until `stop` is set or the camera ends."""
        tracker = MarkerTracker(self._intrinsics, read_layout(self._layout_path))

        def on_sample(sample: Sample) -> None:
            if not isinstance(sample, ImageSample):
                emit(sample)
                return
            try:
                for pose in tracker.track_frame(sample.rgb, sample.timestamp):
                    emit(pose)
            except InputError as error:  # Not fatal: the microscope video can still be recorded.
                emit(StreamError("wrong_camera", str(error)))

        self._camera.run(on_sample, stop)
