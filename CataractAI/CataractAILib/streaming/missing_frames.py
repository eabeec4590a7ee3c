"""Estimation of the frames that a sender skipped, from the gaps in its timestamps."""

import statistics
from collections import deque

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

MISSING_FRAME_FAULT = "missing_frame"

_BLOCK_FRAMES = 32
_LOOKAHEAD_FRAMES = 8  # A driver can buffer several frames and deliver them late.
_MIN_INTERVAL_COUNT = 8
_MAX_PERIOD_ESTIMATES = 300
_MIN_PERIOD_S = 1 / 120
_MIN_REGULAR_PERIOD_S = 1 / 65  # Shorter intervals may come from a burst of buffered frames.
_MIN_REGULAR_RATIO = 0.5  # of an interval to the median interval
_MAX_REGULAR_RATIO = 1.7
_MIN_REGULAR_FRACTION = 0.55
_SPAN_FRAMES = 4


class MissingFrameCounter:
    """Counts the frames that are absent from one stream's timestamps, in bounded memory. Not thread-safe.

    The frame period is measured from the stream, so a constant low rate has no missing frames.
    """

    def __init__(self) -> None:
        self._timestamps: list[float] = []  # not yet included in `_finalized_count`
        self._periods_s: deque[float] = deque(maxlen=_MAX_PERIOD_ESTIMATES)  # one for each recent block
        self._finalized_count = 0

    def add_timestamp(self, timestamp: float) -> None:
        """Add the timestamp of the next frame, in seconds."""
        self._timestamps.append(timestamp)
        if len(self._timestamps) == _BLOCK_FRAMES + _LOOKAHEAD_FRAMES:
            self._periods_s.append(_estimate_period(np.array(self._timestamps)))
            self._finalized_count += int(self._count_by_interval()[:_BLOCK_FRAMES].sum())
            del self._timestamps[:_BLOCK_FRAMES]

    def compute_count(self) -> int:
        """Return the number of missing frames. It can decrease when delayed frames arrive."""
        if not self._periods_s and len(self._timestamps) <= _MIN_INTERVAL_COUNT:
            return 0
        return self._finalized_count + int(self._count_by_interval().sum())

    def _count_by_interval(self) -> np.ndarray:
        """Return the number of frames missing after each pending timestamp but the last.

        A delayed frame raises the lag behind the nominal rate temporarily, and a missing frame permanently.
        """
        timestamps = np.array(self._timestamps)
        period_s = statistics.median(self._periods_s) if self._periods_s else _estimate_period(timestamps)
        lags = (timestamps - timestamps[0]) / period_s - np.arange(len(timestamps))
        padded_lags = np.pad(lags, (0, _LOOKAHEAD_FRAMES - 1), mode="edge")
        permanent_lags = sliding_window_view(padded_lags, _LOOKAHEAD_FRAMES).min(axis=1)
        return np.diff(permanent_lags).round().clip(min=0)


def _estimate_period(timestamps: np.ndarray) -> float:
    """Return the frame period in seconds, ignoring gaps."""
    intervals = np.diff(timestamps)
    median_s = np.median(intervals)
    is_regular = (intervals >= _MIN_REGULAR_RATIO * median_s) & (intervals <= _MAX_REGULAR_RATIO * median_s)
    if median_s >= _MIN_REGULAR_PERIOD_S and is_regular.mean() >= _MIN_REGULAR_FRACTION:
        return float(intervals[is_regular].mean())
    # Jitter and bursts average out over several frames.
    spans = timestamps[_SPAN_FRAMES:] - timestamps[:-_SPAN_FRAMES]
    return max(_MIN_PERIOD_S, float(np.median(spans)) / _SPAN_FRAMES)
