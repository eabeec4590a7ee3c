"""Distinguishes a loss of red reflex from a tilt that leaves the reflex bright."""

from collections import deque
from statistics import median

from CataractAILib.core.constants import EYE_TILT
from CataractAILib.forecasting.events import is_confirmed_by_observation
from CataractAILib.forecasting.observation import Observation

MIN_RED_REFLEX = 0.05  # on the scale of `Eye.red_reflex`; below this the pupil is gray or dark
_BASELINE_WINDOW_S = 20.0
# Fractions of the baseline. Instruments over the pupil dim a bright reflex by up to about 0.2.
_ONSET_DIMMING = 0.3
_RELEASE_DIMMING = 0.2


class RedReflexClassifier:
    """Classifies the forecaster's `red_reflex` error, which it learned from tilt, by the measured reflex."""

    def __init__(self) -> None:
        self._samples: deque[tuple[float, float]] = deque()  # time and `Observation.red_reflex`
        self._onset_baseline: float | None = None  # held during a loss, so that a long loss is not its own baseline

    def add_sample(self, time: float, observation: Observation | None) -> None:
        """Add a frame to the baseline, which is the median reflex of the last `_BASELINE_WINDOW_S` seconds."""
        if observation is None:
            return
        self._samples.append((time, observation.red_reflex))
        while time - self._samples[0][0] > _BASELINE_WINDOW_S:
            self._samples.popleft()

    def classify_error(self, observation: Observation | None, *, was_lost: bool) -> str | None:
        """Return `red_reflex` if the reflex has dimmed, else `EYE_TILT` if the eye is tilted, else None.

        `observation` must have been passed to `add_sample`. `was_lost` is whether the previous frame had `red_reflex`.
        """
        if observation is None:
            return None
        if was_lost and self._onset_baseline is not None:
            baseline = self._onset_baseline
            min_dimming = _RELEASE_DIMMING
        else:
            baseline = median(level for _, level in self._samples)
            min_dimming = _ONSET_DIMMING
        # A drop under `MIN_RED_REFLEX` is noise, so an eye with no reflex cannot lose it.
        if baseline - observation.red_reflex >= max(min_dimming * baseline, MIN_RED_REFLEX):
            self._onset_baseline = baseline
            return "red_reflex"
        return EYE_TILT if is_confirmed_by_observation("red_reflex", observation) else None
