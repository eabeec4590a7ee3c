"""Streams each tool's marker pose, in the reference's frame, to the client."""

import math
import threading
import time
from collections import defaultdict, deque

import numpy as np

from CataractAILib.domain.poses import PoseTrack
from CataractAILib.domain.samples import PoseSample, Sample, StreamError
from CataractAILib.domain.transform_names import REFERENCE, find_tool_for_frame, split_transform_name
from CataractAILib.ipc.protocol import ProgressEvent, ToolPoses, ToolPosesEvent, TrackToolsRequest
from CataractAILib.server.call import ServerCall
from CataractAILib.streaming.igtl.receiver import IgtlSource
from CataractAILib.tracking.tips import transform_to_reference

_EMIT_INTERVAL_S = 0.05
_VISIBILITY_TIMEOUT_S = 0.5
_MAX_BUFFERED_POSES = 120
_DISCONNECTION_MESSAGE = "The connection to PLUS was lost; reconnecting."

type _BufferedPose = tuple[float, np.ndarray, bool]  # timestamp, matrix, whether it is valid


class ToolPoseBuffer:
    """A thread-safe buffer of each device's recent poses."""

    def __init__(self) -> None:
        self._poses: defaultdict[str, deque[_BufferedPose]] = defaultdict(lambda: deque(maxlen=_MAX_BUFFERED_POSES))
        self._last_timestamps: dict[str, float] = {}  # by tool: of the last pose taken, on the sender's clock
        self._last_take_times: dict[str, float] = {}  # by tool: when that pose was taken, on the monotonic clock
        self._lock = threading.Lock()

    def add_pose(self, device: str, timestamp: float, matrix: np.ndarray | None) -> None:
        """Add a pose, unless it repeats the previous timestamp. `matrix` is None if the marker is not visible."""
        with self._lock:
            poses = self._poses[device]
            if poses and timestamp < poses[-1][0]:  # the sender's clock has stepped back
                poses.clear()
                self._last_timestamps.clear()
                self._last_take_times.clear()
            if not poses or timestamp > poses[-1][0]:
                poses.append((timestamp, np.eye(4) if matrix is None else matrix, matrix is not None))

    def take_new_poses(self) -> ToolPoses:
        """Return each visible tool's poses since the previous call. No tool is visible while a reference is lost."""
        with self._lock:
            tracks = {device: _build_pose_track(poses) for device, poses in self._poses.items()}
        references = [track for device, track in tracks.items() if split_transform_name(device)[0] == REFERENCE]
        if references and not any(track.valid.any() for track in references):
            return {}
        now = time.monotonic()
        tool_poses: ToolPoses = {}
        for frame in {split_transform_name(device)[0] for device, track in tracks.items() if track.valid.any()}:
            if (tool := find_tool_for_frame(frame)) is None:
                continue
            valid_poses = transform_to_reference(tracks, frame).select_valid()
            new_poses = valid_poses.select(valid_poses.times > self._last_timestamps.get(tool, -math.inf))
            if len(new_poses):
                self._last_timestamps[tool] = new_poses.times[-1]
                self._last_take_times[tool] = now
            if now - self._last_take_times.get(tool, -math.inf) < _VISIBILITY_TIMEOUT_S:
                tool_poses[tool] = new_poses.matrices.reshape(-1, 16).round(6).tolist()
        return tool_poses


class ConnectionErrors:
    """The current errors of the connections to the servers. Thread-safe."""

    def __init__(self) -> None:
        self._connect_errors: set[str] = set()  # each lasts until its server accepts a connection
        self._receive_error = ""  # the latest one; it lasts until the next pose
        self._lock = threading.Lock()

    def add_sample(self, sample: Sample) -> None:
        with self._lock:
            match sample:
                case StreamError("no_server", str(message), is_resolved=True):
                    self._connect_errors.discard(message)
                case StreamError("no_server", str(message)):
                    self._connect_errors.add(message)
                case StreamError("disconnection" | "cut_message"):
                    self._receive_error = _DISCONNECTION_MESSAGE
                case StreamError("reconnection") if self._receive_error == _DISCONNECTION_MESSAGE:
                    self._receive_error = ""
                case StreamError(_, str(message), is_resolved=False):
                    self._receive_error = message
                case PoseSample():
                    self._receive_error = ""

    def format_messages(self) -> str:
        """Return one line for each error."""
        with self._lock:
            return "\n".join([*sorted(self._connect_errors), self._receive_error]).strip()


def track_tools(request: TrackToolsRequest, call: ServerCall) -> None:
    """Emit the tools' poses, and the connection errors as progress text, on each change until the call is stopped."""
    buffer = ToolPoseBuffer()
    errors = ConnectionErrors()
    source = IgtlSource(request.addresses, with_video=False)

    def add_sample(sample: Sample) -> None:
        errors.add_sample(sample)
        if isinstance(sample, PoseSample):
            buffer.add_pose(sample.device, sample.timestamp, sample.matrix)

    receiver = threading.Thread(target=source.run, args=[add_sample, call.stop_event])
    receiver.start()
    last_event = None
    last_error_text = None
    try:
        while not call.stop_event.wait(_EMIT_INTERVAL_S):
            if (event := ToolPosesEvent(buffer.take_new_poses())) != last_event:
                call.emit(event)
                last_event = event
            if (error_text := errors.format_messages()) != last_error_text:
                call.emit(ProgressEvent(error_text, None))
                last_error_text = error_text
    finally:
        call.stop_event.set()
        receiver.join()


def _build_pose_track(poses: deque[_BufferedPose]) -> PoseTrack:
    timestamps, matrices, validity = zip(*poses, strict=True)
    return PoseTrack(np.array(timestamps), np.array(matrices), np.array(validity))
