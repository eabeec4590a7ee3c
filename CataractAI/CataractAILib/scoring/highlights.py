"""Finds the video times that feedback links to. They are stored with the trial, so that rescoring reads no frames."""

from collections.abc import Iterable

import numpy as np

from CataractAILib.core.constants import SIX_TOOLS
from CataractAILib.domain.summary import Highlight
from CataractAILib.metrics.columns import read_columns
from CataractAILib.metrics.motion import TrialMotion, compute_trial_motion
from CataractAILib.metrics.signals import TICK_S
from CataractAILib.metrics.trial import get_metric_info
from CataractAILib.records import FrameRecord
from CataractAILib.scoring.feedback_topics import TOPICS

_WINDOW_S = 2.0


def find_highlight_times(records: Iterable[FrameRecord]) -> dict[str, Highlight]:
    """Return the highlight of each feedback topic that was measured, by metric name."""
    columns = read_columns(records)
    if not len(columns.frames):
        return {}
    trial_motion = compute_trial_motion(columns)
    highlights: dict[str, Highlight] = {}
    for topic in TOPICS:
        step = get_metric_info(topic.metric).step
        motion = trial_motion.select_step(step) if step else trial_motion
        times, costs = topic.trace(motion)
        worst_time = _find_peak_time(times, costs)
        if worst_time is None:
            continue
        has_tool = np.isin(times, motion.tips["time"])  # a still eye shows no skill while no tool is at it
        measured_tick_count = len(np.unique(times[~np.isnan(costs)]))
        highlights[topic.metric] = {
            "best": _find_peak_time(times[has_tool], -costs[has_tool]),
            "worst": worst_time,
            "tool": _find_active_tool(motion, worst_time),
            "measured_s": round(measured_tick_count * TICK_S, 1),
        }
    return highlights


def _find_peak_time(times: np.ndarray, values: np.ndarray) -> float | None:
    """Return the center of the `_WINDOW_S` window with the highest sum of `values`; None if all are NaN."""
    is_valid = ~np.isnan(values)
    times = times[is_valid]
    if not len(times):
        return None
    width = min(len(times), round(_WINDOW_S / TICK_S))
    window_sums = np.convolve(values[is_valid], np.ones(width), "valid")
    return round(float(times[window_sums.argmax() + width // 2]), 1)


def _find_active_tool(motion: TrialMotion, time: float) -> str | None:
    """Return the named tool whose tip is nearest the eye's center, ignoring the forceps that only hold the eye."""
    tips = motion.tips[np.abs(motion.tips["time"] - time) < TICK_S]
    tips = tips[np.isin(tips["tool"], SIX_TOOLS) & (tips["tool"] != "forceps")]
    if not len(tips):
        return None
    nearest_index = np.hypot(tips["x_mm"], tips["y_mm"]).argmin()
    return str(tips["tool"][nearest_index])
