"""Infers the torn edge from the tip's path: the capsule is not detected, but a tear follows the tip that pulls it.

Points are complex numbers, in millimeters from the lens's center.
"""

import numpy as np

SECTOR_COUNT = 36
_RATE_HZ = 10
_SMOOTHING_KERNEL = np.hanning(7) / np.hanning(7).sum()
_MAX_GAP_S = 0.5
_WORKING_RADII_MM = (1.4, 4.6)
_PULL_SPEEDS_MM_S = (0.2, 4.0)
_MAX_PAUSE_SAMPLES = 7  # a longer pause ends a pull
_MIN_PULL_MM = 1.1
_TEAR_OFFSET_MM = 0.12  # tension moves a tear outward of the tip; this is the simulator's mean
_MIN_COVERED_SECTORS = 0.6 * SECTOR_COUNT


def find_pulls(times: np.ndarray, tips_mm: np.ndarray) -> list[np.ndarray]:
    """Return the segments of the tip's path that circle the lens steadily, in the path's dominant direction."""
    grid = np.arange(times[0], times[-1], 1 / _RATE_HZ)
    if len(grid) <= len(_SMOOTHING_KERNEL):
        return []
    # The mean over each tick comes from the cumulative integral, so that every frame of a fast video contributes.
    intervals = np.diff(times)
    trapezoids = (tips_mm[1:] + tips_mm[:-1]) / 2 * intervals
    integral = np.concatenate([[0], np.cumsum(trapezoids)])
    tick_means = np.diff(np.interp(grid, times, integral)) * _RATE_HZ
    tips = np.convolve(tick_means, _SMOOTHING_KERNEL, "same")
    is_detected = intervals[np.searchsorted(times[1:-1], grid[1:])] <= _MAX_GAP_S

    velocities = np.gradient(tips) * _RATE_HZ * np.exp(-1j * np.angle(tips))
    radial_speeds = velocities.real
    tangential_speeds = velocities.imag  # clockwise
    is_circling = (
        is_detected
        & _is_within(np.abs(tips), _WORKING_RADII_MM)
        & _is_within(np.abs(tangential_speeds), _PULL_SPEEDS_MM_S)
        & (np.abs(tangential_speeds) > 0.7 * np.abs(radial_speeds))
    )
    dominant_direction = np.sign(tangential_speeds[is_circling].sum())
    forward_mm = tangential_speeds * dominant_direction / _RATE_HZ
    pull_indices = np.flatnonzero(is_circling & (forward_mm > 0))
    runs = np.split(pull_indices, np.flatnonzero(np.diff(pull_indices) > _MAX_PAUSE_SAMPLES) + 1)
    return [tips[run] for run in runs if forward_mm[run].sum() >= _MIN_PULL_MM]


def infer_edge(pulls: list[np.ndarray]) -> np.ndarray | None:
    """Return the outline of the tear that `pulls` made, or None if they cover too few sectors."""
    tips_mm = np.concatenate([np.empty(0, complex), *pulls])
    return fit_outline(tips_mm * (1 + _TEAR_OFFSET_MM / np.abs(tips_mm)))


def fit_outline(points_mm: np.ndarray) -> np.ndarray | None:
    """Return one vertex per sector, at the median radius of `points_mm` there; None if they cover too few sectors."""
    sectors = np.floor(np.angle(points_mm) / (2 * np.pi) * SECTOR_COUNT).astype(int) % SECTOR_COUNT
    covered_sectors = np.unique(sectors)
    if len(covered_sectors) < _MIN_COVERED_SECTORS:
        return None
    median_radii = [np.median(np.abs(points_mm[sectors == sector])) for sector in covered_sectors]
    radii = np.interp(np.arange(SECTOR_COUNT), covered_sectors, median_radii, period=SECTOR_COUNT)
    radii = (np.roll(radii, 1) + radii + np.roll(radii, -1)) / 3
    directions = np.exp(2j * np.pi * (np.arange(SECTOR_COUNT) + 0.5) / SECTOR_COUNT)
    return np.asarray(radii * directions)


def _is_within(values: np.ndarray, limits: tuple[float, float]) -> np.ndarray:
    return np.asarray((values >= limits[0]) & (values <= limits[1]))
