"""The Grade tab: an instructor grades trials in turn, blind to the trainee and to the model's estimates."""

from CataractAILib.core.constants import ERRORS, TITLES
from CataractAILib.errors import InputError
from CataractAILib.records import Interval
from CataractAILib.store.grades import validate_error_mark
from CataractAISlicer import application
from CataractAISlicer.formatting import format_count
from CataractAISlicer.logic.tutor import TutorLogic
from CataractAISlicer.widgets import controls
from CataractAISlicer.widgets.status_bar import StatusBar
from CataractAISlicer.widgets.tutor.player import PlayerControls
from CataractAISlicer.widgets.tutor.rubric_form import RubricForm

_INSTANTANEOUS_ERRORS = ("smoothness", "tear")  # marked at one time, and not as an interval


class GradingTab:
    """Replays a trial beside the rubric, and saves the rater's scores and error marks."""

    def __init__(self, logic: TutorLogic, status_bar: StatusBar) -> None:
        self._logic = logic
        self._status_bar = status_bar
        self._trial_id = ""
        self._rater = ""
        self._skipped_trial_ids: set[str] = set()
        self._marks: tuple[Interval, ...] = ()
        self._mark_start: float | None = None

        self.rater_edit = controls.create_line_edit(placeholder="Your name")
        self._revision_combo_box: controls.ValueComboBox[str | None] = controls.ValueComboBox(
            on_select=status_bar.wrap_action(lambda: self._open_trial(self._revision_combo_box.value))
        )
        self._queue_label = controls.create_label()
        self._start_section = controls.create_column(
            controls.style_primary_button(status_bar.create_button("", self._open_next_trial), "Grade the next trial"),
            self._queue_label,
            controls.create_field("Revise", self._revision_combo_box.widget),
        )

        self.player = PlayerControls(status_bar)
        self.rubric_form = RubricForm()
        errors = [(TITLES[error], error) for error in ERRORS]
        self._error_combo_box = controls.ValueComboBox(errors, self._clear_mark_start)
        self._mark_button = status_bar.create_button("", self._mark_error)
        self._mark_table: controls.ValueTable[Interval] = controls.ValueTable(
            ["Error", "From (s)", "To (s)"], visible_row_count=2
        )
        self._no_errors_check_box = controls.create_check_box("I watched the whole capsulorhexis and saw no error")
        remove_button = status_bar.create_button("Remove", self._remove_mark)
        save_button = controls.style_primary_button(status_bar.create_button("", self._save_grade), "Save, and next")
        self._grading_section = controls.create_column(
            self.player.widget,
            self.rubric_form.widget,
            controls.create_column(
                controls.create_row(self._error_combo_box.widget, self._mark_button, remove_button, stretch_index=0),
                self._mark_table.widget,
                self._no_errors_check_box,
                title="Errors (optional: they train the forecasts)",
            ),
            controls.create_row(save_button, status_bar.create_button("Skip", self._skip_trial), stretch_index=0),
        )
        rater_field = controls.create_field("Rater", self.rater_edit)
        self.widget = controls.create_column(rater_field, self._start_section, self._grading_section, add_stretch=True)
        self.rater_edit.connect("textChanged(QString)", lambda _: status_bar.run_action(self.reload))

    def reload(self) -> None:
        rater = self.rater_edit.text.strip()
        trials = format_count(len(self._logic.ungraded(rater)), "trial")
        self._queue_label.setText(f"Waiting for you: {trials}. You will not see the trainee's name or the estimates.")
        grades = [grade for grade in self._logic.store.grades.all() if grade.rater == rater]
        items = [(f"My grade {number}, of {grade.saved[:10]}", grade.trial) for number, grade in enumerate(grades, 1)]
        self._revision_combo_box.set_items([("One of my earlier grades…", None), *reversed(items)])

    def refresh(self) -> None:
        is_grading = self.player.review is not None
        self.player.refresh()
        self._grading_section.setVisible(is_grading)
        self._start_section.setVisible(not is_grading)
        self.rater_edit.setEnabled(not is_grading)
        self._mark_table.widget.setVisible(bool(self._marks))
        self._no_errors_check_box.setVisible(not self._marks)
        if self._error_combo_box.value in _INSTANTANEOUS_ERRORS:
            self._mark_button.setText("Happens here")
        else:
            self._mark_button.setText("Starts here" if self._mark_start is None else "Ends here")

    def _open_next_trial(self) -> None:
        if not self.rater_edit.text.strip():
            raise InputError("Type your name first.")
        ungraded_ids = self._logic.ungraded(self.rater_edit.text)
        pending_ids = [trial_id for trial_id in ungraded_ids if trial_id not in self._skipped_trial_ids]
        if self._trial_id in pending_ids:  # its replay was closed before the grade was saved
            self._open_trial(self._trial_id)
        elif pending_ids:
            self._open_trial(pending_ids[0])
        else:
            self._skipped_trial_ids.clear()
            self._logic.workspace.close_views()
            self._status_bar.show_message("No more trials are waiting. Fit the score model on the Models tab.")
        self.reload()

    def _open_trial(self, trial_id: str | None) -> None:
        """Replay a trial. Unsaved scores and marks are kept if the trial and the rater have not changed."""
        if trial_id is None:
            return
        self.player.attach(self._logic.review(trial_id, blind=True))
        if (trial_id, self.rater_edit.text) != (self._trial_id, self._rater):
            self._trial_id = trial_id
            self._rater = self.rater_edit.text
            self._mark_start = None
            grade = self._logic.store.grades.find(trial_id, self._rater)
            self.rubric_form.load({} if grade is None else grade.scores)
            self._no_errors_check_box.setChecked(grade is not None and grade.errors == ())
            self._marks = () if grade is None else grade.errors or ()
        self._set_marks(self._marks)

    def _mark_error(self) -> None:
        if (review := self.player.review) is None:
            return
        error = self._error_combo_box.get_selected_value()
        if error not in _INSTANTANEOUS_ERRORS and self._mark_start is None:
            self._mark_start = review.time
            return
        start = review.time if self._mark_start is None else self._mark_start
        self._mark_start = None
        mark = Interval(error, *sorted((start, review.time)))
        validate_error_mark(mark, self._marks)
        self._set_marks((*self._marks, mark))

    def _clear_mark_start(self) -> None:
        self._mark_start = None

    def _remove_mark(self) -> None:
        """Remove the selected mark, or else the last."""
        removed_marks = self._marks[-1:] if self._mark_table.value is None else [self._mark_table.value]
        self._set_marks(tuple(mark for mark in self._marks if mark not in removed_marks))

    def _set_marks(self, marks: tuple[Interval, ...]) -> None:
        self._marks = marks
        self._mark_table.set_rows((mark, [TITLES[mark.name], f"{mark.start:.1f}", f"{mark.end:.1f}"]) for mark in marks)
        if self.player.review is not None:
            self.player.review.show_marks(marks)

    def _save_grade(self) -> None:
        if self._mark_start is not None:
            title = TITLES[self._error_combo_box.get_selected_value()]
            raise InputError(f"{title} has a start and no end. Go to where it ends, and mark that.")
        is_revision = self._logic.store.grades.find(self._trial_id, self._rater) is not None
        if not is_revision or application.confirm("Replace your earlier grade of this trial?"):
            errors = self._marks if self._marks or self._no_errors_check_box.checked else None
            self._logic.grade(self._trial_id, self._rater, self.rubric_form.scores, errors, replace=is_revision)
            self._open_next_trial()

    def _skip_trial(self) -> None:
        self._skipped_trial_ids.add(self._trial_id)
        self._open_next_trial()
