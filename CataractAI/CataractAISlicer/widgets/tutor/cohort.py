"""The Trainees tab: the cohort's table, learning curves, and the export, import and deletion of a trainee's data."""

from CataractAILib.domain.store_results import ArchiveImportResult
from CataractAILib.errors import InputError
from CataractAILib.store.trial_store import Trainee
from CataractAISlicer import application
from CataractAISlicer.formatting import format_count
from CataractAISlicer.logic.tutor import CohortRow, LearningCurveResult, TutorLogic
from CataractAISlicer.widgets import controls, dialogs
from CataractAISlicer.widgets.status_bar import StatusBar

_MEASURE_TITLES = {
    "score": "Estimated score",
    "grade": "Instructors' grade",
    "capsulorhexis_duration_s": "Time for the capsulorhexis",
    "capsulorhexis_tip_path_mm": "Tip path in the capsulorhexis",
    "decentration_mm": "Eye off centre",
    "tilt_deg": "Eye tilt",
}
_ARCHIVE_FILE_FILTER = "CataractAI trainee (*.zip)"


class CohortTab:
    """Lists the trainees, and acts on the selected one."""

    def __init__(self, logic: TutorLogic, status_bar: StatusBar) -> None:
        self._logic = logic
        self._status_bar = status_bar
        self._trainee_table: controls.ValueTable[str] = controls.ValueTable(
            ["Trainee", "Pseudonym", "Trials", "Last trial", "Est.", "Grade"], visible_row_count=9
        )
        self._measure_combo_box = controls.ValueComboBox((title, name) for name, title in _MEASURE_TITLES.items())
        self._curve_label = controls.create_label()
        self._store_label = controls.create_label()
        plot_button = status_bar.create_button("Plot", self._plot_learning_curve)
        change_store_button = status_bar.create_button("Change…", self._change_store)
        self.widget = controls.create_column(
            self._trainee_table.widget,
            controls.create_label(
                "Estimate and grade are means over the criteria, from the latest trial that has them."
            ),
            status_bar.create_button("Export every trial as a table…", self._export_cohort),
            controls.create_column(
                controls.create_row(self._measure_combo_box.widget, plot_button, stretch_index=0),
                self._curve_label,
                title="Learning curve",
            ),
            controls.create_column(
                controls.create_row(
                    status_bar.create_button(
                        "Export trainee…", self._export_trainee, "Their trials and grades, without their name."
                    ),
                    status_bar.create_button("Import trainee…", self._import_trainees),
                    status_bar.create_button("Delete trainee…", self._delete_trainee),
                ),
                controls.create_row(self._store_label, change_store_button, stretch_index=0),
                title="Data",
            ),
            add_stretch=True,
        )

    def reload(self) -> None:
        self._trainee_table.set_rows((row["Pseudonym"], _get_cells(row)) for row in self._logic.cohort())
        self._store_label.setText(f"Kept in {self._logic.store.root}")

    def refresh(self) -> None:
        self._curve_label.setVisible(bool(self._curve_label.text))

    def _require_selected_trainee(self) -> Trainee:
        if (pseudonym := self._trainee_table.value) is None:
            raise InputError("Select a trainee first.")
        return self._logic.store.get_trainee(pseudonym)

    def _plot_learning_curve(self) -> None:
        pseudonym = self._require_selected_trainee().pseudonym
        task = self._logic.learning_curve(pseudonym, measure=self._measure_combo_box.get_selected_value())
        self._status_bar.monitor_task(task, self._show_learning_curve)

    def _show_learning_curve(self, curve: LearningCurveResult) -> None:
        self._curve_label.setText(curve["summary"])
        application.show_chart(curve["chart"])

    def _export_cohort(self) -> None:
        if path := dialogs.ask_save_path("cohort.csv", dialogs.TABLE_FILE_FILTER):
            task = self._logic.export_cohort(path, replace=True)
            self._status_bar.monitor_task(task, lambda _: self._status_bar.show_message(f"Saved {path}"))

    def _export_trainee(self) -> None:
        pseudonym = self._require_selected_trainee().pseudonym
        if path := dialogs.ask_save_path(f"{pseudonym}.zip", _ARCHIVE_FILE_FILTER):
            self._status_bar.monitor_task(
                self._logic.export_trainee(pseudonym, path, replace=True),
                lambda count: self._status_bar.show_message(f"Saved {format_count(count, 'trial')} in {path}"),
            )

    def _import_trainees(self) -> None:
        for path in dialogs.ask_files("Exported trainees", _ARCHIVE_FILE_FILTER):
            self._status_bar.monitor_task(self._logic.import_trainee(path), self._show_import_result)

    def _show_import_result(self, result: ArchiveImportResult) -> None:
        trials = format_count(len(result["trials"]), "new trial")
        self._status_bar.show_message(f"Imported {trials} of {result['pseudonym']}.")

    def _delete_trainee(self) -> None:
        trainee = self._require_selected_trainee()
        trials = format_count(len(self._logic.store.trials(trainee=trainee.pseudonym)), "trial")
        if application.confirm(f"Delete {trainee} and their {trials}, videos and grades? This cannot be undone."):
            self._status_bar.monitor_task(self._logic.delete_trainee(trainee.pseudonym))

    def _change_store(self) -> None:
        if directory := dialogs.ask_directory("Keep trials in"):
            self._logic.open_store(directory, remember=True)
            self.reload()


def _get_cells(row: CohortRow) -> list[object]:
    return [row["Trainee"], row["Pseudonym"], row["Trials"], row["Last trial"], row["Estimate"], row["Grade"]]
