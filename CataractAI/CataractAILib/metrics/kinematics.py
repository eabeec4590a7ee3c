"""Metrics of tool and eye motion that are invariant to zoom, resolution and frame rate.

The name of each function under `@metric` is the name of its metric in trial.json.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from CataractAILib.core.constants import RED_REFLEX_TILT_DEG, STEPS, TITLES
from CataractAILib.metrics.catalog import BetterDirection, Metric, MetricKind, register_metrics
from CataractAILib.metrics.motion import TrialMotion
from CataractAILib.metrics.signals import TICK_S

type MetricFunction = Callable[[TrialMotion], float | None]

RESTING_MM_S = 0.3  # about three times the detection noise that remains after smoothing
MOVING_MM_S = 0.8

METRIC_FUNCTIONS: dict[str, MetricFunction] = {}


def metric(
    title: str, unit: str, better: BetterDirection = None, *, kind: MetricKind = "average", scored: bool = True
) -> Callable[[MetricFunction], MetricFunction]:
    """Register a function of `TrialMotion` as a metric: `<name>` for the trial, and `<step>_<name>` for each step.

    Args:
        title: The title that reports display.
        unit: The unit that reports display.
        better: The direction that indicates skill, if either does.
        kind: "total" if the value only increases during a trial.
        scored: Whether a score model may use the metric.
    """

    def register_function(function: MetricFunction) -> MetricFunction:
        name = function.__name__
        trial_metric = Metric(name, title, unit, better, kind, scored=scored)
        lowercase_title = title[:1].lower() + title[1:]
        step_metrics = [
            replace(trial_metric, name=f"{step}_{name}", title=f"{TITLES[step]}: {lowercase_title}", step=step)
            for step in STEPS
        ]
        register_metrics(trial_metric, *step_metrics)
        METRIC_FUNCTIONS[name] = function
        return function

    return register_function


def compute_kinematic_metrics(motion: TrialMotion) -> dict[str, float | None]:
    """Evaluate `METRIC_FUNCTIONS` for the trial and each step. A step with no view of the eye gets None."""
    scopes = {"": motion} | {f"{step}_": motion.select_step(step) for step in STEPS}
    return {
        prefix + name: function(scope) if len(scope.eye) else None
        for prefix, scope in scopes.items()
        for name, function in METRIC_FUNCTIONS.items()
    }


@metric("Time taken", "s", "lower", kind="total")
def duration_s(motion: TrialMotion) -> float:
    return len(motion.times) * TICK_S


@metric("Tip path", "mm", "lower", kind="total")
def tip_path_mm(motion: TrialMotion) -> float | None:
    return float(motion.tips["speed_mm_s"].sum() * TICK_S) if len(motion.tips) else None


@metric("Tip speed", "mm/s")
def tip_speed_mm_s(motion: TrialMotion) -> float | None:
    present_ticks = motion.tips["present"].sum()
    return float(motion.tips["speed_mm_s"].sum() / present_ticks) if present_ticks else None


@metric("Smoothness", "", "higher")
def smoothness(motion: TrialMotion) -> float | None:
    """Return the log dimensionless jerk. Its time scale is that of 10 mm of travel, so speed is not penalized."""
    squared_jerk = np.square(motion.tips["jerk_mm_s3"]).sum()
    squared_speed = np.square(motion.tips["speed_mm_s"]).sum()
    if min(squared_jerk, squared_speed) < 1e-9 or not (mean_speed := tip_speed_mm_s(motion)):
        return None
    return float(-np.log(squared_jerk / squared_speed * (10 / mean_speed) ** 4))


@metric("Number of movements", "", "lower", kind="total")
def movements(motion: TrialMotion) -> float | None:
    """Count the increases in speed from resting to moving. A partial increase counts as its fraction."""
    if not len(motion.tips):
        return None
    activity = compute_activity(motion.tips["speed_mm_s"])
    is_visit_start = np.diff(motion.tips["visit"], prepend=-1) != 0
    increases = np.diff(activity, prepend=0).clip(min=0)
    return float(np.where(is_visit_start, activity, increases).sum())


@metric("Idle time", "s", "lower", kind="total")
def idle_time_s(motion: TrialMotion) -> float | None:
    """Return the time with no tip moving, excluding missing video. It is unknown if no tool was ever detected."""
    if not len(motion.tips):
        return None
    idleness = 1 - compute_activity_by_tick(motion)
    return float(idleness[~motion.missing].sum() * TICK_S)


@metric("Time with two instruments", "%", "higher")
def two_handed_percent(motion: TrialMotion) -> float | None:
    """Return the time with two tools at the eye, as a percentage of the time with at least one."""
    tick_indices = np.searchsorted(motion.times, motion.tips["time"])
    tool_counts = np.bincount(tick_indices, motion.tips["present"])
    if not tool_counts.any():
        return None
    return float(100 * (tool_counts - 1).clip(0, 1).sum() / tool_counts.clip(max=1).sum())


@metric("Bimanual correlation", "")
def bimanual_correlation(motion: TrialMotion) -> float | None:
    """Return the correlation of the two tips' speeds, if both are at the eye for at least 2 s in total.

    The variances are regularized, so a hand that only stabilizes the eye gives nearly 0 despite its tremor.
    """
    tips = motion.tips[motion.tips["present"] > 0]
    tips = tips[np.lexsort((tips["visit"], tips["time"]))]
    pairs = tips[np.flatnonzero(np.diff(tips["time"]) == 0) + np.array([[0], [1]])]
    joint_presence = pairs["present"].prod(axis=0)
    if joint_presence.sum() * TICK_S < 2:
        return None
    covariance = np.cov(pairs["speed_mm_s"], aweights=joint_presence)
    return float(covariance[0, 1] / np.sqrt((covariance.diagonal() + RESTING_MM_S**2).prod()))


@metric("Sliding in the wound", "mm", "lower")
def wound_slide_mm(motion: TrialMotion) -> float | None:
    return _compute_valid_mean(motion.tips["wound_slide_mm"])


@metric("Eye off centre", "mm", "lower")
def decentration_mm(motion: TrialMotion) -> float | None:
    return _compute_valid_mean(motion.eye["decentration_mm"])


@metric("Eye off centre, at worst", "mm", "lower", kind="total")
def max_decentration_mm(motion: TrialMotion) -> float:
    return float(motion.eye["decentration_mm"].max())


@metric("Eye drift", "mm", "lower", scored=False)
def eye_drift_mm(motion: TrialMotion) -> float:
    """Return the eye's mean distance from its mean position, which is invariant to a camera mounted off center."""
    return compute_drift(motion.eye["offset_mm"])


