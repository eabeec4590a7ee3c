"""The anterior capsule. Its tear follows the pull on the flap, and deviates outward under tension."""

import cmath
import math

from CataractAITraining.simulator.dynamics.signals import TICK_S, normalize

EXTENSION_RADIUS_MM = 3.2  # beyond this the tear is a radial extension
_ZONULE_RADIUS_MM = 3.75  # beyond this the tear propagates without a pull
_EQUATOR_RADIUS_MM = 4.6
_RUNAWAY_MM_S = 2.5
_FLAP_GROWTH = 0.3  # increase of the flap's length per millimeter torn
_TURNING_MM = 0.15
_PATH_STEP_MM = 0.05
_CORNER_STEPS = 8
_CORNER_RADIANS = math.radians(29)
_STEPS_BETWEEN_CORNERS = 24


def compute_outward_bias(flap_mm: float) -> float:
    """Return the radial component of the tear's direction at unit tension, which grows with the flap's length."""
    return 0.06 + 0.14 * flap_mm


class Capsule:
    def __init__(self) -> None:
        self.path: list[complex] = []
        self.circle_start_index = 0  # the path's first point after the radial cut
        self.tear_end = 0j
        self.tear_heading = 1 + 0j
        self.flap_mm = 0.0  # from the end of the tear to where the flap is, or was last, held
        self.flap_end = 0j
        self.is_held = False
        self.swept_deg = 0.0  # clockwise in the image is positive
        self.corner_count = 0
        self.rupture_count = 0
        self._edge_angles: list[float] = []  # the edge's angle to a circle, at each point since the last corner

    @property
    def is_running_away(self) -> bool:
        return abs(self.tear_end) > _ZONULE_RADIUS_MM

    def cut_to(self, point: complex) -> None:
        """Extend the tear to `point` with a needle, independently of tension."""
        self.tear_end = self.flap_end = point
        if not self.path or abs(point - self.path[-1]) >= _PATH_STEP_MM:
            self.path.append(point)

    def start_circle(self, heading: complex) -> None:
        self.circle_start_index = len(self.path)
        self.tear_heading = heading

    def close_circle(self) -> None:
        """Join the end of the tear to the start of the circle."""
        self.path.append(self.path[self.circle_start_index - 1])
        self.swept_deg = math.copysign(360.0, self.swept_deg)

    def grasp(self, point: complex) -> None:
        self.flap_mm = abs(point - self.tear_end)
        self.is_held = True

    def release(self) -> None:
        self.is_held = False

    def advance(self, tip: complex, tension: float) -> None:
        """Integrate one tick, with the tool at `tip`."""
        if self.is_running_away:
            self._advance_runaway_tear()
        elif self.is_held:
            self.flap_end = tip
            torn_mm = (abs(tip - self.tear_end) - self.flap_mm) / (1 + _FLAP_GROWTH)
            if torn_mm > 0:
                self._extend_tear(torn_mm, normalize(tip - self.tear_end), tension)

    def _extend_tear(self, torn_mm: float, pull: complex, tension: float) -> None:
        slope = 1 + (max(0.0, abs(self.tear_end) - 2.7) / 1.0) ** 2  # the lens surface steepens toward its equator
        target_heading = normalize(
            pull + normalize(self.tear_end) * tension * slope * compute_outward_bias(self.flap_mm)
        )
        self.tear_heading = normalize(
            self.tear_heading + (target_heading - self.tear_heading) * min(1.0, torn_mm / _TURNING_MM)
        )
        next_end = self.tear_end + self.tear_heading * torn_mm
        self.swept_deg += math.degrees(cmath.phase(next_end / self.tear_end))
        self.tear_end = next_end
        self.flap_mm += _FLAP_GROWTH * torn_mm
        if abs(self.tear_end - self.path[-1]) >= _PATH_STEP_MM:
            self.path.append(self.tear_end)
            self._detect_corner()

    def _detect_corner(self) -> None:
        """Count a corner if the edge's angle has changed by more than `_CORNER_RADIANS` within `_CORNER_STEPS`."""
        self._edge_angles.append(abs(cmath.phase(self.tear_heading / self.tear_end)))
        has_enough_points = len(self._edge_angles) > (
            _STEPS_BETWEEN_CORNERS if self.corner_count else 2 * _CORNER_STEPS
        )
        if has_enough_points and abs(self._edge_angles[-1] - self._edge_angles[-1 - _CORNER_STEPS]) > _CORNER_RADIANS:
            self.corner_count += 1
            self._edge_angles.clear()

    def _advance_runaway_tear(self) -> None:
        """Propagate the tear radially. At the equator, count a rupture and resume from the root of the flap."""
        self.is_held = False
        self.tear_end += normalize(self.tear_end) * _RUNAWAY_MM_S * TICK_S
        self.path.append(self.tear_end)
        if abs(self.tear_end) > _EQUATOR_RADIUS_MM:
            self.rupture_count += 1
            self.tear_end = normalize(self.tear_end) * 2.8
            self.path.append(self.tear_end)
            self._edge_angles.clear()
