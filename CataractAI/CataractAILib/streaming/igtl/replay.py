"""A server that replays a stored trial over OpenIGTLink, as PLUS would have sent it."""

import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Protocol, Self

from CataractAILib.domain.samples import ImageSample, PoseSample, TextSample
from CataractAILib.errors import InputError
from CataractAILib.streaming.igtl.address import LOOPBACK, Address
from CataractAILib.streaming.igtl.server import IgtlServer
from CataractAILib.streaming.igtl.trial_playback import TrialPlayback

_POLL_INTERVAL_S = 0.02
_LOOP_GAP_S = 1 / 30


class Playback(Protocol):
    """The content that a `ReplayServer` sends."""

    @property
    def metadata_messages(self) -> Sequence[TextSample]:
        """The messages that each client receives on connecting."""

    def iter_samples(self) -> Iterator[ImageSample | PoseSample]:
        """Yield the frames and poses in time order."""


class ReplayServer:
    """Plays a trial while a client is connected, and disconnects at its end.

    Args:
        trial: A trial directory, video or sequence file, or any other `Playback`.
        port: The port to listen on; 0 selects a free port.
        speed: The playback rate, relative to real time. Timestamps keep their original spacing.
        loop: Restart at the end, instead of disconnecting.
        host: The interface to listen on.
    """

    def __init__(
        self, trial: Path | Playback, *, port: int = 0, speed: float = 1.0, loop: bool = False, host: str = LOOPBACK
    ) -> None:
        if not speed > 0:
            raise InputError(f"speed must be above 0, got {speed:g}")
        self._playback = TrialPlayback(trial) if isinstance(trial, Path) else trial
        self._speed = speed
        self._loop = loop
        self._server = IgtlServer(Address(host, port), self._playback.metadata_messages)
        self.address = str(self._server.address)
        self.frames_sent = 0
        self.poses_sent = 0
        self._stop = threading.Event()
        executor = ThreadPoolExecutor(1)
        self._future = executor.submit(self._send_samples)
        executor.shutdown(wait=False)

    @property
    def finished(self) -> bool:
        """Whether the playback has ended."""
        return self._future.done()

    def wait(self) -> None:
        """Block until the playback ends, and propagate any exception from reading the trial."""
        self._future.result()

    def close(self) -> None:
        """Stop the playback and disconnect the clients."""
        self._stop.set()
        self._server.close()
        self.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _send_samples(self) -> None:
        utc_start = None
        pacing_start = None  # by `time.perf_counter`; reset after each period without a client
        try:
            for sample in self._iter_rebased_samples():
                while not self._server.has_clients and not self._stop.wait(_POLL_INTERVAL_S):
                    pacing_start = None
                if pacing_start is None:
                    pacing_start = time.perf_counter() - sample.timestamp / self._speed
                if utc_start is None:
                    utc_start = time.time() - sample.timestamp
                delay_s = pacing_start + sample.timestamp / self._speed - time.perf_counter()
                if self._stop.wait(max(0.0, delay_s)):
                    return
                self._server.send(replace(sample, timestamp=utc_start + sample.timestamp))
                self.frames_sent += isinstance(sample, ImageSample)
                self.poses_sent += isinstance(sample, PoseSample)
        finally:
            self._server.close()

    def _iter_rebased_samples(self) -> Iterator[ImageSample | PoseSample]:
        """Yield the samples with timestamps that start at zero and keep increasing across loops."""
        timestamp = -_LOOP_GAP_S
        while True:
            offset = None
            for sample in self._playback.iter_samples():
                if offset is None:
                    offset = timestamp + _LOOP_GAP_S - sample.timestamp
                timestamp = sample.timestamp + offset
                yield replace(sample, timestamp=timestamp)
            if not self._loop or offset is None:
                return
