"""The recording process, which runs the source and the recorder, and serves the requests of `Acquisition`."""

import contextlib
import signal
import threading
from multiprocessing.connection import Connection
from pathlib import Path

from CataractAILib.domain.summary import RecordingSummary
from CataractAILib.recording.live_frame import LiveFrame
from CataractAILib.recording.messages import (
    AddEventRequest,
    Channels,
    ControlRequest,
    FrameHeader,
    PosesRequest,
    StatusRequest,
    StopRequest,
)
from CataractAILib.recording.recorder import EndReason, Recorder
from CataractAILib.streaming.drop_oldest_queue import DropOldestQueue
from CataractAILib.streaming.live_source import LiveSource
from CataractAILib.streaming.stream_statistics import LatestPoses

_CHECKPOINT_INTERVAL_S = 0.5
_SOURCE_STOP_TIMEOUT_S = 15.0


class RecordingProcess:
    """The child process's side of an `Acquisition`."""

    def __init__(self, source: LiveSource, directory: Path, setup: str | None, max_backlog: int) -> None:
        self._source = source
        self._frames: DropOldestQueue[LiveFrame] = DropOldestQueue(max_backlog)
        self._recorder = Recorder(directory, setup, on_frame=self._frames.put)
        self._stop = threading.Event()
        self._closed = threading.Event()
        self._end_reason: EndReason = "interrupted"

    def run(self, channels: Channels) -> None:
        """Record, and return once the files are closed and the parent has disconnected or died."""
        signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=self._stop.set).start())
        source_thread = threading.Thread(target=self._run_source, daemon=True)
        control_thread = threading.Thread(target=self._serve_requests, args=[channels.control], daemon=True)
        frame_thread = threading.Thread(target=self._serve_frames, args=[channels], daemon=True)
        for thread in (source_thread, control_thread, frame_thread):
            thread.start()
        while not (self._stop.wait(_CHECKPOINT_INTERVAL_S) or self._recorder.end_reason):
            self._recorder.write_checkpoint()
        self._stop.set()
        source_thread.join(_SOURCE_STOP_TIMEOUT_S)
        self._recorder.close(self._end_reason)
        self._frames.close()
        self._closed.set()
        control_thread.join()

    def _run_source(self) -> None:
        try:
            self._source.run(self._recorder.add_sample, self._stop)
        except Exception as error:
            self._recorder.record_failure(error)
        self._request_stop("source_ended")

    def _request_stop(self, reason: EndReason) -> None:
        if not self._stop.is_set():
            self._end_reason = reason
            self._stop.set()

    def _serve_requests(self, control: Connection) -> None:
        with contextlib.suppress(EOFError, OSError):
            while True:
                control.send(self._handle_request(control.recv()))
        self._request_stop("interrupted")

    def _handle_request(self, request: ControlRequest) -> RecordingSummary | LatestPoses | None:
        match request:
            case StatusRequest():
                return self._recorder.build_summary()
            case PosesRequest():
                return self._recorder.statistics.get_latest_poses()
            case AddEventRequest(text):
                self._recorder.add_event(text)
                return None
            case StopRequest():
                self._request_stop("stopped")
                self._closed.wait()
                return self._recorder.build_summary()

    def _serve_frames(self, channels: Channels) -> None:
        """Send one frame per `FrameRequest`, so that no frame becomes stale in a pipe."""
        with channels.frames, channels.pixels, contextlib.suppress(EOFError, OSError):
            while True:
                channels.frames.recv()
                if (frame := self._frames.get()) is None:
                    return
                header = FrameHeader(frame.index, frame.time, frame.rgb.shape, frame.arrival_time, self._recorder.setup)
                channels.frames.send(header)
                channels.pixels.sendall(frame.rgb.data if frame.rgb.flags.c_contiguous else frame.rgb.tobytes())
