"""Outlines of real instruments, extracted from polygon labels so that the renderer can draw them in any pose."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from CataractAILib.core.constants import LIMBUS_DIAMETER_MM
from CataractAITraining.datasets.labels import LIMBUS, LabeledFrame, LabeledObject
from CataractAITraining.simulator.rendering.tool_shapes import TOOL_LENGTH_MM, ToolPart, ToolShape

type TracedShapes = dict[str, list[ToolShape]]
_BORDER_PIXELS = 6
_MIN_LENGTH_MM = 8


def trace_shapes(frames: Iterable[LabeledFrame]) -> TracedShapes:
    """Return the shapes by tool name, from frames whose limbus label gives the scale."""
    shapes = defaultdict(list)
    for frame in frames:
        if (limbus := frame.find_object(LIMBUS)) is None:
            continue
        mm_per_pixel = LIMBUS_DIAMETER_MM / max(limbus.box[2] - limbus.box[0], limbus.box[3] - limbus.box[1])
        for tool in frame.tools:
            if shape := _trace_tool(tool, frame.size, mm_per_pixel):
                shapes[tool.name].append(shape)
    return dict(shapes)


def is_on_border(points: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return np.asarray(((points < _BORDER_PIXELS) | (points > np.subtract(size, _BORDER_PIXELS))).any(axis=1))


def find_far_end(points: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Return the center of the points farthest from `start`. For forceps, it lies between the jaws."""
    distances = np.linalg.norm(points - start, axis=1)
    ends = points[distances > 0.965 * distances.max()]
    direction = (ends.min(axis=0) + ends.max(axis=0)) / 2 - start
    return np.asarray(start + direction * distances.max() / max(np.hypot(*direction), 1e-6))


def _trace_tool(tool: LabeledObject, size: tuple[int, int], mm_per_pixel: float) -> ToolShape | None:
    outlines = [np.array(polygon) for polygon in tool.polygons or ()]
    if not outlines or any(is_on_border(outline, size).sum() < 2 for outline in outlines):
        return None
    points = np.vstack(outlines)
    exit_point = points[is_on_border(points, size)].mean(axis=0)
    tip = find_far_end(points, exit_point)
    length = np.hypot(*(exit_point - tip))
    if length * mm_per_pixel < _MIN_LENGTH_MM:
        return None
    x, y = (exit_point - tip) / length
    traced = []
    for outline in outlines:
        along_tool = (outline - tip) @ np.array([[x, -y], [y, x]]) * mm_per_pixel
        is_clipped = is_on_border(outline, size)
        # Extend the handle beyond the frame that clips it.
        is_selected = np.column_stack(
            [is_clipped & ~np.roll(is_clipped, 1), is_clipped, is_clipped & ~np.roll(is_clipped, -1)]
        )
        candidate_points = np.stack([along_tool, along_tool + np.array([TOOL_LENGTH_MM, 0]), along_tool], axis=1)
        is_selected[~is_clipped, 0] = True
        traced.append(candidate_points[is_selected])
    return (ToolPart(tuple(traced), "blade" if tool.name.startswith("keratome") else "steel"),)
