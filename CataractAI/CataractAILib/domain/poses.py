"""Time series of tracked poses."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

FROZEN_AFTER_S = 0.25
_MAX_COORDINATE_MM = 1e6


@dataclass(frozen=True, eq=False)
class PoseTrack:
    """The samples of one transform over time."""

    times: np.ndarray  # (n,) seconds, increasing
    matrices: np.ndarray  # (n, 4, 4), millimeters
    valid: np.ndarray  # (n,) False where the tool was not visible; its matrix is then undefined

    def __len__(self) -> int:
        return len(self.times)

    @property
    def positions(self) -> np.ndarray:
        return self.matrices[:, :3, 3]

    def select(self, selector: np.ndarray | slice) -> PoseTrack:
        """Return the samples that an index array, a mask or a slice selects."""
        return PoseTrack(self.times[selector], self.matrices[selector], self.valid[selector])

    def select_valid(self) -> PoseTrack:
        return self.select(self.valid)

    def select_time_range(self, start: float | None, end: float | None) -> PoseTrack:
        """Return the samples with `start <= time <= end`. None leaves that side unbounded."""
        start_index = None if start is None else np.searchsorted(self.times, start, "left")
        stop_index = None if end is None else np.searchsorted(self.times, end, "right")
        return self.select(slice(start_index, stop_index))

    def shift_times(self, seconds: float) -> PoseTrack:
        return PoseTrack(self.times + seconds, self.matrices, self.valid)

    def sort_by_time(self) -> PoseTrack:
        """Sort the samples by time, keeping the first of any that share a time."""
        if (np.diff(self.times) > 0).all():
            return self
        return self.select(np.unique(self.times, return_index=True)[1])

    def drop_repeats(self) -> PoseTrack:
        """Remove stale measurements. A real tracker never measures the same matrix twice, so a repeat was resent.

        Short runs of repeats come from sampling faster than the tracker, and are dropped. Longer runs are a hidden tool
        that is held at its last pose, and are marked invalid.
        """
        is_repeat = np.zeros(len(self), bool)
        equals_previous = (self.matrices[1:] == self.matrices[:-1]).all(axis=(1, 2))
        is_repeat[1:] = equals_previous & self.valid[1:] & self.valid[:-1]
        measurement_times = np.maximum.accumulate(np.where(is_repeat, -np.inf, self.times))
        is_frozen = self.times - measurement_times > FROZEN_AFTER_S
        return PoseTrack(self.times, self.matrices, self.valid & ~is_frozen).select(~is_repeat | is_frozen)


def is_measurement(matrices: np.ndarray) -> np.ndarray:
    """Return False for each placeholder that trackers send for a hidden tool: identity, zeros, NaN or a huge value."""
    with np.errstate(invalid="ignore", over="ignore"):
        is_in_range = (np.abs(matrices) < _MAX_COORDINATE_MM).all(axis=(-2, -1))
        has_volume = np.abs(np.linalg.det(matrices[..., :3, :3])) > 1e-9
    return is_in_range & has_volume & (matrices != np.eye(4)).any(axis=(-2, -1))


def compute_rotation_angles_deg(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the angle between each rotation, or pose, in `first` and the corresponding one in `second`."""
    chord = np.linalg.norm(first[..., :3, :3] - second[..., :3, :3], axis=(-2, -1))
    return np.degrees(2 * np.arcsin(np.minimum(chord / np.sqrt(8), 1)))
