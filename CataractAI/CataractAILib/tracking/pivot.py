"""Pivot calibration, with SlicerIGT's conventions: the tip is the tool's stationary point."""

import numpy as np
from numpy.typing import ArrayLike

from CataractAILib.tracking.outliers import remove_outliers

_MIN_FLIP_MM = 5.0


def solve_pivot(tool_to_reference: np.ndarray) -> np.ndarray:
    """Return the tip-to-tool transform, from the poses (n, 4, 4) of a tool that pivots about its tip."""
    return build_tip_to_tool(fit_tip(select_pivot_inliers(tool_to_reference)))


def select_pivot_inliers(tool_to_reference: np.ndarray) -> np.ndarray:
    """Remove the poses in which a marker flip displaced the tip."""
    return remove_outliers(tool_to_reference, lambda poses: np.append(fit_tip(poses), 1), min_threshold=_MIN_FLIP_MM)


def fit_tip(tool_to_reference: np.ndarray, rcond: float = 1e-6) -> np.ndarray:
    """Fit the tip by least squares. It is zero along a direction whose spread is under `rcond` of the largest."""
    centered = tool_to_reference - tool_to_reference.mean(axis=0)
    rotations = centered[:, :3, :3].reshape(-1, 3)
    translations = centered[:, :3, 3].ravel()
    return np.linalg.lstsq(rotations, -translations, rcond=rcond)[0]


def build_tip_to_tool(tip: ArrayLike, tip_direction: np.ndarray | None = None) -> np.ndarray:
    """Build the transform whose origin is `tip` and whose shaft runs along -Z.

    `tip_direction` points along the shaft toward the tip. By default, the shaft passes through the marker's origin.
    """
    z_axis = np.asarray(tip if tip_direction is None else tip_direction, float)
    z_axis = z_axis / np.linalg.norm(z_axis) if z_axis.any() else np.array([0.0, 0.0, 1.0])
    basis_vector = np.eye(3)[np.argmin(np.abs(z_axis))]  # the one closest to perpendicular to the shaft
    x_axis = basis_vector - (basis_vector @ z_axis) * z_axis
    x_axis /= np.linalg.norm(x_axis)
    matrix = np.eye(4)
    matrix[:3] = np.column_stack([x_axis, np.cross(z_axis, x_axis), z_axis, tip])
    return matrix
