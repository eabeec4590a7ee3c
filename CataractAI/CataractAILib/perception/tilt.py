"""Measures the eye's tilt by Hirschberg's test: a coaxial lamp's reflection moves on the cornea as the eye turns."""

import math
from collections import deque
from statistics import median

import numpy as np

from CataractAILib.core.constants import LIMBUS_DIAMETER_MM
from CataractAILib.perception.output_channels import sigmoid
from CataractAILib.records import Point, Region

CORNEAL_CENTER_DEPTH_MM = 5.2  # from the limbus to the cornea's center of curvature, which lies under the reflection
_MIN_GLINT_LOGIT = -1.5
_GLINT_RADIUS_CELLS = 3
_MAX_SINE = 0.8
_SAMPLE_INTERVAL_S = 0.095
_MAX_SAMPLE_COUNT = 300
_MIN_SAMPLE_COUNT = 3


def measure_tilt_deg(glint_logits: np.ndarray, limbus: Region, size: tuple[int, int]) -> Point | None:
    """Return the tilt of the eye's axis toward +x and +y, or None if no reflection is detected."""
    row, column = np.unravel_index(glint_logits.argmax(), glint_logits.shape)
    if glint_logits[row, column] < _MIN_GLINT_LOGIT:
        return None
    top = max(0, row - _GLINT_RADIUS_CELLS)
    left = max(0, column - _GLINT_RADIUS_CELLS)
    bottom = row + _GLINT_RADIUS_CELLS + 1
    right = column + _GLINT_RADIUS_CELLS + 1
    weights = sigmoid(glint_logits[top:bottom, left:right]) ** 2
    centroid_y, centroid_x = (np.indices(weights.shape) * weights).sum(axis=(1, 2)) / weights.sum()
    glint = np.array([left + centroid_x + 0.5, top + centroid_y + 0.5]) * size / glint_logits.shape[::-1]
    sines = (limbus.centre - glint) / limbus.radius * (LIMBUS_DIAMETER_MM / 2 / CORNEAL_CENTER_DEPTH_MM)
    sine = max(np.hypot(*sines), 1e-9)
    if sine > _MAX_SINE:
        return None
    x, y = (sines / sine * np.degrees(np.arcsin(sine))).round(2).tolist()
    return x, y


class TiltBaseline:
    """Subtracts the eye's resting tilt: a real eye and lamp put the reflection 10° or more off center.

    The baseline is the median tilt while no tool is at the eye or, until there are enough of those, of all frames.
    """

    def __init__(self) -> None:
        self._resting_samples: deque[Point] = deque(maxlen=_MAX_SAMPLE_COUNT)
        self._all_samples: deque[Point] = deque(maxlen=_MAX_SAMPLE_COUNT)
        self._sample_time = -math.inf
        self._baseline: Point | None = None

    def update(self, time: float, tilt_deg: Point | None, *, is_touched: bool) -> Point | None:
        """Return `tilt_deg` relative to the baseline, or None if either is unknown."""
        if tilt_deg is None:
            return None
        if time - self._sample_time >= _SAMPLE_INTERVAL_S:
            self._sample_time = time
            self._all_samples.append(tilt_deg)
            if not is_touched:
                self._resting_samples.append(tilt_deg)
            samples = self._resting_samples if len(self._resting_samples) >= _MIN_SAMPLE_COUNT else self._all_samples
            if len(samples) >= _MIN_SAMPLE_COUNT:
                self._baseline = median(x for x, _ in samples), median(y for _, y in samples)
        if self._baseline is None:
            return None
        return round(tilt_deg[0] - self._baseline[0], 2), round(tilt_deg[1] - self._baseline[1], 2)
