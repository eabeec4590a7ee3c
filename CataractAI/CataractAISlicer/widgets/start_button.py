"""The button that starts and stops a trial."""

from collections.abc import Callable

from CataractAILib.ipc.tasks import Task
from CataractAISlicer.logic.guidance import GuidanceLogic
from CataractAISlicer.widgets import controls
from CataractAISlicer.widgets.status_bar import StatusBar


class StartButton:
    """Starts or stops a trial and displays its status, whichever module started it.

    Args:
        logic: Provides the live session.
        status_bar: Displays errors.
        start_trial: Called to start a trial.
        on_saved: Called with the id of each trial that is saved.
    """

    def __init__(
        self,
        logic: GuidanceLogic,
        status_bar: StatusBar,
        start_trial: Callable[[], object],
        on_saved: Callable[[str], object],
    ) -> None:
        self._logic = logic
        self._status_bar = status_bar
        self._start_trial = start_trial
        self._on_saved = on_saved
        self._monitored_task: Task[str] | None = None
        self._button = controls.create_button("", self.press)
        self._status_label = controls.create_label()
        self.widget = controls.create_column(self._button, self._status_label)

    @property
    def is_idle(self) -> bool:
        """Whether no trial is being recorded or saved."""
        return not self._logic.workspace.has_active_session

    def press(self) -> None:
        self._status_bar.run_action(self._start_trial if self.is_idle else self._logic.stop)

    def refresh(self, shortcut: str = "") -> None:
        """Update the button, whose text includes `shortcut`."""
        session = self._logic.workspace.live_session
        suffix = f"  ({shortcut})" if shortcut else ""
        if session is not None and session.task is not self._monitored_task:
            self._monitored_task = session.task
            self._status_bar.monitor_task(session.task, self._on_saved, show_progress=False)
        if session is None or self.is_idle:
            controls.style_primary_button(self._button, f"Start{suffix}")
        else:
            text = f"Stop{suffix}" if session.is_recording else "Saving…"
            controls.style_primary_button(self._button, text, controls.WARNING_COLOR)
        self._button.setEnabled(self.is_idle or self._logic.workspace.is_recording)
        status_text = "" if session is None else session.status_text
        self._status_label.setText(status_text)
        self._status_label.setVisible(bool(status_text))
