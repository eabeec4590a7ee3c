"""Receives a Slicer sequence through a ring, and imports it as a trial."""

from collections.abc import Iterator
from contextlib import closing

import numpy as np

from CataractAILib.analysis.stored.imports import import_frames
from CataractAILib.domain.frame import Frame
from CataractAILib.domain.poses import PoseTrack, is_measurement
from CataractAILib.ipc.protocol import CapturedFrameMetadata, FramesReadEvent, ImportSequenceRequest
from CataractAILib.ipc.ring import FrameRing
from CataractAILib.ipc.tasks import CancelledError
from CataractAILib.server.call import ServerCall

_POLL_INTERVAL_S = 0.002


def import_sequence(request: ImportSequenceRequest, call: ServerCall) -> str:
    """Import the frames and poses of `request`, and return the trial's id."""
    with np.load(request.poses_path) as pose_rows:
        tracks = {name: _build_pose_track(pose_rows[name]) for name in pose_rows}
    with closing(FrameRing(request.ring_path, CapturedFrameMetadata)) as ring:
        return import_frames(
            call.store,
            _receive_frames(ring, request.frame_count, call),
            tracks,
            call.options,
            call.report_progress,
            origin=request.origin,
            trainee=request.trainee,
            setup=request.setup,
        )


def _receive_frames(ring: FrameRing[CapturedFrameMetadata], frame_count: int, call: ServerCall) -> Iterator[Frame]:
    for index in range(frame_count):
        call.report_progress(index / frame_count, "Copying the sequence")
        while (frame := ring.read_next()) is None:
            if call.stop_event.wait(_POLL_INTERVAL_S):
                raise CancelledError
        call.emit(FramesReadEvent(index + 1))
        yield Frame(index, frame.metadata.time, frame.rgb)


def _build_pose_track(rows: np.ndarray) -> PoseTrack:
    matrices = rows[:, 1:].reshape(-1, 4, 4)
    return PoseTrack(rows[:, 0], matrices, is_measurement(matrices))
