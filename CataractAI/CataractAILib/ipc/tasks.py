"""Cooperative background tasks. Python threads starve inside Slicer, so long operations are generators.

A task's generator yields a `TaskProgress` when it has advanced, and None while it is waiting.
"""

import time
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from typing import cast

_POLL_INTERVAL_S = 0.005
_TIME_SLICE_S = 0.02


@dataclass(frozen=True)
class TaskProgress:
    """The current activity of a task, and the fraction done if it is known."""

    text: str
    fraction: float | None = None


type TaskGenerator[ResultT] = Generator[TaskProgress | None, None, ResultT]


class CancelledError(Exception):
    """The user canceled the operation."""


class Task[ResultT]:
    """A running operation. It advances whenever it is polled, by Slicer's timer or by `wait`."""

    def __init__(self, generator: TaskGenerator[ResultT]) -> None:
        self.progress = TaskProgress("Starting…")
        self.done = False
        self.result: ResultT | None = None
        self.error: Exception | None = None
        self._generator = generator
        self._is_polling = False

    def poll(self) -> None:
        """Run the generator until it waits, ends or exceeds its time slice."""
        # A dialog that the generator opens runs Slicer's event loop, whose timer polls again.
        if self.done or self._is_polling:
            return
        self._is_polling = True
        deadline = time.monotonic() + _TIME_SLICE_S
        try:
            while not self.done and (progress := next(self._generator)) is not None:
                self.progress = progress
                if time.monotonic() > deadline:
                    break
        except StopIteration as stop:
            self.result = stop.value
            self.done = True
        except Exception as error:
            self.error = error
            self.done = True
        finally:
            self._is_polling = False
            if self.done:
                self._generator.close()

    def cancel(self) -> None:
        """End the task with `CancelledError`, unless it is already done."""
        if self.done:
            return
        self.error = CancelledError("Cancelled.")
        self.done = True
        if not self._is_polling:
            self._generator.close()

    def wait(self, on_progress: Callable[[TaskProgress], None] | None = None) -> ResultT:
        """Block until the task is done, and return its result or raise its error. `on_progress` may call `cancel`."""
        reported_progress = None
        while not self.done:
            self.poll()
            if on_progress is not None and self.progress != reported_progress:
                reported_progress = self.progress
                on_progress(reported_progress)
            time.sleep(_POLL_INTERVAL_S)
        if self.error is not None:
            raise self.error
        return cast(ResultT, self.result)


def run_with_idle_callback[ResultT](
    generator: TaskGenerator[ResultT], on_idle: Callable[[], None]
) -> TaskGenerator[ResultT]:
    """Run `generator`, and call `on_idle` each time that it is waiting."""
    with closing(generator):
        while True:
            try:
                progress = next(generator)
            except StopIteration as stop:
                return cast(ResultT, stop.value)
            if progress is None:
                on_idle()
            yield progress
