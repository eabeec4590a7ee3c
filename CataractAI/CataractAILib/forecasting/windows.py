"""The input snippets and label windows of a forecast, shared by training and the engine."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from CataractAILib.core.constants import RISK_CLASSES
from CataractAILib.records import Interval

BASE_RATE_HZ = 30  # Faure et al. give their stride S in frames at this rate
WINDOW_S = 1.0

_ROUNDING_S = 1e-6
_TIMESTAMP_ROUNDING_S = 1e-3  # Matroska keeps whole milliseconds
_MAX_FRAME_PERIOD_S = 0.25


def compute_horizon_labels(intervals: Iterable[Interval], times: ArrayLike, horizon_s: float) -> np.ndarray:
    """Return a (times, risk classes) mask of the errors that overlap the window (t + h, t + h + 1]."""
    window_starts = np.asarray(times, dtype=float) + horizon_s + _ROUNDING_S
    labels = np.zeros((len(window_starts), len(RISK_CLASSES)), dtype=bool)
    for interval in intervals:
        labels[:, RISK_CLASSES.index(interval.name)] |= (interval.end > window_starts) & (
            interval.start <= window_starts + WINDOW_S
        )
    labels[:, 0] = labels.any(axis=1)
    return labels


def compute_current_labels(intervals: Iterable[Interval], times: ArrayLike) -> np.ndarray:
    """Return a (times, risk classes) mask of the errors in progress at the ascending `times`.

    An error that falls between two frames, as point events do, is assigned to the following frame.
    """
    timestamps = np.asarray(times, dtype=float)
    labels = np.zeros((len(timestamps), len(RISK_CLASSES)), dtype=bool)
    for interval in intervals:
        first = np.searchsorted(timestamps, interval.start - _ROUNDING_S)
        stop = np.searchsorted(timestamps, interval.end + _ROUNDING_S)
        if first == stop < len(timestamps) and timestamps[first] - interval.end <= _MAX_FRAME_PERIOD_S:
            stop += 1
        labels[first:stop, RISK_CLASSES.index(interval.name)] = True
    labels[:, 0] = labels.any(axis=1)
    return labels


def is_window_observed(times: ArrayLike, horizon_s: float, end_s: float) -> np.ndarray:
    """Return a mask that is False where the window ends after `end_s`, so that its label is unknown."""
    return np.asarray(times, dtype=float) + horizon_s + WINDOW_S <= end_s + _ROUNDING_S


def compute_snippet_indices(ends: ArrayLike, length: int, step: int) -> np.ndarray:
    """Return the (ends, length) sample indices of each snippet: ascending, `step` apart, and including its end."""
    return np.asarray(ends, dtype=np.int64)[:, None] - step * np.arange(length - 1, -1, -1)


class SampleClock:
    """Resamples frames at any rate to a fixed rate: each tick takes the first frame at or after it."""

    def __init__(self, rate_hz: float) -> None:
        self._rate_hz = rate_hz
        self.tick: int | None = None  # the latest one; tick n is at n / rate

    def advance(self, time: float) -> int:
        """Return the number of ticks that the frame at `time` fills: 0 or 1 in a fast video, more in a slow one."""
        tick = math.floor((time + _TIMESTAMP_ROUNDING_S) * self._rate_hz)
        sample_count = 1 if self.tick is None else max(0, tick - self.tick)
        if sample_count:
            self.tick = tick
        return sample_count
