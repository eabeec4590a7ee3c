"""Long-term state that the feature window lacks: the tear's progress, and running averages of tilt and tip speed."""

import math

_SMOOTHING_FACTOR = 0.4  # the weight of each new tip in its exponential average
_MIN_PULL_RADIUS_MM = 1.6
_MAX_PULL_STEP_MM = 0.4  # per sample
_FRONT_LAG_MM = 0.25
_JITTER_MM = 0.02
_RELEASE_DISTANCE_MM = 0.15  # a retraction toward the center by this distance nearly ends a pull
_MAX_SAMPLE_COUNT = 400


class TrackMemory:
    """Accumulates that state over consecutive samples."""

    def __init__(self, tip_mm: complex) -> None:
        self._tip_mm = self._front_mm = tip_mm  # the front is where the tip last pulled
        self._swept_radians = 0.0  # clockwise is positive
        self._pulled_mm = 0.0  # since the last regrasp
        self._mean_square_tilt = self._mean_step_mm = 0.0
        self._sample_count = 0

    def update(self, tip_mm: complex, tilt_deg: complex) -> tuple[complex, ...]:
        """Add a sample, and return its columns from `SWEPT` to `SAMPLE_COUNT`."""
        step = (tip_mm - self._tip_mm) * _SMOOTHING_FACTOR
        self._tip_mm += step
        self._update_pull(step)
        self._sample_count = min(self._sample_count + 1, _MAX_SAMPLE_COUNT)
        self._mean_square_tilt += (abs(tilt_deg) ** 2 - self._mean_square_tilt) / self._sample_count
        self._mean_step_mm += (min(abs(step), _MAX_PULL_STEP_MM) - self._mean_step_mm) / self._sample_count
        averages = math.sqrt(self._mean_square_tilt), self._mean_step_mm, self._sample_count
        return self._swept_radians, self._front_mm, self._pulled_mm, *averages

    def _update_pull(self, step: complex) -> None:
        radius_mm = max(abs(self._tip_mm), 1e-6)
        move = step * self._tip_mm.conjugate() / radius_mm  # outward, then clockwise
        forward_mm = 0.0
        if radius_mm > _MIN_PULL_RADIUS_MM and abs(move.real) < abs(move.imag) < _MAX_PULL_STEP_MM:
            self._swept_radians += move.imag / radius_mm
            forward_mm = max(0.0, move.imag if self._swept_radians >= 0 else -move.imag)
        self._front_mm += (self._tip_mm - self._front_mm) * min(1.0, forward_mm / _FRONT_LAG_MM)
        self._pulled_mm = (self._pulled_mm + forward_mm) * math.exp(
            min(0.0, move.real + _JITTER_MM) / _RELEASE_DISTANCE_MM
        )
