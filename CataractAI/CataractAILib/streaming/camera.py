"""A live source that reads a camera or capture card through OpenCV."""

import os
import sys
import threading
import time
from dataclasses import dataclass, replace
from pathlib import Path

import cv2

from CataractAILib.domain.frame import Size
from CataractAILib.domain.samples import ImageSample, Sample, SampleCallback, StreamError
from CataractAILib.errors import InputError
from CataractAILib.streaming.stream_statistics import OPENING_CAMERA

CAMERA_DEVICE = "Camera"
_RETRY_INTERVAL_S = 0.5
_NO_PICTURE = "camera {device}: no picture; is it plugged in, and free of other programs?"
_OPEN_FAILURE_BY_PLATFORM = {
    # Slicer's bundle has no `NSCameraUsageDescription`, so macOS denies its child processes without a prompt.
    "darwin": (
        "camera {device}: no camera permission, or no such camera. macOS denies Slicer this permission: run "
        "`cataractai live --camera {device}` in Terminal, and allow Terminal in System Settings > Privacy & Security > "
        "Camera"
    ),
    "win32": f"{_NO_PICTURE} Also allow desktop apps in Settings > Privacy & security > Camera",
}


class _CameraStatus:
    """Forwards a camera's samples, and withdraws its current error when a frame or another error follows."""

    def __init__(self, emit: SampleCallback) -> None:
        self.has_frame = False
        self._emit = emit
        self._error: StreamError | None = None

    def set_error(self, error: StreamError | None) -> None:
        """Replace the current error; None only withdraws it."""
        if self._error and self._error != error:
            self._emit(replace(self._error, is_resolved=True))
        if error:
            self._emit(error)
        self._error = error

    def emit_sample(self, sample: Sample) -> None:
        """Forward `sample`."""
        if isinstance(sample, ImageSample):
            self.has_frame = True
            self.set_error(None)
        self._emit(sample)


@dataclass(frozen=True)
class CameraSource:
    """Emits the frames of a camera, and reopens the camera after a disconnection.

    Attributes:
        device: The camera's index or device file. A video file is played once, in real time.
        size: The requested frame size. The camera uses the nearest size that it supports.
    """

    device: str
    size: Size = (1280, 720)

    def __post_init__(self) -> None:
        if not (self.device.isdecimal() or Path(self.device).exists()):
            raise InputError(f"{self.device}: not a camera; give its number (0, 1, ...) or its device file")
        # Media Foundation's hardware transforms delay opening a camera. The recording process inherits this setting.
        if sys.platform == "win32":
            os.environ.setdefault("OPENCV_VIDEOIO_MSMF_ENABLE_HW_TRANSFORMS", "0")

    def run(self, emit: SampleCallback, stop: threading.Event) -> None:
        """Emit frames until `stop` is set or the video file ends."""
        utc_offset = time.time() - time.perf_counter()  # Read once, so that timestamps are monotonic.
        status = _CameraStatus(emit)
        if not self._is_file:
            status.set_error(StreamError(OPENING_CAMERA, f"camera {self.device}: waiting for the first frame"))
        while not stop.is_set():
            capture = cv2.VideoCapture(int(self.device) if self.device.isdecimal() else self.device)
            try:
                if capture.isOpened():
                    self._read_frames(capture, utc_offset, status.emit_sample, stop)
                elif self._is_file:
                    raise InputError(f"{Path(self.device).name}: not a camera or a video")
            finally:
                capture.release()
            if self._is_file or stop.is_set():
                return
            status.set_error(StreamError("no_camera", self._format_failure(has_delivered_frame=status.has_frame)))
            stop.wait(_RETRY_INTERVAL_S)

    @property
    def _is_file(self) -> bool:
        return not self.device.isdecimal() and Path(self.device).is_file()

    def _format_failure(self, *, has_delivered_frame: bool) -> str:
        """Return the likely causes. OpenCV does not distinguish a denied permission from an absent device."""
        template = _NO_PICTURE if has_delivered_frame else _OPEN_FAILURE_BY_PLATFORM.get(sys.platform, _NO_PICTURE)
        return template.format(device=self.device)

    def _read_frames(
        self, capture: cv2.VideoCapture, utc_offset: float, emit: SampleCallback, stop: threading.Event
    ) -> None:
        is_file = self._is_file
        start_time = time.perf_counter()
        if not is_file:
            capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))  # USB 2 carries raw 720p at only 10 fps.
            capture.set(cv2.CAP_PROP_FRAME_WIDTH, self.size[0])
            capture.set(cv2.CAP_PROP_FRAME_HEIGHT, self.size[1])
        while not stop.is_set() and capture.grab():
            capture_time = start_time + capture.get(cv2.CAP_PROP_POS_MSEC) / 1000 if is_file else time.perf_counter()
            stop.wait(max(0.0, capture_time - time.perf_counter()))
            is_decoded, bgr = capture.retrieve()
            if is_decoded:
                emit(ImageSample(CAMERA_DEVICE, utc_offset + capture_time, cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)))
            else:
                emit(StreamError("corrupt_image"))
