"""Decodes the lens or the limbus from its segmentation logits, with sub-cell precision."""

import cv2
import numpy as np

from CataractAILib.perception.output_channels import sigmoid
from CataractAILib.records import Ellipse, Region

_MIN_CELL_COUNT = 12
_MIN_ELLIPSE_POINT_COUNT = 12


def find_region(logits: np.ndarray, size: tuple[int, int]) -> Region | None:
    """Return the largest connected component of positive `logits`, in pixels of a frame of `size`."""
    label_count, labels, stats, _ = cv2.connectedComponentsWithStats((logits > 0).view(np.uint8), connectivity=4)
    if label_count < 2:
        return None
    max_area_label = 1 + int(stats[1:, cv2.CC_STAT_AREA].argmax())
    left, top, width, height, area = stats[max_area_label].tolist()
    if area < _MIN_CELL_COUNT:
        return None
    is_inside = labels == max_area_label
    coverage = sigmoid(logits)
    rows, columns = logits.shape
    row_crossings = _find_edge_crossings(coverage, is_inside)
    column_crossings = _find_edge_crossings(coverage.T, is_inside.T)[::-1]
    edge = np.concatenate([row_crossings, column_crossings], axis=1).T
    if not len(edge):
        return None
    edge *= size[0] / columns, size[1] / rows
    low = np.where((left == 0, top == 0), 0, edge.min(axis=0))
    high = np.where((left + width == columns, top + height == rows), size, edge.max(axis=0))
    x0, y0, x1, y1 = np.round([*low, *high], 1).tolist()
    return Region((x0, y0, x1, y1), round(float(coverage[is_inside].mean()), 3), _fit_ellipse(edge, max(high - low)))


def _find_edge_crossings(coverage: np.ndarray, is_inside: np.ndarray) -> np.ndarray:
    """Return the (2, points) x and y where each row enters and leaves the component, except at the frame's border."""
    insets = np.array([is_inside.argmax(axis=1), is_inside[:, ::-1].argmax(axis=1)])  # 0: border, or empty row
    side, row = insets.nonzero()
    # The edge is near the left boundary of this cell.
    boundary = np.where(side, is_inside.shape[1] - insets[side, row], insets[side, row])
    # The network predicts each cell's covered fraction, so the sum over both cells locates the edge.
    covered = coverage[row, boundary - 1] + coverage[row, boundary]
    return np.array([boundary + (2 * side - 1) * (covered - 1), row + 0.5])


def _fit_ellipse(edge: np.ndarray, visible_span: float) -> Ellipse | None:
    if len(edge) < _MIN_ELLIPSE_POINT_COUNT:
        return None
    (x, y), (first, second), angle = cv2.fitEllipseDirect(np.ascontiguousarray(edge, np.float32))
    major_axis, minor_axis, angle = (first, second, angle) if first >= second else (second, first, angle + 90)
    if not 0 < major_axis < 1.5 * visible_span:  # the arc is too short to constrain the fit
        return None
    return round(x, 2), round(y, 2), round(major_axis / 2, 2), round(minor_axis / 2, 2), round(angle % 180, 1)
