"""Rejection of marker flips from calibration data, where one flip among hundreds of poses would bias the fit."""

from collections.abc import Callable

import numpy as np

_MAX_OUTLIER_FRACTION = 0.05
_MAX_ERROR_PER_MEDIAN = 8
_ITERATION_COUNT = 3


def remove_outliers(
    poses: np.ndarray, fit_fixed_point: Callable[[np.ndarray], np.ndarray], *, min_threshold: float
) -> np.ndarray:
    """Return `poses` without their few gross errors.

    If there are many outliers, return all poses: the recording is bad, and validation must reject it.

    Args:
        poses: Matrices of shape (n, 4, 4).
        fit_fixed_point: Fits the tool's point or direction that should be stationary, in homogeneous coordinates.
        min_threshold: The error up to which a pose is always an inlier.
    """
    is_inlier = np.ones(len(poses), bool)
    for _ in range(_ITERATION_COUNT):
        points = poses @ fit_fixed_point(poses[is_inlier])
        errors = np.linalg.norm(points - np.median(points, axis=0), axis=1)
        is_inlier = errors <= max(min_threshold, _MAX_ERROR_PER_MEDIAN * np.median(errors))
    return poses[is_inlier] if is_inlier.mean() >= 1 - _MAX_OUTLIER_FRACTION else poses
