"""The rule that starts and ends alerts, and the text that describes their cause."""

import numpy as np

from CataractAILib.forecasting.observation import to_clock_hour
from CataractAILib.forecasting.track_sampler import TILT, TIP

USEFUL_LEAD_S = (1.0, 5.0)  # a shorter lead leaves no time to react; a longer one is forgotten
_RELEASE_RATIO = 0.8
_MIN_DURATION_S = 1.0
_MAX_DURATION_S = 2.5
_MIN_INTERVAL_S = 4.0
_WARM_UP_S = 2.0  # the first forecasts rest on a history that is mostly padding
_MIN_RADIAL_SHIFT_MM = 0.15


def compute_alert_risks(probabilities: np.ndarray) -> np.ndarray:
    """Return the mean of horizons 1 and 2 by risk class. Later horizons predict who errs, but not when."""
    return np.asarray(probabilities[..., 1:3, :].mean(axis=-2))


class AlertRule:
    """Hysteresis: an alert starts at the threshold and ends well below it.

    It also expires, so that sustained risk gives a new alert, with an updated cause, every few seconds.
    """

    def __init__(self, threshold: float) -> None:
        self._threshold = threshold
        self.reset()

    def reset(self) -> None:
        self._start_time = -np.inf
        self._first_forecast_time = np.inf
        self._is_active = False

    def update(self, time: float, probability: float) -> bool:
        """Return whether an alert is active. `probability` is 0 while there is no forecast."""
        age_s = time - self._start_time
        if probability > 0:
            self._first_forecast_time = min(self._first_forecast_time, time)
        if self._is_active:
            is_needed = probability >= _RELEASE_RATIO * self._threshold and age_s < _MAX_DURATION_S
            self._is_active = is_needed or age_s < _MIN_DURATION_S
        elif (
            probability >= self._threshold
            and age_s >= _MIN_INTERVAL_S
            and time >= self._first_forecast_time + _WARM_UP_S
        ):
            self._is_active = True
            self._start_time = time
        return self._is_active


def describe_cause(error: str, window: np.ndarray) -> str:
    """Describe the motion in the last second of `window` that relates to `error`, with clock hours of the image."""
    if error == "red_reflex":
        return f"eye tilting towards {to_clock_hour(window[TILT, -1])} o'clock"
    tip = window[TIP, -1]
    outward_mm = abs(tip) - abs(window[TIP, -10])
    location = f"at {to_clock_hour(tip)} o'clock"
    if error != "smoothness":
        return f"tear heading outward {location}" if outward_mm > 0 else f"tear far from the centre {location}"
    if abs(outward_mm) < _MIN_RADIAL_SHIFT_MM:
        return f"next pull may kink the edge {location}"
    return f"tip swinging {'outward' if outward_mm > 0 else 'inward'} {location}"
