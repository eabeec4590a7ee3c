"""A hand that holds a tool. It follows its target with lag, drift and tremor, and exerts force on the wound."""

from typing import NamedTuple

import numpy as np

from CataractAITraining.simulator.dynamics.globe import DEGREES_PER_MM
from CataractAITraining.simulator.dynamics.signals import (
    TICK_S,
    compute_dot_product,
    generate_drift,
    generate_tremor,
    normalize,
)
from CataractAITraining.simulator.dynamics.surgeon import Surgeon

OUT_OF_VIEW_MM = 22.0
HOVER_HEIGHT_MM = 2.0
_LAG_S = 0.07
_POSTURE_S = 2.5  # time constant with which the wrist follows the tip


class ToolState(NamedTuple):
    """A tool's pose in the eye frame."""

    name: str
    tip: complex
    height_mm: float
    shaft: complex  # unit, from the tip toward the handle
    jaw_opening: float
    inside_eye: bool


class Hand:
    def __init__(self, surgeon: Surgeon, rng: np.random.Generator) -> None:
        self.tool: str | None = None
        self.port = 0j  # the point on the limbus at which the tool enters or grasps
        self.enters_port = False  # whether the tool goes through the port
        self.target = self.tip = self._filtered_target = self._smoothed_tip = self._wrist_position = 0j
        self.target_height_mm = self.height_mm = self._smoothed_height_mm = HOVER_HEIGHT_MM
        self.target_jaw_opening = self.jaw_opening = 0.0
        self.inside_eye = False
        self.resting_push_deg = 0j
        self._wound_engagement = 0.0
        self._surgeon = surgeon
        self._tremor = generate_tremor(rng, surgeon.tremor_mm, surgeon.tremor_hz)
        self._drift = generate_drift(rng, surgeon.drift_mm, 0.5)
        self._depth_and_wrist = generate_drift(rng, 1.0, 0.7)
        self._resting_push = generate_drift(rng, surgeon.lean_deg, 2.5)
        self._wrist_deviation = 0.0

    def equip_tool(self, tool: str, port: complex, *, enters_port: bool = True) -> None:
        """Place `tool` outside the field of view, in line with `port`."""
        self.tool = tool
        self.port = port
        self.enters_port = enters_port
        self.target = self.tip = self._filtered_target = self._smoothed_tip = normalize(port) * OUT_OF_VIEW_MM
        self.target_height_mm = HOVER_HEIGHT_MM
        self.target_jaw_opening = 0.0

    def advance(self) -> None:
        if self.tool is None:
            return
        self._filtered_target += (self.target - self._filtered_target) * TICK_S / _LAG_S
        self._smoothed_tip += (self._filtered_target - self._smoothed_tip) * TICK_S / _LAG_S
        self.tip = self._smoothed_tip + next(self._drift) + next(self._tremor)
        depth_and_wrist_noise = next(self._depth_and_wrist)
        self._wrist_deviation = depth_and_wrist_noise.imag
        self._smoothed_height_mm += (self.target_height_mm - self._smoothed_height_mm) * TICK_S / 0.3
        self.height_mm = self._smoothed_height_mm + depth_and_wrist_noise.real * self._surgeon.depth_drift_mm
        self.jaw_opening += (self.target_jaw_opening - self.jaw_opening) * TICK_S / 0.1
        self.inside_eye = self.enters_port and abs(self._smoothed_tip) < abs(self.port)
        self._wound_engagement += (
            (self.inside_eye - self._wound_engagement) * TICK_S / (1.5 if self.inside_eye else 0.2)
        )
        self._wrist_position += (self._smoothed_tip - self._wrist_position) * (
            TICK_S / _POSTURE_S if self.inside_eye else 1.0
        )
        self.resting_push_deg = next(self._resting_push) * self._wound_engagement

    def compute_push_deg(self) -> complex:
        """Return the shaft's force on the wound, as an eye tilt. Lateral motion contributes more than axial motion."""
        if not self.inside_eye:
            return 0j
        shaft = self._compute_shaft_direction()
        displacement = self._smoothed_tip - self._wrist_position
        drag = displacement - 0.7 * shaft * compute_dot_product(displacement, shaft)
        # Working below the wound requires a raised handle, which levers the eye toward the surgeon.
        subincisional_weight = max(0.0, 1 - abs(self._smoothed_tip - self.port * 0.45) / 2.5)
        return (1 - self._surgeon.pivot_fraction) * DEGREES_PER_MM * (
            drag + 1.6 * subincisional_weight * shaft
        ) + self.resting_push_deg

    def get_tool_state(self) -> ToolState | None:
        if self.tool is None:
            return None
        return ToolState(
            self.tool, self.tip, self.height_mm, self._compute_shaft_direction(), self.jaw_opening, self.inside_eye
        )

    def _compute_shaft_direction(self) -> complex:
        outward = normalize(self.port) * complex(1, 0.05 * self._wrist_deviation)
        return normalize(self.port - self.tip + 0.4 * outward if self.inside_eye else outward)
