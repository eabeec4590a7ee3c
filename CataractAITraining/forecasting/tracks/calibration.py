"""Fitting of a setup's calibration: Platt scaling for each output, and the false-alert rate of each threshold."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import norm

from CataractAILib.forecasting.alerts import compute_alert_risks
from CataractAILib.forecasting.calibration import ForecastCalibration
from CataractAITraining.forecasting.tracks.alert_metrics import compute_alert_states, count_false_alerts
from CataractAITraining.forecasting.tracks.forecasts import TrialForecasts
from CataractAITraining.statistics.platt import fit_platt_scaling

_THRESHOLD_COUNT = 60
# Strong penalties, because adjacent forecasts are highly correlated and a rare class would otherwise overfit.
_SLOPE_PENALTY = 100.0
_INTERCEPT_PENALTY = 10.0


def fit_calibration(trials: Sequence[TrialForecasts]) -> ForecastCalibration:
    """Fit a calibration to the samples of `trials` that have a forecast."""
    logits = np.concatenate([trial.logits[trial.has_forecast] for trial in trials]).astype(float)
    targets = np.concatenate([trial.targets[trial.has_forecast] for trial in trials])
    parameters = np.zeros((2, *logits.shape[1:]))
    for row, column in np.ndindex(logits.shape[1:]):
        parameters[:, row, column] = fit_platt_scaling(
            logits[:, row, column],
            targets[:, row, column],
            slope_penalty=_SLOPE_PENALTY,
            intercept_penalty=_INTERCEPT_PENALTY,
        )
    slopes, intercepts = parameters.round(4).tolist()
    scaling = ForecastCalibration(slopes, intercepts, [])
    risks = [compute_alert_risks(scaling.compute_probabilities(trial.logits))[:, 0] for trial in trials]
    thresholds = np.nanquantile(np.concatenate(risks), 1 - np.linspace(0.03, 0.9, _THRESHOLD_COUNT) ** 2).round(4)
    rates = [(threshold, _estimate_max_false_alert_rate(trials, risks, threshold)) for threshold in thresholds.tolist()]
    return ForecastCalibration(slopes, intercepts, rates)


def _estimate_max_false_alert_rate(
    trials: Sequence[TrialForecasts], risks: Sequence[np.ndarray], threshold: float
) -> float:
    """Return the upper 95% bound over trials of the false alerts per minute, so that it holds for new participants."""
    states = [
        compute_alert_states(trial.times, trial_risks, threshold)
        for trial, trial_risks in zip(trials, risks, strict=True)
    ]
    counts = np.array(list(map(count_false_alerts, trials, states)))
    minutes = np.array([trial.durations_s.sum() for trial in trials]) / 60
    rate = counts.sum() / minutes.sum()
    standard_error = np.linalg.norm(counts - rate * minutes) / minutes.sum()
    return round(float(rate + norm.ppf(0.95) * standard_error), 3)
