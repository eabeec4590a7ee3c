"""The Review tab: find a trial and replay it, alone or beside a reference trial."""

from collections.abc import Mapping

import qt

from CataractAILib.core.constants import RISK_TITLES, TITLES
from CataractAILib.domain.formatting import format_duration, format_error_title
from CataractAILib.errors import InputError
from CataractAILib.records import Interval
from CataractAILib.store.trial_store import StoredTrial
from CataractAISlicer.formatting import format_count
from CataractAISlicer.logic.review import LEAD_IN_S
from CataractAISlicer.logic.tutor import TutorLogic, compute_mean_estimate
from CataractAISlicer.overlay.state import Lane
from CataractAISlicer.widgets import controls
from CataractAISlicer.widgets.feedback import FeedbackView
from CataractAISlicer.widgets.status_bar import StatusBar
from CataractAISlicer.widgets.tutor.player import PlayerControls
from CataractAISlicer.widgets.tutor.trial_actions import TrialActions


class TrialsTab:
    """Lists the trials that match a search, and replays the selected one with its events and feedback."""

    def __init__(self, logic: TutorLogic, status_bar: StatusBar) -> None:
        self._logic = logic
        self.search_edit = controls.create_line_edit(placeholder="Search by trainee, setup, date or note")
        self.search_edit.connect("textChanged(QString)", lambda _: status_bar.run_action(self.reload))
        open_review = status_bar.wrap_action(self._open_review)
        self.trial_table: controls.ValueTable[str] = controls.ValueTable(
            ["Date", "Trainee", "Setup", "Length", "Est.", "Notes"], open_review, visible_row_count=7
        )
        self._reference_combo_box: controls.ValueComboBox[str | None] = controls.ValueComboBox(on_select=open_review)
        self.player = PlayerControls(status_bar)
        self._event_table: controls.ValueTable[tuple[Lane, Interval]] = controls.ValueTable(
            ["Time", "Jump to"], self._jump_to_event, visible_row_count=7
        )
        self.feedback_view = FeedbackView(
            lambda time: status_bar.run_action(lambda: self.replay_trial(self._require_trial_id(), time))
        )
        self._actions = TrialActions(logic, status_bar, self._require_trial_id, self.reload)
        details = qt.QTabWidget()
        details.addTab(self._event_table.widget, "Timeline")
        details.addTab(controls.create_column(self.feedback_view.widget), "Feedback")
        self._event_table.widget.setMaximumHeight(10_000)
        reference_field = controls.create_field("Beside", self._reference_combo_box.widget)
        self._replay_group = controls.create_column(reference_field, self.player.widget, details, title="Replay")
        self._hint_label = controls.create_label(
            "Select a trial to replay it. Record one under Practise, or import your own videos."
        )
        self.widget = controls.create_column(
            self.search_edit,
            self.trial_table.widget,
            self._actions.widget,
            self._hint_label,
            self._replay_group,
            add_stretch=True,
        )

    def reload(self) -> None:
        store = self._logic.store
        trainee_names = {trainee.pseudonym: trainee.name or trainee.pseudonym for trainee in store.trainees()}
        matching_trials = store.trials(self.search_edit.text)
        self.trial_table.set_rows((trial.id, _format_trial_row(trial, trainee_names)) for trial in matching_trials)
        references = [
            (f"{_format_date(trial)} {_format_trainee(trial, trainee_names)}", trial.id)
            for trial in store.trials()
            if trial.is_reference
        ]
        self._reference_combo_box.set_items([("No reference trial", None), *references])

    def refresh(self) -> None:
        self.player.refresh()
        self._replay_group.setVisible(self.player.review is not None)
        self._hint_label.setVisible(self.player.review is None)

    def replay_trial(self, trial_id: str, time: float) -> None:
        """Select the trial, and play it from `LEAD_IN_S` seconds before `time`."""
        if self.trial_table.value != trial_id:
            self.search_edit.setText("")
            self.trial_table.select(trial_id)
        if self.player.review is None:
            self._open_review()
        if (review := self.player.review) is not None:
            review.play(start=time - LEAD_IN_S)

    def _require_trial_id(self) -> str:
        if (trial_id := self.trial_table.value) is None:
            raise InputError("Select a trial first.")
        return trial_id

    def _open_review(self) -> None:
        if (trial_id := self.trial_table.value) is None:
            return
        review = self._logic.review(trial_id, self._reference_combo_box.value)
        self._event_table.set_rows([])  # clears the selection
        summary = self._logic.summary(trial_id)
        calibrated = summary["forecasts_calibrated"]
        self._event_table.set_rows(
            (event, _format_event_row(*event, calibrated=calibrated)) for event in review.events()
        )
        self.feedback_view.show(summary)
        self.player.attach(review)

    def _jump_to_event(self) -> None:
        if self.player.review is not None and (event := self._event_table.value) is not None:
            self.player.review.jump_to(*event)


def _format_event_row(lane: Lane, interval: Interval, *, calibrated: bool) -> list[str]:
    match lane:
        case Lane.STEPS:
            title = TITLES[interval.name]
        case Lane.ERRORS:
            title = format_error_title(interval.name, calibrated=calibrated)
        case Lane.ALERTS:
            title = f"Alert: {RISK_TITLES[interval.name].lower()}"
        case Lane.MARKERS:
            title = interval.name
    return [format_duration(interval.start), title]


def _format_trial_row(trial: StoredTrial, trainee_names: Mapping[str, str]) -> list[str]:
    notes = [
        "reference" if trial.is_reference else "",
        "" if trial.guidance else "exam",
        format_count(trial.graders, "grade") if trial.graders else "",
        trial.notes,
        trial.origin,
    ]
    return [
        _format_date(trial),
        _format_trainee(trial, trainee_names),
        trial.setup or "",
        "unfinished" if trial.duration is None else format_duration(trial.duration),
        str(compute_mean_estimate(trial) or ""),
        ", ".join(filter(None, notes)),
    ]


def _format_date(trial: StoredTrial) -> str:
    return trial.date[:16].replace("T", " ")


def _format_trainee(trial: StoredTrial, trainee_names: Mapping[str, str]) -> str:
    return trainee_names.get(trial.trainee or "", "No trainee")
