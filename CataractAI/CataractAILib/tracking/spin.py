"""Spin calibration, with SlicerIGT's conventions: the shaft is the tool's stationary direction."""

import numpy as np

from CataractAILib.tracking.outliers import remove_outliers
from CataractAILib.tracking.pivot import build_tip_to_tool

_MIN_FLIP_RAD = 0.15


def solve_spin(tool_to_reference: np.ndarray, tip_to_tool: np.ndarray) -> np.ndarray:
    """Align the shaft of `tip_to_tool` with the axis about which the poses (n, 4, 4) spin, preserving its tip."""
    tip = tip_to_tool[:3, 3]
    axis = fit_axis(select_spin_inliers(tool_to_reference))
    return build_tip_to_tool(tip, axis if axis @ tip >= 0 else -axis)


def select_spin_inliers(tool_to_reference: np.ndarray) -> np.ndarray:
    """Remove the poses in which a marker flip rotated the shaft."""
    return remove_outliers(tool_to_reference, lambda poses: np.append(fit_axis(poses), 0), min_threshold=_MIN_FLIP_RAD)


def interleave_by_roll(tool_to_reference: np.ndarray) -> np.ndarray:
    """Reorder the poses (n, 4, 4) so that consecutive ones are about half of the roll's range apart.

    SlicerIGT fits the axis to the rotations between consecutive poses. In time order these are a few degrees, so one
    flip about an axis near the shaft, which `select_spin_inliers` retains, outweighs the whole roll.
    """
    pose_count = len(tool_to_reference)
    rotations = tool_to_reference[:, :3, :3].reshape(pose_count, 9)
    centered = rotations - rotations.mean(axis=0)
    principal_direction = np.linalg.svd(centered, full_matrices=False)[2][0]
    sorted_poses = tool_to_reference[np.argsort(centered @ principal_direction)]
    ranks_within_half = np.arange(pose_count) % ((pose_count + 1) // 2)
    return sorted_poses[np.argsort(ranks_within_half, kind="stable")]


def fit_axis(tool_to_reference: np.ndarray) -> np.ndarray:
    """Return the spin axis: the mean of the rotations shortens every direction except their common fixed one."""
    mean_rotation = tool_to_reference[:, :3, :3].mean(axis=0)
    return np.linalg.svd(mean_rotation)[2][0]
