"""The parent's interface to the process that records a live source."""

import atexit
import multiprocessing
import signal
import socket
import threading
from pathlib import Path
from typing import Self, overload

import numpy as np

from CataractAILib.domain.summary import RecordingSummary
from CataractAILib.errors import InputError
from CataractAILib.recording.files import RecordingFiles
from CataractAILib.recording.live_frame import LiveFrame
from CataractAILib.recording.messages import (
    AddEventRequest,
    Channels,
    ControlRequest,
    FrameHeader,
    FrameRequest,
    PosesRequest,
    StatusRequest,
    StopRequest,
)
from CataractAILib.streaming.live_source import LiveSource
from CataractAILib.streaming.stream_statistics import LatestPoses

_PIXEL_BUFFER_BYTES = 2 << 20


class Acquisition:
    """Records `source` into `directory` in a child process, and delivers its frames to this process.

    The recording never waits for this process, and closes its files if this process dies. A reader that is more than
    `max_backlog` frames behind skips to the latest frame.

    Attributes:
        setup: The setup name. A simulator's stream overrides it, before the first frame.
        ended: Whether `read_frame` has returned the last frame.
    """

    def __init__(self, source: LiveSource, directory: Path, setup: str | None = None, *, max_backlog: int = 4) -> None:
        self._files = RecordingFiles(directory)
        self._files.ensure_absent()
        directory.mkdir(parents=True, exist_ok=True)
        self.setup = setup
        self.ended = False
        self._final_summary: RecordingSummary | None = None
        self._is_frame_requested = False
        self._control_lock = threading.Lock()
        context = multiprocessing.get_context("spawn")
        control, child_control = context.Pipe()
        frames, child_frames = context.Pipe()
        pixels, child_pixels = socket.socketpair()
        self._channels = Channels(control, frames, pixels)
        with child_control, child_frames, child_pixels:
            child_pixels.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _PIXEL_BUFFER_BYTES)
            arguments = (source, directory, setup, max_backlog, Channels(child_control, child_frames, child_pixels))
            self._process = context.Process(target=_run_recording_process, args=arguments, name="recording")
            self._process.start()
        self.pid = self._process.pid
        atexit.register(self.close)  # Otherwise the interpreter would wait for the child forever at exit.

    def read_frame(self, timeout: float) -> LiveFrame | None:
        """Return the next frame, or None after `timeout` seconds or at the end. Not thread-safe.

        A jump in the index means that frames were skipped here; they are still in the recording.
        """
        try:
            if not self._is_frame_requested:
                self._channels.frames.send(FrameRequest())
                self._is_frame_requested = True
            if not self._channels.frames.poll(timeout):
                return None
            header: FrameHeader = self._channels.frames.recv()
            self._is_frame_requested = False
            self.setup = header.setup
            rgb = self._receive_pixels(header.shape)
        except (EOFError, OSError):
            self.ended = True
            return None
        return LiveFrame(header.index, header.time, rgb, arrival_time=header.arrival_time)

    def get_status(self) -> RecordingSummary:
        """Return the current summary of the recording, which is final after `close`."""
        return self._send_request(StatusRequest()) or self._final_summary or self._recover_summary()

    @property
    def poses(self) -> LatestPoses:
        """The latest timestamp and matrix of each transform. The matrix is None for a hidden or timed-out tool."""
        return self._send_request(PosesRequest()) or {}

    def add_event(self, text: str) -> None:
        """Add a bookmark at the current time. Thread-safe."""
        self._send_request(AddEventRequest(text))

    def close(self) -> None:
        """End the recording and wait for the child process. Idempotent."""
        atexit.unregister(self.close)
        if self._final_summary is not None:
            return
        summary = self._send_request(StopRequest())
        with self._control_lock:
            self._channels.control.close()
        self._channels.frames.close()
        self._channels.pixels.close()
        self._process.join()
        self._final_summary = summary or self._recover_summary()
        self.setup = self._final_summary["setup"]
        self.ended = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @overload
    def _send_request(self, request: StatusRequest | StopRequest) -> RecordingSummary | None: ...
    @overload
    def _send_request(self, request: PosesRequest) -> LatestPoses | None: ...
    @overload
    def _send_request(self, request: AddEventRequest) -> None: ...
    def _send_request(self, request: ControlRequest) -> object:
        """Return the reply to `request`, or None if the child process has exited."""
        with self._control_lock:
            try:
                self._channels.control.send(request)
                return self._channels.control.recv()
            except (EOFError, OSError):
                return None

    def _receive_pixels(self, shape: tuple[int, ...]) -> np.ndarray:
        rgb = np.empty(shape, np.uint8)
        remaining = rgb.reshape(-1).data
        while len(remaining):
            if not (byte_count := self._channels.pixels.recv_into(remaining)):
                raise EOFError
            remaining = remaining[byte_count:]
        return rgb

    def _recover_summary(self) -> RecordingSummary:
        """Finalize the recording of a child process that died, and return its summary."""
        from CataractAILib.recording.recovery import recover_recording

        directory = self._files.directory
        if not self._files.summary.is_file():
            raise InputError(f"{directory}: the recording could not start; check that the directory is writable")
        return recover_recording(directory) or self._files.read_summary()


def _run_recording_process(
    source: LiveSource, directory: Path, setup: str | None, max_backlog: int, channels: Channels
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C reaches both processes; the parent decides when to stop.
    from CataractAILib.recording.process import RecordingProcess

    try:
        process = RecordingProcess(source, directory, setup, max_backlog)
    except OSError:
        return  # The parent finds no summary file, and reports the failure.
    process.run(channels)
