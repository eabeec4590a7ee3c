"""The globe, which tools rotate in its orbit, and its anterior chamber, which leaks through a strained wound."""

import math

import numpy as np

from CataractAILib.core.constants import LIMBUS_DIAMETER_MM
from CataractAITraining.simulator.dynamics.signals import TICK_S, generate_drift, normalize

ROTATION_RADIUS_MM = 10.0  # from the center of rotation to the limbus's plane
DEGREES_PER_MM = math.degrees(1 / ROTATION_RADIUS_MM)
_SETTLING_S = 0.18
_LEAK_PER_S = 0.001
_LEAK_PER_DEGREE_S = 0.0005


class Globe:
    def __init__(self, rng: np.random.Generator) -> None:
        self.limbus_radius_mm = float(rng.normal(LIMBUS_DIAMETER_MM / 2, 0.15))
        self.pupil_radius_mm = float(rng.uniform(3.5, 4.3))
        self.capsule_tension = float(rng.lognormal(0, 0.15))
        self.tilt_deg = 0j
        self.offset_mm = complex(*rng.normal(0, 0.4, 2))  # of the head under the microscope
        self.chamber_fill = 0.5  # 1 when viscoelastic fills it and flattens the capsule
        self.wounds: tuple[tuple[float, float], ...] = ()
        self._gaze_deg = generate_drift(rng, 1.0, 2.0)
        self._head_mm_s = generate_drift(rng, 0.05, 4.0)

    @property
    def center_mm(self) -> complex:
        """The center of the limbus in the microscope frame."""
        return self.offset_mm + normalize(self.tilt_deg) * ROTATION_RADIUS_MM * math.sin(
            math.radians(abs(self.tilt_deg))
        )

    @property
    def tension(self) -> float:
        """The relative tension of the capsule, which is about 1 when the chamber is full."""
        return self.capsule_tension * (1 + 0.8 * (1 - self.chamber_fill))

    def advance(self, push_deg: complex, *, wound_is_open: bool) -> None:
        """Integrate one tick. `push_deg` is the tilt at which the orbit's restoring force balances the tools' force."""
        self.tilt_deg += (push_deg + next(self._gaze_deg) - self.tilt_deg) * TICK_S / _SETTLING_S
        self.offset_mm += next(self._head_mm_s) * TICK_S
        if wound_is_open:
            self.chamber_fill -= self.chamber_fill * (_LEAK_PER_S + _LEAK_PER_DEGREE_S * abs(push_deg)) * TICK_S
