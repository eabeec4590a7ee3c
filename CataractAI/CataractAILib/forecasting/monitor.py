"""Adds the track-based forecast and the errors in progress to each record, and raises alerts."""

from dataclasses import replace

import numpy as np

from CataractAILib.core.constants import (
    DEFAULT_FALSE_ALERTS_PER_MINUTE,
    ERRORS,
    EYE_TILT,
    HORIZONS_S,
    RISK_CLASSES,
    SIMULATOR_SETUP,
)
from CataractAILib.errors import InputError
from CataractAILib.forecasting.alerts import AlertRule, compute_alert_risks, describe_cause
from CataractAILib.forecasting.calibration import ForecastCalibration
from CataractAILib.forecasting.events import detect_active_errors, is_confirmed_by_observation
from CataractAILib.forecasting.observation import Observation, extract_observation
from CataractAILib.forecasting.red_reflex import RedReflexClassifier
from CataractAILib.forecasting.track_network import NOW, TrackNetwork
from CataractAILib.inference.models import Model
from CataractAILib.records import Alert, FrameRecord, Risk

_MAX_BRIDGED_GAP_S = 1.0


class RiskMonitor:
    """Monitors the records of one trial, which must be given in order."""

    def __init__(
        self, model: Model, setup: str | None, false_alerts_per_minute: float = DEFAULT_FALSE_ALERTS_PER_MINUTE
    ) -> None:
        if not false_alerts_per_minute >= 0:
            raise InputError(f"false alerts a minute must be 0 or more, not {false_alerts_per_minute:g}")
        self.is_calibrated = model.covers_setup(setup)  # if not, show levels: no percentages, sound or false-alert rate
        self.alerts: list[Alert] = []
        self._network = TrackNetwork(model)
        self._calibration = ForecastCalibration.from_model(model, setup)
        self._rule = AlertRule(self._calibration.select_threshold(false_alerts_per_minute))
        self._is_simulated = setup == SIMULATOR_SETUP  # the simulator defines `red_reflex` as tilt alone
        self._reflex_classifier = RedReflexClassifier()
        self._risk: Risk | None = None
        self._alert_risks = [0.0] * len(RISK_CLASSES)
        self._errors_now: tuple[str, ...] = ()
        self._logits: np.ndarray | None = None
        self._previous_time = 0.0

    def update(self, record: FrameRecord) -> FrameRecord:
        """Return `record` with its `risk` and `errors_now`, and update `alerts`."""
        is_bridged = record.gap == "lost" and record.time - self._previous_time <= _MAX_BRIDGED_GAP_S
        if record.gap is not None and not is_bridged:
            self._interrupt()
        self._previous_time = record.time
        observation = extract_observation(record)
        self._reflex_classifier.add_sample(record.time, observation)
        logits = self._network.update(record.time, observation)
        if logits is None:
            self._risk = None
            self._alert_risks = [0.0] * len(RISK_CLASSES)
            self._errors_now = ()
        elif logits is not self._logits:
            self._update_forecast(self._calibration.compute_probabilities(logits), observation)
        self._logits = logits
        self._update_alerts(record.time)
        risk = None if observation is None or observation.tip_mm is None else self._risk
        if risk is record.risk and self._errors_now == record.errors_now:
            return record
        return replace(record, risk=risk, errors_now=self._errors_now)

    def _interrupt(self) -> None:
        """End any alert where the video stopped, and drop the track history, which a gap has broken."""
        if self._is_alerting():
            self.alerts[-1] = replace(self.alerts[-1], end=self._previous_time)
        self._rule.reset()
        self._network.reset()
        self._reflex_classifier = RedReflexClassifier()

    def _update_forecast(self, probabilities: np.ndarray, observation: Observation | None) -> None:
        rows = probabilities.round(4).tolist()
        self._risk = {str(horizon): dict(zip(RISK_CLASSES, rows[horizon], strict=True)) for horizon in HORIZONS_S}
        self._alert_risks = compute_alert_risks(probabilities).tolist()
        previous_errors = tuple("red_reflex" if error == EYE_TILT else error for error in self._errors_now)
        errors = (self._confirm_error(error, observation) for error in detect_active_errors(rows[NOW], previous_errors))
        self._errors_now = tuple(error for error in errors if error is not None)

    def _confirm_error(self, error: str, observation: Observation | None) -> str | None:
        """Return the name under which the network's `error` is logged, or None if `observation` does not support it."""
        if not (self.is_calibrated or is_confirmed_by_observation(error, observation)):
            return None
        if error != "red_reflex" or self._is_simulated:
            return error
        return self._reflex_classifier.classify_error(observation, was_lost=error in self._errors_now)

    def _is_alerting(self) -> bool:
        return bool(self.alerts) and self.alerts[-1].end is None

    def _update_alerts(self, time: float) -> None:
        was_alerting = self._is_alerting()
        is_alerting = self._rule.update(time, self._alert_risks[0])
        if is_alerting and not was_alerting:
            error = ERRORS[int(np.argmax(self._alert_risks[1:]))]
            self.alerts.append(Alert(error, time, None, describe_cause(error, self._network.window)))
        elif was_alerting and not is_alerting:
            self.alerts[-1] = replace(self.alerts[-1], end=time)
