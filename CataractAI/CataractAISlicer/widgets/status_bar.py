"""The bar at the top of a panel: the running task's progress with a Cancel button, and the last message or error."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from CataractAILib.errors import InputError, format_error
from CataractAILib.ipc.process import EngineError
from CataractAILib.ipc.tasks import CancelledError, Task
from CataractAISlicer.widgets import controls

_MESSAGE_STYLE = "QLabel {{ padding: 8px; border-radius: 4px; color: #14181e; background: {} }}"
_INFO_STYLE = _MESSAGE_STYLE.format("#d9ecf7")
_ERROR_STYLE = _MESSAGE_STYLE.format("#ffd9bd")
_EXPECTED_ERRORS = (InputError, EngineError, CancelledError, OSError)


@dataclass(frozen=True)
class _MonitoredTask:
    task: Task[Any]
    on_result: Callable[[Any], object]
    show_progress: bool


class StatusBar:
    """Reports the outcome of a panel's actions and tasks."""

    def __init__(self) -> None:
        self.after_action: Callable[[], None] = lambda: None
        self.has_message = False
        self.message_label = controls.create_label()
        self._progress_label = controls.create_label()
        self._progress_bar = controls.create_progress_bar()
        self._cancel_button = controls.create_button("Cancel", lambda: self._displayed_tasks[-1].cancel())
        self._progress_section = controls.create_column(
            self._progress_label, controls.create_row(self._progress_bar, self._cancel_button, stretch_index=0)
        )
        self.widget = controls.create_column(self.message_label, self._progress_section)
        self._monitored_tasks: list[_MonitoredTask] = []
        self._displayed_tasks: list[Task[Any]] = []
        self.show_message("")
        self.refresh()

    @property
    def is_busy(self) -> bool:
        return bool(self._displayed_tasks)

    def show_message(self, text: str, *, is_error: bool = False) -> None:
        """Display `text`, or hide the message if it is empty."""
        self.has_message = bool(text)
        self.message_label.setText(text)
        self.message_label.setStyleSheet(_ERROR_STYLE if is_error else _INFO_STYLE)
        self.message_label.setVisible(self.has_message)

    def run_action(self, action: Callable[[], object]) -> None:
        """Call `action` and display its exception. An unexpected one propagates, so that Slicer logs it."""
        self.show_message("")
        try:
            action()
        except Exception as error:
            self.show_error(error)
            if not isinstance(error, _EXPECTED_ERRORS):
                raise
        self.after_action()

    def wrap_action(self, action: Callable[[], object]) -> Callable[[], None]:
        """Return a slot that passes `action` to `run_action`."""
        return lambda: self.run_action(action)

    def create_button(self, text: str, action: Callable[[], object], tooltip: str = "") -> Any:
        """Create a button whose errors are displayed in this bar."""
        return controls.create_button(text, self.wrap_action(action), tooltip)

    def monitor_task[T](
        self, task: Task[T], on_result: Callable[[T], object] = lambda _: None, *, show_progress: bool = True
    ) -> None:
        """Pass the result of `task` to `on_result`, or display its error.

        Without `show_progress`, neither the task's progress nor its cancellation is displayed.
        """
        self._monitored_tasks.append(_MonitoredTask(task, on_result, show_progress))

    def refresh(self) -> bool:
        """Update the progress, handle the tasks that have finished, and return whether there were any."""
        finished = [entry for entry in self._monitored_tasks if entry.task.done]
        for entry in finished:
            if entry not in self._monitored_tasks:  # handled by a nested call, while `on_result` had a dialog open
                continue
            self._monitored_tasks.remove(entry)
            error = entry.task.error
            if error is None:
                entry.on_result(entry.task.result)
            elif entry.show_progress or not isinstance(error, CancelledError):
                self.show_error(error)
                if not isinstance(error, _EXPECTED_ERRORS):
                    logging.getLogger("CataractAI").error("A task failed", exc_info=error)
        self._displayed_tasks = [entry.task for entry in self._monitored_tasks if entry.show_progress]
        self._progress_section.setVisible(self.is_busy)
        if self.is_busy:
            progress = self._displayed_tasks[-1].progress
            self._progress_label.setText(progress.text)
            self._progress_bar.setRange(0, 0 if progress.fraction is None else 100)
            self._progress_bar.setValue(round(100 * (progress.fraction or 0)))
        return bool(finished)

    def show_error(self, error: Exception) -> None:
        """Display `error`, with its type if it is unexpected."""
        if isinstance(error, _EXPECTED_ERRORS):
            message = format_error(error)
        else:
            message = f"Unexpected {type(error).__name__}: {error}\nSlicer's error log has the traceback."
        self.show_message(message, is_error=not isinstance(error, CancelledError))
