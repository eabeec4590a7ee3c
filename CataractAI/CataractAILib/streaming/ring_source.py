"""A live source of the frames and poses that Slicer writes to a ring buffer."""

import threading
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from CataractAILib.domain.poses import is_measurement
from CataractAILib.domain.samples import ImageSample, PoseSample, SampleCallback
from CataractAILib.ipc.protocol import CapturedFrameMetadata
from CataractAILib.ipc.ring import FrameRing

_POLL_INTERVAL_S = 0.003


@dataclass(frozen=True)
class RingSource:
    """Emits the frames of the `FrameRing` at `path`, and the poses in their metadata."""

    path: str

    def run(self, emit: SampleCallback, stop: threading.Event) -> None:
        """Emit samples until `stop` is set and the ring has no unread frame."""
        with closing(FrameRing(self.path, CapturedFrameMetadata)) as ring:
            while (frame := ring.read_next()) is not None or not stop.wait(_POLL_INTERVAL_S):
                if frame is None:
                    continue
                emit(ImageSample("Slicer", frame.metadata.time, frame.rgb))
                for name, rows in frame.metadata.poses.items():
                    matrix = np.array(rows)
                    emit(PoseSample(name, frame.metadata.time, matrix if is_measurement(matrix) else None))
