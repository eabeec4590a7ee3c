"""Resamples signals of any frame rate to one clock and one bandwidth, so that metrics agree across cameras."""

from itertools import pairwise

import numpy as np

TICK_S = 0.1  # the sampling interval of the common clock
SMOOTHING_S = 0.3  # the Gaussian's standard deviation, which passes the bandwidth of 5 frames per second
MAX_DROPOUT_S = 0.6  # a longer gap ends a run of samples
_MIN_RUN_TICKS = 3
_MAX_SUBSAMPLES_PER_TICK = 6


def split_into_runs(times: np.ndarray, segments: np.ndarray | None = None) -> list[slice]:
    """Return the slices of `times` that have no dropout, lie in one of `segments` and span `_MIN_RUN_TICKS`."""
    is_break = np.diff(times) > MAX_DROPOUT_S
    if segments is not None:
        is_break |= np.diff(segments) != 0
    boundaries = [0, *(np.flatnonzero(is_break) + 1), len(times)]
    runs = [slice(start, stop) for start, stop in pairwise(boundaries) if stop > start]
    return [run for run in runs if times[run.stop - 1] - times[run.start] >= _MIN_RUN_TICKS * TICK_S]


def resample_to_ticks(times: np.ndarray, values: np.ndarray, margin: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Resample and smooth one run of samples. Every sample contributes.

    Args:
        times: The timestamps, shape (n,).
        values: The samples, shape (n, d). A column is interpolated across NaNs that last up to `MAX_DROPOUT_S`.
        margin: The number of extra ticks at either end, which hold the first and last values.

    Returns:
        The tick indices, shape (m,), and the smoothed values, shape (m, d).
    """
    interval = (times[-1] - times[0]) / (len(times) - 1)
    first_tick = int(np.ceil((times[0] - interval / 2) / TICK_S))
    last_tick = int(np.floor((times[-1] + interval / 2) / TICK_S))
    ticks = np.arange(first_tick - margin, last_tick + margin + 1)
    subsample_count = int(np.clip(np.ceil(TICK_S / interval), 1, _MAX_SUBSAMPLES_PER_TICK))
    subsample_offsets = (np.arange(subsample_count) + 0.5) / subsample_count
    subsample_times = (ticks[:, None] + subsample_offsets - 0.5) * TICK_S

    kernel = _build_smoothing_kernel(interval, subsample_count)
    radius = len(kernel) // 2
    padded_indices = np.clip(np.arange(-radius, len(ticks) + radius), 0, len(ticks) - 1)
    clipped_times = np.clip(ticks * TICK_S, times[0], times[-1])
    smoothed = np.full((len(ticks), values.shape[1]), np.nan)
    for column_index, column in enumerate(values.T):
        is_valid = ~np.isnan(column)
        if not is_valid.any():
            continue
        tick_means = np.interp(subsample_times, times[is_valid], column[is_valid]).mean(axis=1)
        is_covered = _compute_nearest_distances(clipped_times, times[is_valid]) <= MAX_DROPOUT_S
        smoothed[is_covered, column_index] = np.convolve(tick_means[padded_indices], kernel, "valid")[is_covered]
    return ticks, smoothed


def compute_derivative_norm(values: np.ndarray, order: int = 1) -> np.ndarray:
    """Return the magnitude of the time derivative of `values`, which has shape (m, d) and a row per tick."""
    for _ in range(order):
        values = np.gradient(values, TICK_S, axis=0)
    return np.asarray(np.linalg.norm(values, axis=1))


def _build_smoothing_kernel(frame_interval: float, subsample_count: int) -> np.ndarray:
    """Return the normalized Gaussian that brings the total smoothing to `SMOOTHING_S`.

    Interpolation and averaging have smoothed the signal already, by a variance that depends on the frame rate.
    """
    resampling_variance = frame_interval**2 / 6 + TICK_S**2 / 12 * (1 - 1 / subsample_count**2)
    sigma_ticks = np.sqrt(SMOOTHING_S**2 - resampling_variance) / TICK_S
    radius = int(np.ceil(4 * sigma_ticks))
    kernel = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma_ticks) ** 2)
    return np.asarray(kernel / kernel.sum())


def _compute_nearest_distances(times: np.ndarray, sample_times: np.ndarray) -> np.ndarray:
    """Return the distance from each of `times` to the nearest of the sorted `sample_times`."""
    midpoints = (sample_times[1:] + sample_times[:-1]) / 2
    indices = np.searchsorted(midpoints, times)
    distances = times - sample_times[indices]
    return np.asarray(np.abs(distances))
