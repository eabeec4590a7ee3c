"""Removal of a marker tracker's artifacts: jitter, and flips between the two poses that fit a planar marker."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import median_filter, percentile_filter

from CataractAILib.domain.poses import PoseTrack, compute_rotation_angles_deg

_MEDIAN_WINDOW_S = 0.4
_SMOOTHING_WINDOW_S = 0.25
_MIN_GAP_S = 0.25
_MIN_FLIP_DEG = 6.0
_MIN_JUMP_MM = 1.0
# The most by which a hand can exceed its typical speed between two poses.
_MAX_SPEED_CHANGE_MM_S = 200.0
_MAX_SPEED_CHANGE_DEG_S = 50.0
_MAD_PER_STANDARD_DEVIATION = 0.6745


@dataclass(frozen=True)
class FilteredPath:
    """A path without flips and jitter."""

    segments: list[tuple[np.ndarray, np.ndarray]]  # the times and smoothed positions of each continuous segment
    jitter_mm: float  # RMS in 3-D
    flip_count: int
    max_interval_s: float  # a longer interval between two poses is a gap


def filter_path(track: PoseTrack) -> FilteredPath:
    """Split `track` at gaps and flips, and smooth each segment. `track` must have no invalid or repeated poses."""
    if len(track) < 2:
        return FilteredPath([], 0.0, 0, _MIN_GAP_S)
    interval_s = float(np.median(np.diff(track.times)))
    max_interval_s = max(_MIN_GAP_S, 2.5 * interval_s)
    median_window = _compute_window_size(_MEDIAN_WINDOW_S, interval_s)

    runs = _split_track(track, np.diff(track.times) > max_interval_s)
    runs = [run.select(~_detect_outliers(run, median_window)) for run in runs]
    outlier_count = len(track) - sum(map(len, runs))
    segments = [segment for run in runs for segment in _split_track(run, _detect_jumps(run, median_window))]
    jump_count = len(segments) - len(runs)
    segments = [segment for segment in segments if len(segment) > 1]
    smoothing_window = _compute_window_size(_SMOOTHING_WINDOW_S, interval_s)
    smoothed_segments = [_smooth_segment(segment, interval_s, smoothing_window) for segment in segments]
    return FilteredPath(smoothed_segments, _estimate_jitter_mm(segments), outlier_count + jump_count, max_interval_s)


def _detect_outliers(track: PoseTrack, window: int) -> np.ndarray:
    """Return a mask of the poses in brief flips, which differ from the running median."""
    if len(track) < 3:
        return np.zeros(len(track), bool)
    columns = track.matrices[:, :3].reshape(-1, 12).T
    median_poses = np.column_stack([_apply_median_filter(column, window) for column in columns]).reshape(-1, 3, 4)
    steps_mm, steps_deg = (np.append(steps, steps[-1]) for steps in _estimate_typical_steps(track, window))
    # At either end, the median lags behind a moving tool by up to a quarter of its window.
    indices = np.arange(len(track))
    distance_to_end = np.minimum(indices, indices[::-1])
    tolerance_steps = 4 + np.maximum(window // 2 - distance_to_end, 0) / 2
    errors_mm = np.linalg.norm(track.positions - median_poses[:, :, 3], axis=1)
    errors_deg = compute_rotation_angles_deg(track.matrices, median_poses)
    is_displaced = errors_mm > _MIN_JUMP_MM + tolerance_steps * steps_mm
    is_rotated = errors_deg > _MIN_FLIP_DEG + tolerance_steps * steps_deg
    return is_displaced | is_rotated


def _detect_jumps(track: PoseTrack, window: int) -> np.ndarray:
    """Return a mask of the implausibly large steps. A long flip is detectable only by those at its ends."""
    if len(track) < 3:
        return np.zeros(max(len(track) - 1, 0), bool)
    steps_mm, steps_deg = _compute_steps(track)
    typical_mm, typical_deg = _estimate_typical_steps(track, window)
    intervals_s = np.diff(track.times)
    relative_intervals = intervals_s / np.median(intervals_s)
    max_mm = 4 * typical_mm * relative_intervals + _MIN_JUMP_MM + _MAX_SPEED_CHANGE_MM_S * intervals_s
    max_deg = 4 * typical_deg * relative_intervals + _MIN_FLIP_DEG + _MAX_SPEED_CHANGE_DEG_S * intervals_s
    return (steps_mm > max_mm) | (steps_deg > max_deg)


def _smooth_segment(segment: PoseTrack, interval_s: float, window: int) -> tuple[np.ndarray, np.ndarray]:
    """Resample uniformly and fit local parabolas, which preserve the curvature that a moving average would reduce."""
    sample_count = max(2, round((segment.times[-1] - segment.times[0]) / interval_s) + 1)
    times = np.linspace(segment.times[0], segment.times[-1], min(sample_count, 10 * len(segment)))
    positions = np.column_stack([np.interp(times, segment.times, column) for column in segment.positions.T])
    window = min(window, (len(times) - 1) | 1, len(times))
    return times, _apply_savgol_filter(positions, window) if window > 3 else positions


def _apply_savgol_filter(positions: np.ndarray, window: int) -> np.ndarray:
    """Compute SciPy's `savgol_filter` of order 2, whose import takes longer than the rest of the engine's start-up."""
    vandermonde = np.vander(np.arange(window), 3)
    projection = vandermonde @ np.linalg.pinv(vandermonde)
    center = window // 2
    head = projection[:center] @ positions[:window]
    middle = np.lib.stride_tricks.sliding_window_view(positions, window, axis=0) @ projection[center]
    tail = projection[center + 1 :] @ positions[-window:]
    return np.concatenate([head, middle, tail])


def _estimate_jitter_mm(segments: list[PoseTrack]) -> float:
    """Estimate the noise from third differences, which have 20 times its variance and little of the hand's motion."""
    differences = [np.diff(segment.positions, 3, axis=0) for segment in segments if len(segment) > 3]
    if not differences:
        return 0.0
    deviations = np.median(np.abs(np.concatenate(differences)), axis=0) / _MAD_PER_STANDARD_DEVIATION
    return float(np.linalg.norm(deviations) / np.sqrt(20))


def _compute_steps(track: PoseTrack) -> tuple[np.ndarray, np.ndarray]:
    """Return the distance (mm) and the angle (degrees) between consecutive poses."""
    distances = np.linalg.norm(np.diff(track.positions, axis=0), axis=1)
    return distances, compute_rotation_angles_deg(track.matrices[1:], track.matrices[:-1])


def _estimate_typical_steps(track: PoseTrack, window: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the running median of the distances and the running lower quartile of the angles.

    If a marker flips often, the median angle is itself a flip.
    """
    steps_mm, steps_deg = _compute_steps(track)
    angle_window = min(2 * window + 1, len(steps_deg) | 1)
    return _apply_median_filter(steps_mm, window), percentile_filter(steps_deg, 25, angle_window, mode="mirror")


def _split_track(track: PoseTrack, is_boundary: np.ndarray) -> list[PoseTrack]:
    """Split `track` after each pose where `is_boundary` is true."""
    index_groups = np.split(np.arange(len(track)), np.flatnonzero(is_boundary) + 1)
    return [track.select(indices) for indices in index_groups]


def _apply_median_filter(values: np.ndarray, window: int) -> np.ndarray:
    return median_filter(values, min(window, len(values) | 1), mode="mirror")


def _compute_window_size(duration_s: float, interval_s: float) -> int:
    """Return the odd number of samples, from 5 to 201, that spans about `duration_s`."""
    return int(np.clip(round(duration_s / interval_s), 5, 201)) | 1
