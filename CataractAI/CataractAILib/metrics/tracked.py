"""Metrics from tracked tool tips: the 13 six-DOF metrics of Hisey et al., and jitter-free ones for scoring."""

from collections.abc import Mapping

import numpy as np

from CataractAILib.core.constants import SIX_TOOLS, STEP_OF_TOOL, TITLES
from CataractAILib.domain.poses import PoseTrack, compute_rotation_angles_deg
from CataractAILib.metrics.bounding_box import define_path_and_time_metrics
from CataractAILib.metrics.catalog import Metric, MetricKind, register_metrics
from CataractAILib.metrics.kinematics import compute_activity
from CataractAILib.metrics.signals import TICK_S, compute_derivative_norm, resample_to_ticks, split_into_runs

# A rotation between two poses above `_MAX_JUMP_DEG + _MAX_RATE_DEG_S * interval` is a flip of the marker's pose.
_MAX_JUMP_DEG = 8.0
_MAX_RATE_DEG_S = 120.0

SIX_DOF_METRICS = register_metrics(
    Metric("tracked_total_time", "Total time (tracked)", "s", "lower", "total", robust=False),
    *(metric for tool in SIX_TOOLS for metric in define_path_and_time_metrics(tool, "tracked_", "mm")),
)
# The title, unit and kind, by the suffix of the metric's name.
_FILTERED_METRICS: dict[str, tuple[str, str, MetricKind]] = {
    "filtered_path_mm": ("path without jitter", "mm", "total"),
    "moving_time_s": ("time in motion", "s", "total"),
    "rotation_deg": ("rotation", "°", "total"),
    "rotation_rate_deg_s": ("rate of orientation change", "°/s", "average"),
}
register_metrics(
    *(
        Metric(
            f"tracked_{tool}_{name}",
            f"{TITLES[tool]} (tracked): {title}",
            unit,
            None if tool == "forceps" else "lower",
            kind,
            STEP_OF_TOOL.get(tool),
            tool,
        )
        for tool in SIX_TOOLS
        for name, (title, unit, kind) in _FILTERED_METRICS.items()
    )
)


def compute_tracked_metrics(tips: Mapping[str, PoseTrack]) -> dict[str, float | None]:
    """Return the metrics of `tips`, by name. A tool with no track, or under two valid poses, gets None for each."""
    from CataractAILib.tracking.motion import measure_motion  # imports SciPy, which a video-only trial does not need

    times = np.concatenate([track.times for track in tips.values()])
    values: dict[str, float | None] = {"tracked_total_time": float(np.ptp(times)) if len(times) else None}
    for tool in SIX_TOOLS:
        tool_values: dict[str, float | None] = dict.fromkeys(("path_length", "usage_time", *_FILTERED_METRICS))
        if tool in tips and len(tips[tool].select_valid()) > 1:
            motion = measure_motion(tips[tool])
            rotation_deg, moving_s = _measure_rotation(tips[tool])
            tool_values = {
                "path_length": motion.path_length,
                "usage_time": motion.usage_time,
                "filtered_path_mm": motion.filtered_path_length,
                "moving_time_s": motion.moving_time,
                "rotation_deg": rotation_deg,
                "rotation_rate_deg_s": rotation_deg / moving_s if moving_s >= 1 else None,
            }
        values |= {f"tracked_{tool}_{name}": value for name, value in tool_values.items()}
    return values


def _measure_rotation(track: PoseTrack) -> tuple[float, float]:
    """Return the rotation in degrees while the tip was moving, and the time in seconds for which it was."""
    track = track.drop_repeats().select_valid()
    angles_deg = compute_rotation_angles_deg(track.matrices[1:], track.matrices[:-1])
    is_flip = angles_deg > _MAX_JUMP_DEG + _MAX_RATE_DEG_S * np.diff(track.times)
    rotation_deg = 0.0
    moving_s = 0.0
    for indices in np.split(np.arange(len(track)), np.flatnonzero(is_flip) + 1):
        segment = track.select(indices)
        for run in map(segment.select, split_into_runs(segment.times)):
            samples = np.column_stack([run.positions, run.matrices[:, :3, :3].reshape(-1, 9)])
            _, values = resample_to_ticks(run.times, samples)
            moving_durations = compute_activity(compute_derivative_norm(values[:, :3])) * TICK_S
            angular_speeds = compute_derivative_norm(values[:, 3:]) / np.sqrt(2)
            rotation_deg += np.degrees(angular_speeds) @ moving_durations
            moving_s += moving_durations.sum()
    return rotation_deg, moving_s
