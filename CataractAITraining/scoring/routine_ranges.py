"""Computes the ranges of routine surgery from the phase labels and the outlines of Cataract-1K."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from CataractAILib.core.constants import CAPSULORHEXIS_TOOLS, LIMBUS_DIAMETER_MM, OTHER_TOOL
from CataractAILib.core.tables import read_table
from CataractAILib.errors import InputError
from CataractAILib.metrics.kinematics import compute_drift
from CataractAILib.scoring.reference_ranges import RANGES_FORMAT, ReferenceRange, ReferenceRanges
from CataractAITraining.datasets.labels import LIMBUS, LabeledFrame
from CataractAITraining.datasets.loading import read_labels

type Measurements = dict[str, float]  # of one operation, by name

TEST_OPERATION = "4687"
MIN_OPERATION_COUNT = 5
_MIN_FRAME_COUNT = 5
_MIN_ELLIPSE_POINT_COUNT = 5
_BORDER_PX = 2  # an outline's points this near the image's edge follow the edge, not the limbus
_FENCE_FACTOR = 3.0  # Tukey's outer fence, in interquartile ranges above the upper quartile


def compute_reference_ranges(dataset_directory: Path) -> ReferenceRanges:
    """Return the ranges of the operations in the `phases` and `coco` subdirectories of `dataset_directory`."""
    phase_tables = [_read_phases(path) for path in _list_operations(dataset_directory / "phases", "csv")]
    outline_paths = _list_operations(dataset_directory / "coco", "json")
    centration = [measure_centration(read_labels(path, require_images=False)) for path in outline_paths]
    return {
        "format": RANGES_FORMAT,
        "description": "routine surgery at one hospital",
        "credit": "Cataract-1K (Ghamsarian et al. 2024, Klinikum Klagenfurt), CC BY 4.0",
        "excluded_operations": [TEST_OPERATION],
        "metrics": _summarize_operations([*centration, *map(measure_duration, phase_tables)]),
        "phase_times_s": _summarize_operations(map(_sum_phase_times, phase_tables)),
    }


def measure_duration(phases: pd.DataFrame) -> Measurements:
    """Return `duration_s`: from the first incision to the end of the capsulorhexis, tool exchanges included."""
    start_s = phases.loc[phases["comment"] == "Incision", "sec"].min()
    end_s = phases.loc[phases["comment"] == "Capsulorhexis", "endsec"].max()
    return {"duration_s": float(end_s - start_s)} if end_s > start_s else {}


def measure_centration(frames: Sequence[LabeledFrame]) -> Measurements:
    """Return `decentration_mm` and `eye_drift_mm` of one operation's `frames`; neither if too few show the limbus."""
    offsets_px = []
    diameters_px = []
    for frame in _select_measured_frames(sorted(frames, key=_get_frame_number)):
        points = _get_limbus_points(frame)
        if len(points) >= _MIN_ELLIPSE_POINT_COUNT:
            center, axes, _ = cv2.fitEllipseDirect(points)
            offsets_px.append(np.subtract(center, np.divide(frame.size, 2)))
            diameters_px.append(max(axes))
    if len(offsets_px) < _MIN_FRAME_COUNT:
        return {}
    offsets_mm = np.array(offsets_px) * LIMBUS_DIAMETER_MM / np.median(diameters_px)
    distances_mm = np.hypot(*offsets_mm.T)
    return {"decentration_mm": float(distances_mm.mean()), "eye_drift_mm": compute_drift(offsets_mm)}


def summarize_values(values: Sequence[float]) -> ReferenceRange:
    """Return the range of `values`, and how many of them exceed the limit when each is left out in turn."""
    above_limit = [value > _compute_limit(np.delete(values, index)) for index, value in enumerate(values)]
    return {
        "operation_count": len(values),
        "quartiles": np.percentile(values, [25, 50, 75]).round(2).tolist(),
        "limit": round(_compute_limit(np.array(values)), 2),
        "left_out_above_limit": sum(above_limit),
    }


def _compute_limit(values: np.ndarray) -> float:
    low, high = np.percentile(values, [25, 75])
    return float(high + _FENCE_FACTOR * (high - low))


def _summarize_operations(operations: Iterable[Mapping[str, float]]) -> dict[str, ReferenceRange]:
    values_by_name = defaultdict(list)
    for measurements in operations:
        for name, value in measurements.items():
            values_by_name[name].append(value)
    return {
        name: summarize_values(values) for name, values in values_by_name.items() if len(values) >= MIN_OPERATION_COUNT
    }


def _list_operations(directory: Path, extension: str) -> list[Path]:
    pattern = f"case_*.{extension}"
    paths = sorted(path for path in directory.glob(pattern) if path.stem.split("_")[1] != TEST_OPERATION)
    if len(paths) < MIN_OPERATION_COUNT:
        raise InputError(f"{directory}: {len(paths)} usable {pattern} files, expected at least {MIN_OPERATION_COUNT}")
    return paths


def _read_phases(path: Path) -> pd.DataFrame:
    phases = read_table(path, ["comment", "sec", "endsec"])
    try:
        return phases.astype({"sec": float, "endsec": float})
    except ValueError as error:
        raise InputError(f"{path}: sec and endsec must be numbers ({error})") from error


def _sum_phase_times(phases: pd.DataFrame) -> Measurements:
    durations_s = phases["endsec"] - phases["sec"]
    return {str(name): float(total_s) for name, total_s in durations_s.groupby(phases["comment"]).sum().items()}


def _get_frame_number(frame: LabeledFrame) -> int:
    return int(frame.image.stem.rpartition("_")[2])


def _select_measured_frames(frames: Sequence[LabeledFrame]) -> Sequence[LabeledFrame]:
    """Return `frames` from the first tool to the end of the capsulorhexis, which is the scope of a trial's metrics."""
    start_index = next((index for index, frame in enumerate(frames) if frame.tools), 0)
    stop_index = 0
    for index, frame in enumerate(frames):
        tool_names = {tool.name for tool in frame.tools}
        if tool_names.intersection(CAPSULORHEXIS_TOOLS):
            stop_index = index + 1
        elif stop_index and OTHER_TOOL in tool_names:  # a handpiece; forceps after it are not the capsulorhexis
            break
    return frames[start_index:stop_index]


def _get_limbus_points(frame: LabeledFrame) -> np.ndarray:
    limbus = frame.find_object(LIMBUS)
    if limbus is None or not limbus.polygons:
        return np.empty((0, 2), np.float32)
    points = np.concatenate(limbus.polygons).astype(np.float32)
    is_inside = (points > _BORDER_PX) & (points < np.subtract(frame.size, 1 + _BORDER_PX))
    return np.asarray(points[is_inside.all(axis=1)])
