"""The metrics of a forecaster, and those of the persistence baseline."""

from collections.abc import Sequence

import numpy as np

from CataractAILib.core.constants import DEFAULT_FALSE_ALERTS_PER_MINUTE, ERRORS, HORIZONS_S, RISK_CLASSES
from CataractAILib.forecasting.alerts import compute_alert_risks
from CataractAILib.forecasting.calibration import ForecastCalibration
from CataractAILib.forecasting.events import detect_active_errors, find_error_intervals
from CataractAILib.forecasting.track_network import NOW
from CataractAILib.forecasting.windows import compute_current_labels, is_window_observed
from CataractAILib.records import FrameRecord, Interval
from CataractAITraining.forecasting.tracks.alert_metrics import compute_alert_states, measure_alerts
from CataractAITraining.forecasting.tracks.forecasts import TrialForecasts
from CataractAITraining.forecasting.tracks.results import ErrorDetectionCounts, ForecastMetrics, round_floats
from CataractAITraining.statistics.auc import compute_auc, compute_bootstrap_interval

_CALIBRATION_BINS = 10
_MATCH_TOLERANCE_S = 1.0


def measure_forecasts(
    trials: Sequence[TrialForecasts],
    calibrations: Sequence[ForecastCalibration],
    false_alerts_per_minute: float = DEFAULT_FALSE_ALERTS_PER_MINUTE,
) -> ForecastMetrics:
    """Measure each trial under its own calibration. AUCs use the samples that have a forecast and a known label."""
    trial_probabilities = []
    alert_states = []
    for trial, calibration in zip(trials, calibrations, strict=True):
        calibrated = calibration.compute_probabilities(trial.logits)
        threshold = calibration.select_threshold(false_alerts_per_minute)
        trial_probabilities.append(calibrated)
        alert_states.append(compute_alert_states(trial.times, compute_alert_risks(calibrated)[:, 0], threshold))
    error_states = [compute_current_labels(trial.errors, trial.times)[:, 0] for trial in trials]

    probabilities = np.concatenate(trial_probabilities)
    targets = np.concatenate([trial.targets for trial in trials])
    trial_indices = np.repeat(np.arange(len(trials)), [len(trial.times) for trial in trials])
    masks = {horizon: _find_scorable_samples(trials, horizon) for horizon in HORIZONS_S}
    labels = targets[masks[1], 1]
    scores = probabilities[masks[1], 1]
    has_active_error = np.concatenate(error_states)[masks[1]]
    interval = compute_bootstrap_interval(labels[:, 0], scores[:, 0], trial_indices[masks[1]])
    metrics: ForecastMetrics = {
        "trials": len(trials),
        "people": len({trial.participant for trial in trials}),
        "errors": sum(len(trial.errors) for trial in trials),
        "minutes_forecast": sum(trial.durations_s.sum() for trial in trials) / 60,
        "auc": {name: compute_auc(labels[:, column], scores[:, column]) for column, name in enumerate(RISK_CLASSES)},
        "auc_interval": [interval.low, interval.high] if interval else None,
        "auc_with_no_error_under_way": compute_auc(labels[~has_active_error, 0], scores[~has_active_error, 0]),
        "auc_by_horizon": {
            str(horizon): compute_auc(targets[mask, horizon, 0], probabilities[mask, horizon, 0])
            for horizon, mask in masks.items()
        },
        "calibration_error": compute_calibration_error(labels[:, 0], scores[:, 0]),
        "alerts": measure_alerts(trials, alert_states),
        "errors_now": _measure_errors_now(trials, trial_probabilities),
        "present_state_persists": {
            "auc": compute_auc(labels[:, 0], has_active_error),
            "alerts": measure_alerts(trials, error_states),
        },
    }
    return round_floats(metrics)


def compute_calibration_error(labels: np.ndarray, probabilities: np.ndarray) -> float:
    """Return the expected calibration error over ten bins of equal width."""
    bins = np.minimum(probabilities * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, probabilities - labels)).sum() / max(1, len(labels)))


def _measure_errors_now(
    trials: Sequence[TrialForecasts], probabilities: Sequence[np.ndarray]
) -> dict[str, ErrorDetectionCounts]:
    counts = {error: ErrorDetectionCounts(labelled=0, found=0, logged=0, logged_rightly=0) for error in ERRORS}
    for trial, rows in zip(trials, probabilities, strict=True):
        detected_errors = _detect_error_intervals(trial.times, np.nan_to_num(rows[:, NOW]))
        for error in trial.errors:
            counts[error.name]["labelled"] += 1
            counts[error.name]["found"] += _has_matching_error(error, detected_errors)
        for error in detected_errors:
            counts[error.name]["logged"] += 1
            counts[error.name]["logged_rightly"] += _has_matching_error(error, trial.errors)
    return counts


def _detect_error_intervals(times: np.ndarray, probabilities: np.ndarray) -> list[Interval]:
    records: list[FrameRecord] = []
    for time, row in zip(times.tolist(), probabilities.tolist(), strict=True):
        active_errors = detect_active_errors(row, records[-1].errors_now if records else ())
        records.append(FrameRecord(len(records), time, 0, 0, errors_now=active_errors))
    return find_error_intervals(records)


def _has_matching_error(error: Interval, candidates: Sequence[Interval]) -> bool:
    return any(
        candidate.name == error.name
        and max(error.start, candidate.start) - min(error.end, candidate.end) <= _MATCH_TOLERANCE_S
        for candidate in candidates
    )


def _find_scorable_samples(trials: Sequence[TrialForecasts], horizon: int) -> np.ndarray:
    """Return a mask over all trials' samples: those that have a forecast and whose window ends within the trial."""
    masks = [trial.has_forecast & is_window_observed(trial.times, horizon, trial.times[-1]) for trial in trials]
    return np.concatenate(masks)
