"""Rules that replace a metric with None: it is an incomplete total, or a value that cannot be measured."""

from collections.abc import Mapping

from CataractAILib.core.constants import SIX_TOOLS
from CataractAILib.metrics.bounding_box import LENS, LENS_MAX_DISTANCE
from CataractAILib.metrics.catalog import Metric, Metrics
from CataractAILib.metrics.completeness import TRIAL_SCOPE
from CataractAILib.metrics.outcomes import ERROR_LOG_METRICS, SHAPE_METRICS

_RATE_INDEPENDENT = ("decentration_mm", "tilt_deg", "focus", "eye_seen_percent", "two_handed_percent", "wound_slide_mm")


def remove_unknown_values(metrics: Metrics, *, names_checked: bool) -> dict[str, float | None]:
    """Return `metrics` without the opening's shape, and without each 0 that only means "not detected"."""
    unknown_names = [*SHAPE_METRICS, *(name for name in ERROR_LOG_METRICS if metrics.get(name) == 0)]
    for name in (LENS,) if names_checked else (LENS, *SIX_TOOLS):
        if metrics.get(f"{name}_usage_time") == 0:
            unknown_names += [f"{name}_usage_time", f"{name}_path_length"]
    return dict(metrics) | {name: None for name in unknown_names if name in metrics}


def depends_on_frame_rate(metric: Metric) -> bool:
    """Return whether `metric` is wrong if the video's frame rate is. Paths in millimeters are smoothed over time."""
    if metric.name.startswith("tracked_") or metric.unit == "px":  # poses have their own clock
        return False
    base_name = metric.name.removeprefix(f"{metric.step}_")
    return base_name not in _RATE_INDEPENDENT


def get_incomplete_scope(metric: Metric, metrics: Metrics, reasons: Mapping[str, str]) -> str | None:
    """Return the scope in `reasons` that makes `metric` incomplete, or None. An average is never incomplete."""
    if metric.kind == "average" and metric.name != LENS_MAX_DISTANCE:
        return None
    if metric.step in reasons:
        return metric.step
    is_step_recorded = metric.step is not None and metrics.get(f"{metric.step}_duration_s") is not None
    return TRIAL_SCOPE if TRIAL_SCOPE in reasons and not is_step_recorded else None
