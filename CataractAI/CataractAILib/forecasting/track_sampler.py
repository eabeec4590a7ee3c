"""Resamples observations at any frame rate to the forecaster's `RATE_HZ`."""

import math

from CataractAILib.forecasting.observation import Observation
from CataractAILib.forecasting.track_memory import TrackMemory
from CataractAILib.forecasting.windows import SampleClock

RATE_HZ = 10
# A sample's columns: of the tool, of the eye, and from `TrackMemory`.
TIP, SHAFT, TIP_AGE = range(3)
CENTER, DRIFT, TILT, TILT_RESIDUAL, HAS_TILT, DIMMING = range(3, 9)
SWEPT, FRONT, PULLED, RMS_TILT, MEAN_STEP, SAMPLE_COUNT = range(9, 15)
type Sample = tuple[complex, ...]

_TIP_TIMEOUT_S = 30.0
_DEGREES_PER_MM = 5.7  # an eye turns about a point 10 mm behind the limbus
_MIN_REFLEX = 0.1


class _RunningMean:
    """The arithmetic mean for the first `time_constant_s`, then an exponential moving average."""

    def __init__(self, time_constant_s: float) -> None:
        self.value = 0j
        self._count = 0
        self._max_count = time_constant_s * RATE_HZ

    def add(self, value: complex) -> None:
        self._count += 1
        self.value += (value - self.value) / min(self._count, self._max_count)


class _EyeFilter:
    """Estimates the eye's mean position and full reflex, and expresses its state relative to them."""

    def __init__(self) -> None:
        self._mean_center = _RunningMean(10)
        self._untilted_center = _RunningMean(2)
        self._full_reflex = 0.0
        self.columns: Sample = ()  # CENTER to DIMMING

    def update(self, observations: list[Observation]) -> None:
        center = sum(observation.center_mm for observation in observations) / len(observations)
        tilts = [observation.tilt_deg for observation in observations if observation.tilt_deg is not None]
        measured_tilt = sum(tilts) / len(tilts) if tilts else 0j
        self._mean_center.add(center)
        # A change of tilt shows best in the eye's displacement; only its slow part is taken from the measurement.
        self._untilted_center.add(center - measured_tilt / _DEGREES_PER_MM if tilts else self._mean_center.value)
        tilt = (center - self._untilted_center.value) * _DEGREES_PER_MM

        reflex = sum(observation.red_reflex for observation in observations) / len(observations)
        time_constant_s = 0.3 if reflex > self._full_reflex else 200.0
        self._full_reflex += (reflex - self._full_reflex) / (time_constant_s * RATE_HZ if self.columns else 1)
        dimming = (self._full_reflex - reflex) / max(self._full_reflex, _MIN_REFLEX)
        tilt_residual = measured_tilt - tilt if tilts else 0j
        self.columns = (center, center - self._mean_center.value, tilt, tilt_residual, bool(tilts), dimming)


class TrackSampler:
    """Averages the frames of a fast video and holds those of a slow one. Samples start at the first tip."""

    def __init__(self) -> None:
        self._clock = SampleClock(RATE_HZ)
        self._eye = _EyeFilter()
        self._memory = TrackMemory(0j)
        self._pending: list[Observation] = []
        self._tip = self._shaft = 0j
        self.tip_time = -math.inf
        self.sample_count = 0  # reset to 0 once the tip has been missing for `_TIP_TIMEOUT_S`

    def update(self, time: float, observation: Observation | None) -> list[Sample]:
        """Return the samples that are due at `time`."""
        tick_count = self._clock.advance(time)
        if time - self.tip_time > _TIP_TIMEOUT_S:
            self.sample_count = 0
            tick_count = min(tick_count, 1)
        if observation is not None:
            self._pending.append(observation)
            if observation.tip_mm is not None:
                self.tip_time = time
        if tick_count and self._pending:
            self._consume_pending(tick_count)
        if time - self.tip_time > _TIP_TIMEOUT_S:
            return []
        if not self.sample_count:
            self._memory = TrackMemory(self._tip)
        self.sample_count += tick_count
        # A slow video's frame fills several ticks, and the tip grows older with each.
        ages_s = (time - self.tip_time + tick / RATE_HZ for tick in range(tick_count))
        samples = [(self._tip, self._shaft, age_s, *self._eye.columns) for age_s in ages_s]
        return [(*sample, *self._memory.update(sample[TIP], sample[TILT])) for sample in samples]

    def _consume_pending(self, tick_count: int) -> None:
        observations = self._pending
        self._pending = []
        for _ in range(tick_count):
            self._eye.update(observations)
        if tips := [
            (observation.tip_mm, observation.shaft) for observation in observations if observation.tip_mm is not None
        ]:
            self._tip = sum(tip for tip, _ in tips) / len(tips)
            self._shaft = tips[-1][1]
