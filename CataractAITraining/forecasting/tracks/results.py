"""The types of the track-based forecaster's results, as stored in JSON files and manifests."""

from typing import TypedDict, cast

import numpy as np


class AlertMetrics(TypedDict):
    """How many errors the alerts announced, how early, and how many alerts were false."""

    recall: float | None  # the fraction of errors with an alert that began within `USEFUL_LEAD_S` before them
    recall_by_error: dict[str, float | None]
    median_lead_s: float | None
    false_alerts_per_minute: float  # of the time that had a forecast
    share_of_error_free_time_on: float


class ErrorDetectionCounts(TypedDict):
    """The detection of one class of error while it occurs."""

    labelled: int
    found: int  # labeled errors that match a detected one
    logged: int  # detected errors
    logged_rightly: int  # detected errors that match a labeled one


class PersistenceMetrics(TypedDict):
    """The baseline that forecasts an error whenever one is active."""

    auc: float | None
    alerts: AlertMetrics


class ForecastMetrics(TypedDict):
    """A forecaster's results on a set of trials. AUCs are for any error at horizon 1, unless keyed otherwise."""

    trials: int
    people: int
    errors: int
    minutes_forecast: float
    auc: dict[str, float | None]  # by risk class
    auc_interval: list[float] | None  # 95%, by a bootstrap over trials
    auc_with_no_error_under_way: float | None
    auc_by_horizon: dict[str, float | None]
    calibration_error: float
    alerts: AlertMetrics
    errors_now: dict[str, ErrorDetectionCounts]
    present_state_persists: PersistenceMetrics


class CalibrationReport(TypedDict):
    """The metrics before and after calibration, or the reason that no calibration was made."""

    before: ForecastMetrics
    after: ForecastMetrics | None  # cross-validated by participant
    not_calibrated: str | None


class SetupCalibrationReport(CalibrationReport):
    """The content of forecast_results.json."""

    format: int
    setup: str
    forecaster: str  # a model id
    perception: str  # a model id


def round_floats[Value](value: Value) -> Value:
    """Return a copy of the JSON-like `value` with every float rounded to three decimals."""
    if isinstance(value, dict):
        return cast(Value, {key: round_floats(item) for key, item in value.items()})
    if isinstance(value, list):
        return cast(Value, [round_floats(item) for item in value])
    if isinstance(value, float | np.floating):
        return cast(Value, round(float(value), 3))
    return value