@metric("Eye movement", "mm", "lower", kind="total")
def eye_path_mm(motion: TrialMotion) -> float:
    return float(motion.eye["speed_mm_s"].sum() * TICK_S)


@metric("Eye tilt", "°", "lower")
def tilt_deg(motion: TrialMotion) -> float | None:
    return _compute_valid_mean(motion.eye["tilt_deg"])


@metric(f"Time tilted over {RED_REFLEX_TILT_DEG:g}°", "s", "lower", kind="total")
def tilted_time_s(motion: TrialMotion) -> float | None:
    """Return the time above the tilt limit. Within one degree of the limit, a tick counts fractionally."""
    tilts_deg = motion.eye["tilt_deg"]
    if np.isnan(tilts_deg).all():
        return None
    weights = np.clip((tilts_deg - RED_REFLEX_TILT_DEG) / 2 + 0.5, 0, 1)
    return float(np.nansum(weights) * TICK_S)


@metric("Focus", "", "higher")
def focus(motion: TrialMotion) -> float | None:
    return _compute_valid_mean(motion.eye["focus"])


@metric("Eye in view", "%", scored=False)
def eye_seen_percent(motion: TrialMotion) -> float:
    return 100 * len(motion.eye) / len(motion.times)


def compute_drift(positions: np.ndarray) -> float:
    """Return the mean of `compute_drift_distances`."""
    return float(compute_drift_distances(positions).mean())


def compute_drift_distances(positions: np.ndarray) -> np.ndarray:
    """Return the distance of each row of `positions`, of shape (n, 2), from their mean."""
    if not len(positions):
        return np.empty(0)
    return np.asarray(np.linalg.norm(positions - positions.mean(axis=0), axis=1))


def compute_activity_by_tick(motion: TrialMotion) -> np.ndarray:
    """Return the activity at each of `motion.times`: 0 with every tip resting or absent, 1 with any tip moving."""
    activity = np.zeros(len(motion.times))
    tick_indices = np.searchsorted(motion.times, motion.tips["time"])
    np.maximum.at(activity, tick_indices, compute_activity(motion.tips["speed_mm_s"]))
    return activity


def compute_activity(speed_mm_s: np.ndarray) -> np.ndarray:
    """Map speeds to 0 (resting) through 1 (moving). Unlike a threshold, the ramp keeps metrics continuous in speed."""
    return np.interp(speed_mm_s, [RESTING_MM_S, MOVING_MM_S], [0.0, 1.0])


def _compute_valid_mean(values: np.ndarray) -> float | None:
    valid_values = values[~np.isnan(values)]
    return float(valid_values.mean()) if len(valid_values) else None
