"""The 17 video metrics of Hisey et al., Table 1, from each frame's best boxes in pixels, with no temporal filtering."""

import numpy as np

from CataractAILib.core.constants import LATER_STEP, SIX_TOOLS, STEP_OF_TOOL, TITLES, TOOL_NAMES
from CataractAILib.metrics.catalog import Metric, register_metrics
from CataractAILib.metrics.columns import STEP_NAMES, RecordColumns

LENS = "lens"
LENS_MAX_DISTANCE = "lens_max_distance"
MIN_CONFIDENCE = 0.25
MAX_GAP_S = 2.0  # motion between detections that are further apart is not counted


def define_path_and_time_metrics(tool: str, prefix: str = "", path_unit: str = "px") -> list[Metric]:
    """Return the definitions of the path length and the usage time of `tool`.

    Lower is better, except for the toothed forceps, with which skilled surgeons stabilize the eye.
    """
    title = TITLES.get(tool, "Lens") + (" (tracked)" if prefix else "")
    return [
        Metric(
            f"{prefix}{tool}_{name}",
            f"{title}: {name.replace('_', ' ')}",
            unit,
            better="higher" if tool == "forceps" else "lower",
            kind="total",
            step=STEP_OF_TOOL.get(tool),
            tool=tool,
            robust=False,
        )
        for name, unit in (("path_length", path_unit), ("usage_time", "s"))
    ]


VIDEO_METRICS = register_metrics(
    Metric("total_time", "Total time", "s", "lower", "total", robust=False),
    *(metric for tool in (*SIX_TOOLS, LENS) for metric in define_path_and_time_metrics(tool)),
    Metric("lens_mean_distance", "Lens: mean distance from centre", "px", "lower", tool=LENS, robust=False),
    Metric(LENS_MAX_DISTANCE, "Lens: greatest distance from centre", "px", "lower", tool=LENS, robust=False),
)


def compute_video_metrics(columns: RecordColumns) -> dict[str, float | None]:
    """Return the values of `VIDEO_METRICS`. Frames of the steps after the capsulorhexis are excluded."""
    frames = columns.frames
    times = frames["time"]
    segments = frames["segment"]
    durations = compute_frame_durations(times, segments)
    is_included = frames["step"] != STEP_NAMES.index(LATER_STEP)
    lens_indices = np.flatnonzero(is_included & (frames["lens_confidence"] >= MIN_CONFIDENCE))
    lens_boxes = frames["lens_box"][lens_indices]
    detections = {tool: _select_best_boxes(columns.tools, tool, is_included) for tool in SIX_TOOLS}
    detections[LENS] = (lens_indices, lens_boxes)

    total_time = np.ptp(times[is_included]) + durations[-1] if is_included.any() else 0.0
    values: dict[str, float | None] = {"total_time": float(total_time)}
    for name, (indices, boxes) in detections.items():
        values[f"{name}_path_length"] = _compute_corner_path_length(times[indices], segments[indices], boxes)
        values[f"{name}_usage_time"] = float(durations[indices].sum())

    lens_centers = lens_boxes.reshape(-1, 2, 2).mean(axis=1)
    offsets = lens_centers - frames["center"][lens_indices]
    distances = np.linalg.norm(offsets, axis=1)
    values["lens_mean_distance"] = float(distances.mean()) if len(distances) else None
    values[LENS_MAX_DISTANCE] = float(distances.max()) if len(distances) else None
    return values


def compute_frame_durations(times: np.ndarray, segments: np.ndarray) -> np.ndarray:
    """Return each frame's duration. The last frame, and one that precedes a gap, get the median frame interval."""
    intervals = np.diff(times)
    median_interval = float(np.median(intervals)) if len(intervals) else 0.0
    is_gap = (intervals > MAX_GAP_S) | (segments[1:] != segments[:-1])
    durations = np.where(is_gap, median_interval, intervals)
    return np.append(durations, median_interval)


def _select_best_boxes(tools: np.ndarray, name: str, is_included: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the included frames that show tool `name`, and its most confident box in each."""
    is_match = (tools["raw_name"] == TOOL_NAMES.index(name)) & (tools["confidence"] >= MIN_CONFIDENCE)
    detections = tools[is_match]
    detections = detections[is_included[detections["frame"].astype(int)]]
    detections = detections[np.argsort(-detections["confidence"], kind="stable")]
    frame_indices, best_indices = np.unique(detections["frame"].astype(int), return_index=True)
    return frame_indices, detections["box"][best_indices]


def _compute_corner_path_length(times: np.ndarray, segments: np.ndarray, boxes: np.ndarray) -> float:
    """Return the summed path lengths of the four corners of `boxes`, excluding motion across gaps."""
    is_continuous = (np.diff(times) <= MAX_GAP_S + 1e-6) & (segments[1:] == segments[:-1])
    displacements = np.diff(boxes, axis=0)[is_continuous]
    return float(sum(np.hypot(displacements[:, x], displacements[:, y]).sum() for x in (0, 2) for y in (1, 3)))
