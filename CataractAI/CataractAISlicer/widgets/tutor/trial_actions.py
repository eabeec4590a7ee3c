"""The buttons and menus under the table of trials: edit or export the selected trial, or import others."""

from collections.abc import Callable, Sequence
from typing import Any

import qt

from CataractAILib.errors import InputError
from CataractAISlicer import application
from CataractAISlicer.logic.tutor import TutorLogic
from CataractAISlicer.widgets import controls, dialogs
from CataractAISlicer.widgets.status_bar import StatusBar
from CataractAISlicer.widgets.trial_results import open_report, plot_trial
from CataractAISlicer.widgets.tutor.clip_export import export_clip
from CataractAISlicer.widgets.tutor.trial_import import TRAINEE_QUESTION, MenuItem, TrialImporter


class TrialActions:
    """The row of actions on the selected trial.

    Args:
        logic: Performs the actions.
        status_bar: Displays their progress and errors.
        require_trial_id: Returns the selected trial's id, or raises `InputError`.
        reload: Called after an immediate change to the store.
    """

    def __init__(
        self, logic: TutorLogic, status_bar: StatusBar, require_trial_id: Callable[[], str], reload: Callable[[], None]
    ) -> None:
        self._logic = logic
        self._status_bar = status_bar
        self._require_trial_id = require_trial_id
        self._reload = reload
        self._importer = TrialImporter(logic, status_bar)
        edit_items: list[MenuItem] = [
            ("Notes…", self._edit_notes),
            ("Assign to a trainee…", self._assign_trainee),
            ("Change the date…", self._change_date),
            ("Use as a reference, or stop", self._toggle_reference),
            ("Analyse", lambda: status_bar.monitor_task(logic.update_trials([require_trial_id()]))),
            ("Plot", lambda: plot_trial(logic, status_bar, require_trial_id())),
            ("Delete…", self._delete_trial),
        ]
        export_items: list[MenuItem] = [
            ("Report…", self._export_report),
            ("Metrics table (Perk Tutor)…", self._export_metrics),
            ("Clip…", lambda: export_clip(logic, status_bar, require_trial_id())),
        ]
        self.widget = controls.create_row(
            status_bar.create_button("Open report", lambda: open_report(logic, require_trial_id())),
            self._create_menu_button("This trial", edit_items),
            self._create_menu_button("Export", export_items),
            self._create_menu_button("Import", self._importer.menu_items),
        )

    def _create_menu_button(self, title: str, items: Sequence[MenuItem]) -> Any:
        button = qt.QPushButton(title)
        menu = qt.QMenu(button)
        for text, action in items:
            menu.addAction(text).connect("triggered()", self._status_bar.wrap_action(action))
        button.setMenu(menu)
        return button

    def _export_report(self) -> None:
        trial_id = self._require_trial_id()
        if path := dialogs.ask_save_path(f"{trial_id}.html", "Web page (*.html)"):
            self._logic.export_report(trial_id, path, replace=True)
            self._status_bar.show_message(f"Saved {path}")

    def _export_metrics(self) -> None:
        trial_id = self._require_trial_id()
        if path := dialogs.ask_save_path(f"{trial_id}-metrics.csv", dialogs.TABLE_FILE_FILTER):
            task = self._logic.export_metrics(trial_id, path, replace=True)
            self._status_bar.monitor_task(task, lambda _: self._status_bar.show_message(f"Saved {path}"))

    def _edit_notes(self) -> None:
        trial = self._logic.store.trial(self._require_trial_id())
        if (notes := dialogs.ask_text("Notes, which are exported with the trial:", trial.notes)) is not None:
            self._logic.store.set_notes(trial.id, notes)
            self._reload()

    def _assign_trainee(self) -> None:
        trial_id = self._require_trial_id()
        trainees = [(str(trainee), trainee.pseudonym) for trainee in self._logic.store.trainees()]
        if not trainees:
            raise InputError("Add a trainee first, on the Practise tab.")
        if trainee := dialogs.ask_choice(TRAINEE_QUESTION, trainees):
            self._status_bar.monitor_task(self._logic.correct_trial(trial_id, trainee=trainee.value))

    def _change_date(self) -> None:
        trial = self._logic.store.trial(self._require_trial_id())
        question = "When was it recorded? Such as 2026-03-31, or 2026-03-31 14:30."
        if date := dialogs.ask_text(question, trial.date.replace("T", " ")):
            self._status_bar.monitor_task(self._logic.correct_trial(trial.id, date=date))

    def _toggle_reference(self) -> None:
        trial = self._logic.store.trial(self._require_trial_id())
        self._logic.store.set_reference(trial.id, is_reference=not trial.is_reference)
        self._reload()

    def _delete_trial(self) -> None:
        trial_id = self._require_trial_id()
        if application.confirm("Delete this trial, with its video and grades? This cannot be undone."):
            self._status_bar.monitor_task(self._logic.delete_trial(trial_id))
