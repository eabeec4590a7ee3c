"""The interface of a live source, and the combination of several."""

import threading
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Protocol

from CataractAILib.domain.samples import SampleCallback


class LiveSource(Protocol):
    """Emits frames and poses in real time.

    A source is pickled to the recording process, so it must hold only settings until it runs.
    """

    def run(self, emit: SampleCallback, stop: threading.Event) -> None:
        """Call `emit`, from any thread, until `stop` is set or the source ends."""


@dataclass(frozen=True)
class CombinedSource:
    """Runs several sources concurrently."""

    sources: Sequence[LiveSource]

    def run(self, emit: SampleCallback, stop: threading.Event) -> None:
        """Run until all sources have ended. If one raises, stop the others and propagate its exception."""
        with ThreadPoolExecutor(len(self.sources)) as executor:
            futures = [executor.submit(source.run, emit, stop) for source in self.sources]
            if wait(futures, return_when=FIRST_EXCEPTION).not_done:
                stop.set()
        for future in futures:
            future.result()
