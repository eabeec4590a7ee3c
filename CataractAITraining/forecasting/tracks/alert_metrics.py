"""Metrics of alerts: their recall, their lead time and their false-alert rate."""

from collections.abc import Sequence

import numpy as np

from CataractAILib.core.constants import ERRORS
from CataractAILib.forecasting.alerts import USEFUL_LEAD_S, AlertRule
from CataractAILib.forecasting.windows import compute_current_labels
from CataractAILib.records import Interval
from CataractAITraining.forecasting.tracks.forecasts import TrialForecasts
from CataractAITraining.forecasting.tracks.results import AlertMetrics


def compute_alert_states(times: np.ndarray, probabilities: np.ndarray, threshold: float) -> np.ndarray:
    """Return whether the engine's alert rule is on at each of `times`. A NaN probability counts as zero."""
    rule = AlertRule(threshold)
    return np.array(list(map(rule.update, times.tolist(), np.nan_to_num(probabilities).tolist())), bool)


def measure_alerts(trials: Sequence[TrialForecasts], alert_states: Sequence[np.ndarray]) -> AlertMetrics:
    """Measure the alerts of `trials`. `alert_states` holds, for each trial and time, whether an alert was on."""
    leads_s: dict[str, list[float]] = {error: [] for error in ERRORS}
    false_alert_count = 0
    on_s = 0.0
    error_free_s = 0.0
    for trial, is_on in zip(trials, alert_states, strict=True):
        starts = _find_alert_starts(trial, is_on)
        for error in trial.errors:
            leads_s[error.name].append(_compute_lead_s(error, starts))
        false_alert_count += count_false_alerts(trial, is_on)
        error_free_durations_s = trial.durations_s * ~compute_current_labels(trial.errors, trial.times)[:, 0]
        on_s = on_s + error_free_durations_s[is_on].sum()
        error_free_s = error_free_s + error_free_durations_s.sum()
    all_leads_s = np.concatenate(list(leads_s.values()))
    minutes = sum(trial.durations_s.sum() for trial in trials) / 60
    return AlertMetrics(
        recall=_compute_recall(all_leads_s),
        recall_by_error={error: _compute_recall(np.array(values)) for error, values in leads_s.items()},
        median_lead_s=float(np.nanmedian(all_leads_s)) if np.isfinite(all_leads_s).any() else None,
        false_alerts_per_minute=float(false_alert_count / minutes),
        share_of_error_free_time_on=float(on_s / error_free_s) if error_free_s else 0.0,
    )


def count_false_alerts(trial: TrialForecasts, is_on: np.ndarray) -> int:
    """Count the alerts at whose start no error is active and none begins within the maximum useful lead time."""
    valid_windows = [(error.start - USEFUL_LEAD_S[1], error.end) for error in trial.errors]
    return sum(
        not any(first <= start <= last for first, last in valid_windows) for start in _find_alert_starts(trial, is_on)
    )


def _find_alert_starts(trial: TrialForecasts, is_on: np.ndarray) -> np.ndarray:
    return np.asarray(trial.times[np.diff(is_on.astype(int), prepend=0) > 0])


def _compute_lead_s(error: Interval, starts: np.ndarray) -> float:
    """Return the lead time of the earliest useful alert, or NaN if there is none."""
    leads_s = error.start - starts
    useful_leads_s = leads_s[(leads_s >= USEFUL_LEAD_S[0]) & (leads_s <= USEFUL_LEAD_S[1])]
    return float(useful_leads_s.max()) if len(useful_leads_s) else np.nan


def _compute_recall(leads_s: np.ndarray) -> float | None:
    return float(np.isfinite(leads_s).mean()) if len(leads_s) else None
