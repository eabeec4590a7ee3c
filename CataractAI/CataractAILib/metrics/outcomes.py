"""Outcome metrics of the capsulorhexis: its geometry, and the errors detected during it."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from CataractAILib.core.constants import CAPSULORHEXIS, ERRORS, TITLES
from CataractAILib.forecasting.events import find_error_intervals
from CataractAILib.forecasting.red_reflex import MIN_RED_REFLEX
from CataractAILib.metrics.capsulorhexis_geometry import measure_capsulorhexis
from CataractAILib.metrics.catalog import Metric, Metrics, register_metrics
from CataractAILib.records import FrameRecord

_REGRASPS = "rhexis_regrasps"  # has a value only if the tip was detected around most of the circle
_WITHOUT_RED_REFLEX = "rhexis_without_red_reflex_s"

# Inferred from the tip's path, these are no more accurate than a constant, so they have keys but no values.
SHAPE_METRICS = register_metrics(
    *(
        Metric(name, f"Opening: {title}", unit, None, "outcome", CAPSULORHEXIS, scored=False)
        for name, title, unit in (
            ("rhexis_diameter_mm", "diameter", "mm"),
            ("rhexis_roundness", "roundness", ""),
            ("rhexis_decentration_mm", "off the lens's centre", "mm"),
            ("rhexis_largest_radius_mm", "largest radius", "mm"),
        )
    )
)
register_metrics(Metric(_REGRASPS, "Regrasps", "", None, "outcome", CAPSULORHEXIS))
# The error log misses about half of the errors, so these are lower bounds: no score rests on them, and 0 is None.
ERROR_LOG_METRICS = register_metrics(
    Metric(_WITHOUT_RED_REFLEX, "Time without red reflex", "s", "lower", "outcome", CAPSULORHEXIS, scored=False),
    *(
        Metric(f"{error}_errors", f"{TITLES[error]}: times seen", "", "lower", "total", CAPSULORHEXIS, scored=False)
        for error in ERRORS
    ),
)
OUTCOME_METRICS = (*SHAPE_METRICS, _REGRASPS, *ERROR_LOG_METRICS)


def compute_outcome_metrics(records: Iterable[FrameRecord], *, has_capsulorhexis: bool) -> dict[str, float | None]:
    """Return the values of `OUTCOME_METRICS`. `records` is iterated more than once."""
    values: dict[str, float | None] = dict.fromkeys(OUTCOME_METRICS)
    if not has_capsulorhexis:
        return values
    error_counts = Counter(error.name for error in find_error_intervals(records))
    values |= {f"{error}_errors": error_counts[error] or None for error in ERRORS}
    if geometry := measure_capsulorhexis(records):
        values[_REGRASPS] = geometry.regrasps
        values[_WITHOUT_RED_REFLEX] = round(geometry.without_red_reflex_s or 0, 2) or None
    if error_counts["red_reflex"] and _is_red_reflex_absent(records):
        values["red_reflex_errors"] = None
        values[_WITHOUT_RED_REFLEX] = None
    return values


def has_full_tear(metrics: Metrics) -> bool:
    """Return whether the tip was detected around most of the circle. NaN, like None, means no value."""
    return any(value is not None and value >= 0 for value in map(metrics.get, (_REGRASPS, SHAPE_METRICS[0])))


def _is_red_reflex_absent(records: Iterable[FrameRecord]) -> bool:
    """Return whether the reflex was measured during the capsulorhexis, and there was none to lose."""
    eyes = (record.eye for record in records if record.step == CAPSULORHEXIS)
    levels = [eye.red_reflex for eye in eyes if eye is not None and eye.red_reflex is not None]
    return bool(levels) and bool(np.percentile(levels, 90) < MIN_RED_REFLEX)
