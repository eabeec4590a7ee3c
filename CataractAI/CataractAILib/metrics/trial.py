"""Computes every metric of a trial from its frame records and tracked tips, both live and in batch."""

import math
import os
import runpy
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache

from CataractAILib.core.constants import CAPSULORHEXIS
from CataractAILib.domain.poses import PoseTrack
from CataractAILib.domain.summary import Incompleteness, WithheldMetric
from CataractAILib.metrics.bounding_box import compute_video_metrics
from CataractAILib.metrics.catalog import METRIC_CATALOG, Metric, Metrics
from CataractAILib.metrics.columns import RecordColumns, make_reiterable, read_columns
from CataractAILib.metrics.completeness import find_incomplete_scopes
from CataractAILib.metrics.kinematics import compute_kinematic_metrics
from CataractAILib.metrics.motion import TrialMotion, compute_trial_motion
from CataractAILib.metrics.outcomes import compute_outcome_metrics
from CataractAILib.metrics.tracked import compute_tracked_metrics
from CataractAILib.metrics.withholding import get_incomplete_scope, remove_unknown_values
from CataractAILib.records import FrameRecord

METRIC_VERSION = 2  # increment it when a definition changes: a score model is valid for one version
USER_METRICS_VARIABLE = "CATARACTAI_METRICS"


@dataclass(frozen=True)
class TrialMeasurement:
    """A trial's `metrics` and `incomplete` keys, as trial.json stores them."""

    metrics: dict[str, float | None]
    incomplete: Incompleteness


def measure_records(
    records: Iterable[FrameRecord],
    tips: Mapping[str, PoseTrack] | None = None,
    *,
    names_checked: bool = True,
    is_finished: bool = True,
) -> TrialMeasurement:
    """Return the metrics that may be shown, and which totals are incomplete. Both are empty with no eye in view.

    Args:
        records: The trial's frame records.
        tips: The tracked tip poses, by tool name.
        names_checked: Whether the detector's tool names are reliable on this setup.
        is_finished: False while the trial is being recorded.
    """
    records = make_reiterable(records)
    columns = read_columns(records)
    if not _has_eye(columns):
        return TrialMeasurement({}, {})
    motion = compute_trial_motion(columns)
    metrics = remove_unknown_values(_compute_metrics(records, columns, motion, tips), names_checked=names_checked)
    return withhold_totals(metrics, find_incomplete_scopes(columns, motion, is_finished=is_finished))


def assess_records(records: Iterable[FrameRecord]) -> dict[str, str]:
    """Return the reason for each incomplete scope of a finished trial, without computing its metrics."""
    columns = read_columns(records)
    return find_incomplete_scopes(columns, compute_trial_motion(columns)) if _has_eye(columns) else {}


def withhold_totals(metrics: Metrics, reasons: Mapping[str, str]) -> TrialMeasurement:
    """Move each total of a scope in `reasons` out of `metrics`, leaving None."""
    withheld: dict[str, WithheldMetric] = {
        name: {"scope": scope, "seen": value}
        for name, value in metrics.items()
        if value is not None and (scope := get_incomplete_scope(get_metric_info(name), metrics, reasons))
    }
    incomplete: Incompleteness = {"reasons": dict(reasons), "metrics": withheld} if reasons else {}
    return TrialMeasurement(dict(metrics) | dict.fromkeys(withheld), incomplete)


def trial_metrics(
    records: Iterable[FrameRecord], tips: Mapping[str, PoseTrack] | None = None
) -> dict[str, float | None]:
    """Return the metrics of what the records show, whether or not that is a whole trial: see `measure_records`.

    Empty with no eye in view. None marks a metric that the records give no basis for.
    """
    records = make_reiterable(records)
    columns = read_columns(records)
    return _compute_metrics(records, columns, compute_trial_motion(columns), tips) if _has_eye(columns) else {}


def _has_eye(columns: RecordColumns) -> bool:
    return bool((columns.frames["lens_confidence"] >= 0).any())


def _compute_metrics(
    records: Iterable[FrameRecord], columns: RecordColumns, motion: TrialMotion, tips: Mapping[str, PoseTrack] | None
) -> dict[str, float | None]:
    _load_user_metrics()
    values = compute_video_metrics(columns) | compute_kinematic_metrics(motion)
    has_capsulorhexis = values[f"{CAPSULORHEXIS}_duration_s"] is not None
    values |= compute_outcome_metrics(records, has_capsulorhexis=has_capsulorhexis)
    if tips:
        values |= compute_tracked_metrics(tips)
    return {name: _round_finite(value) for name, value in values.items()}


def get_metric_info(name: str) -> Metric:
    """Return the definition of metric `name`. An unregistered name gets a default one, titled after the name."""
    _load_user_metrics()
    return METRIC_CATALOG.get(name) or Metric(name, name.replace("_", " ").capitalize(), "")


def _round_finite(value: float | None) -> float | None:
    """Return `value` rounded to the stored precision, or None if it is not finite."""
    return round(float(value), 4) if value is not None and math.isfinite(value) else None


@cache
def _load_user_metrics() -> None:
    """Run the script that `USER_METRICS_VARIABLE` names, once, so that its `@metric` functions are registered."""
    if path := os.environ.get(USER_METRICS_VARIABLE):
        runpy.run_path(path)
