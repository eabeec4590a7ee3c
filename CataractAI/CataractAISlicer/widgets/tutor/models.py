"""The Models tab: fit a setup's score model to its grades, and calibrate its forecasts on its marked errors."""

from collections.abc import Mapping
from html import escape
from typing import Any

import qt

from CataractAILib.inference.manifest import CriterionResult, ForecasterManifest, ScoreManifest
from CataractAILib.ipc.protocol import ForecastCalibrationResult
from CataractAISlicer.formatting import format_count, get_short_title
from CataractAISlicer.logic.tutor import TutorLogic
from CataractAISlicer.widgets import controls
from CataractAISlicer.widgets.pickers import SetupPicker
from CataractAISlicer.widgets.status_bar import StatusBar

_NO_SETUP_MESSAGE = "Choose a setup: a model holds only on the rig that it was fitted on."


class ModelsTab:
    """Displays how much training data a setup has and how accurate its models are."""

    def __init__(self, logic: TutorLogic, status_bar: StatusBar) -> None:
        self._logic = logic
        self._status_bar = status_bar
        self.setup_picker = SetupPicker(logic, status_bar, self.reload)
        self._grades_label = controls.create_label()
        self._forecasts_label = controls.create_label()
        self._fit_button = status_bar.create_button("", self._fit_score_model)
        controls.style_primary_button(self._fit_button, "Fit the score model")
        self._calibrate_button = status_bar.create_button("Calibrate the forecasts", self._calibrate_forecasts)
        self._results_browser = qt.QTextBrowser()
        self._results_browser.setMinimumHeight(340)
        self.widget = controls.create_column(
            self.setup_picker.widget,
            controls.create_column(self._grades_label, self._fit_button, self._results_browser, title="Scores"),
            controls.create_column(self._forecasts_label, self._calibrate_button, title="Forecasts"),
            add_stretch=True,
        )

    def reload(self) -> None:
        self.setup_picker.reload()
        store = self._logic.store
        setup = self.setup_picker.value
        trainee_by_trial = {trial.id: trial.trainee for trial in store.trials(setup=setup)} if setup else {}
        grades = [grade for grade in store.grades.all() if grade.trial in trainee_by_trial]

        graded_ids = {grade.trial for grade in grades if grade.scores}
        trials = format_count(len(graded_ids), "trial")
        trainees = format_count(len({trainee_by_trial[trial_id] for trial_id in graded_ids}), "trainee")
        self._grades_label.setText(f"Graded: {trials} by {trainees}. Aim for 25 trials by 5 or more.")

        marked_trials = format_count(len({grade.trial for grade in grades if grade.errors is not None}), "trial")
        self._forecasts_label.setText(f"Marked for errors: {marked_trials}.\n{self._describe_forecaster(setup)}")

        score_model = store.setups.find_model(setup, "score") if setup else None
        self._results_browser.setVisible(score_model is not None)
        if score_model is not None:
            results = score_model.get_manifest(ScoreManifest)["results"]
            self._results_browser.setHtml("".join(_format_criterion_result(*item) for item in results.items()))

    def refresh(self) -> None:
        for button in (self._fit_button, self._calibrate_button):
            button.setEnabled(not self._status_bar.is_busy)

    def _describe_forecaster(self, setup: str | None) -> str:
        forecaster = self._logic.store.setups.find_model(setup, "forecaster") if setup else None
        if setup is None or forecaster is None or not forecaster.covers_setup(setup):
            return "Calibrating on them turns on percentages and sound. It takes 20 errors, by 2 or more trainees."
        metrics = forecaster.get_manifest(ForecasterManifest)["results"][setup]
        return f"Forecasts are calibrated here. {_format_forecast_quality(metrics)}"

    def _fit_score_model(self) -> None:
        task = self._logic.fit_score_model(self.setup_picker.require_value(_NO_SETUP_MESSAGE))
        self._status_bar.monitor_task(task, self._show_fit_result)

    def _show_fit_result(self, results: Mapping[str, CriterionResult]) -> None:
        count = sum(result["enabled"] for result in results.values())
        self._status_bar.show_message(f"Fitted. Estimates will be shown for {count} of {len(results)} criteria.")

    def _calibrate_forecasts(self) -> None:
        task = self._logic.calibrate_forecasts(self.setup_picker.require_value(_NO_SETUP_MESSAGE))
        self._status_bar.monitor_task(task, self._show_calibration_result)

    def _show_calibration_result(self, result: ForecastCalibrationResult) -> None:
        if reason := result["not_calibrated"]:
            self._status_bar.show_message(f"Not calibrated: {reason}.", is_error=True)
        else:
            self._status_bar.show_message("Calibrated. This setup now has percentages and sound.")


def _format_forecast_quality(metrics: Mapping[str, Any]) -> str:
    alerts = metrics["alerts"]
    return (
        f"On trainees left out of the calibration, {alerts['recall']:.0%} of errors were announced, with "
        f"{alerts['false_alerts_per_minute']:.1f} false alerts a minute (AUC {metrics['auc']['any']:.2f})."
    )


def _format_criterion_result(criterion_number: str, result: CriterionResult) -> str:
    heading = f"{'✔' if result['enabled'] else '○'} {get_short_title(criterion_number, result['title'])}"
    return f'<p style="margin: 4px 0"><b>{escape(heading)}</b><br>{escape(result["summary"])}</p>'
