"""Path length and motion time of a tracked point: raw, as in Perk Tutor, and with tracker artifacts removed."""

import math
from dataclasses import dataclass

import numpy as np

from CataractAILib.domain.poses import PoseTrack
from CataractAILib.tracking.filtering import filter_path

PAPER_USAGE_STEP_MM = 0.1
_MIN_DEAD_BAND_MM = 0.1
_DEAD_BAND_PER_JITTER = 2.5
_MAX_DEAD_BAND_EXIT_S = 1.0  # A point that takes longer to leave the dead band is at rest.


@dataclass(frozen=True)
class MotionMetrics:
    """Lengths in millimeters and times in seconds. The field names are keys of `cataractai motion --json`."""

    path_length: float = 0.0  # between every pair of consecutive valid poses
    filtered_path_length: float = 0.0  # without flips, jitter or motion across gaps
    elapsed_time: float = 0.0  # from the first valid pose to the last
    tracked_time: float = 0.0  # without gaps and frozen poses
    frozen_time: float = 0.0  # for which the tracker repeated an old pose
    usage_time: float = 0.0  # in steps over 0.1 mm, as Hisey et al. define it
    moving_time: float = 0.0  # at a speed above the measured noise
    jitter_mm: float = 0.0
    flips: int = 0  # the number of poses and jumps rejected as implausible
    samples: int = 0  # the number of valid poses


def measure_motion(track: PoseTrack) -> MotionMetrics:
    """Measure the motion of the origin of `track`."""
    valid_track = track.select_valid()
    if len(valid_track) < 2:
        return MotionMetrics(samples=len(valid_track))
    intervals_s = np.diff(track.times)
    is_in_use = (_compute_step_lengths(track) > PAPER_USAGE_STEP_MM) & track.valid[1:] & track.valid[:-1]
    measurements = track.drop_repeats()
    is_frozen = np.isin(track.times[1:], measurements.times[~measurements.valid]) & track.valid[1:]
    path = filter_path(measurements.select_valid())
    dead_band_mm = max(_MIN_DEAD_BAND_MM, _DEAD_BAND_PER_JITTER * path.jitter_mm)
    segment_totals = [_measure_segment(times, positions, dead_band_mm) for times, positions in path.segments]
    return MotionMetrics(
        path_length=float(_compute_step_lengths(valid_track).sum()),
        filtered_path_length=float(sum(distance_mm for distance_mm, _ in segment_totals)),
        elapsed_time=float(valid_track.times[-1] - valid_track.times[0]),
        tracked_time=float(sum(times[-1] - times[0] for times, _ in path.segments)),
        frozen_time=float(intervals_s[is_frozen].sum()),
        usage_time=float(intervals_s[is_in_use & (intervals_s <= path.max_interval_s)].sum()),
        moving_time=float(sum(moving_s for _, moving_s in segment_totals)),
        jitter_mm=path.jitter_mm,
        flips=path.flip_count,
        samples=len(valid_track),
    )


def _compute_step_lengths(track: PoseTrack) -> np.ndarray:
    return np.linalg.norm(np.diff(track.positions, axis=0), axis=1)


def _measure_segment(times: np.ndarray, positions: np.ndarray, dead_band_mm: float) -> tuple[float, float]:
    """Return the distance and the time in motion. A step counts once the point leaves its anchor's dead band."""
    distance_mm = 0.0
    moving_s = 0.0
    anchor = positions[0].tolist()
    anchor_time = float(times[0])
    is_moving = False
    for time, position in zip(times.tolist(), positions.tolist(), strict=True):
        step_mm = math.dist(position, anchor)
        if step_mm > dead_band_mm:
            is_moving = time - anchor_time <= _MAX_DEAD_BAND_EXIT_S * step_mm / dead_band_mm
            distance_mm += step_mm
            moving_s += (time - anchor_time) * is_moving
            anchor = position
            anchor_time = time
    return distance_mm + is_moving * math.dist(positions[-1], anchor), moving_s
