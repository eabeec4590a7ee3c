"""The fixed-step simulation of the eye and both hands, and the motion primitives that the surgical steps use."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from CataractAITraining.simulator.dynamics.capsule import Capsule
from CataractAITraining.simulator.dynamics.globe import Globe
from CataractAITraining.simulator.dynamics.hand import HOVER_HEIGHT_MM, OUT_OF_VIEW_MM, Hand, ToolState
from CataractAITraining.simulator.dynamics.signals import TICK_S, TICKS_PER_S, generate_drift, normalize, to_direction
from CataractAITraining.simulator.dynamics.surgeon import Surgeon

type Action = Iterator[None]  # a coroutine that sets the hands' targets and yields once per tick


class SimulationState(NamedTuple):
    """A snapshot of the simulation at one tick."""

    step: str | None
    center_mm: complex
    tilt_deg: complex
    working_tool: ToolState | None
    steadying_tool: ToolState | None
    wounds: tuple[tuple[float, float], ...]
    path_point_count: int
    tear_end: complex
    tear_heading: complex
    flap_end: complex
    flap_is_held: bool
    swept_deg: float
    tension: float
    corner_count: int
    rupture_count: int


class SurgerySimulation:
    """The mutable state of an operation in progress. An `Action` drives it, and `advance` integrates one tick."""

    def __init__(self, surgeon: Surgeon, rng: np.random.Generator) -> None:
        self.surgeon = surgeon
        self.rng = rng
        self.globe = Globe(rng)
        self.capsule = Capsule()
        self.working_hand = Hand(surgeon, rng)
        self.steadying_hand = Hand(surgeon, rng)
        self.main_wound_deg = surgeon.wound_deg + rng.normal(0, 8)
        self.side_port_deg = self.main_wound_deg + (-1 if surgeon.left_handed else 1) * rng.uniform(55, 85)
        self.step: str | None = None
        self.blade_push_deg = 0j
        self.absorbed_push_fraction = 0.0  # the fraction of a push that the toothed forceps absorb
        self.states: list[SimulationState] = []
        self.tissue_events: defaultdict[str, float] = defaultdict(float)  # counts and magnitudes, for the raters
        self.attention = 0j  # real part: to the eye's tilt; imaginary part: to the tear
        self._attention_signal = generate_drift(rng, 1.0, 3.0)
        self._relief_deg = 0j
        self._is_leveling = self._is_centering = False
        self._reaction_ticks = round(surgeon.reaction_s * TICKS_PER_S)

    @property
    def perceived_state(self) -> SimulationState:
        """The state that the surgeon reacts to, which is delayed by the reaction time."""
        return self.states[max(0, len(self.states) - 1 - self._reaction_ticks)]

    def compute_limbus_point(self, degrees: float) -> complex:
        return self.globe.limbus_radius_mm * to_direction(degrees)

    def advance(self) -> None:
        """Integrate one tick and append its snapshot to `states`."""
        hand = self.working_hand
        globe = self.globe
        capsule = self.capsule
        hand.advance()
        self.steadying_hand.advance()
        push_deg = hand.compute_push_deg() + self.blade_push_deg + self._relief_deg
        globe.advance(push_deg * (1 - self.absorbed_push_fraction), wound_is_open=hand.inside_eye)
        capsule.advance(hand.tip, globe.tension)
        self.states.append(
            SimulationState(
                step=self.step,
                center_mm=globe.center_mm,
                tilt_deg=globe.tilt_deg,
                working_tool=hand.get_tool_state(),
                steadying_tool=self.steadying_hand.get_tool_state(),
                wounds=globe.wounds,
                path_point_count=len(capsule.path),
                tear_end=capsule.tear_end,
                tear_heading=capsule.tear_heading,
                flap_end=capsule.flap_end,
                flap_is_held=capsule.is_held,
                swept_deg=capsule.swept_deg,
                tension=globe.tension,
                corner_count=capsule.corner_count,
                rupture_count=capsule.rupture_count,
            )
        )
        self.attention = next(self._attention_signal)
        self._level_eye()
        self._center_microscope()

    def wait(self, seconds: float) -> Action:
        for _ in range(round(seconds * TICKS_PER_S)):
            yield

    def hesitate(self, scale: float = 1.0) -> Action:
        """Pause for a random duration, proportional to `scale` and to the surgeon's hesitation time."""
        yield from self.wait(0.1 + scale * self.surgeon.hesitation_s * self.rng.lognormal(0, 0.35))

    def move_hand(self, hand: Hand, target: complex, speed_mm_s: float) -> Action:
        """Move the hand's target to `target` along a minimum-jerk trajectory."""
        start = hand.target
        tick_count = round((0.2 + abs(target - start) / speed_mm_s) * TICKS_PER_S)
        for tick in range(1, tick_count + 1):
            fraction = tick / tick_count
            hand.target = start + (target - start) * fraction**3 * (10 - 15 * fraction + 6 * fraction**2)
            yield

    def bring_in_tool(self, hand: Hand, tool: str, port_deg: float, *, enters_port: bool = True) -> Action:
        """Move `tool` from outside the field of view to just outside the limbus at `port_deg`."""
        hand.equip_tool(tool, self.compute_limbus_point(port_deg), enters_port=enters_port)
        yield from self.move_hand(hand, hand.port + 0.6 * normalize(hand.port), 5 * self.surgeon.travel_mm_s)
        hand.target_height_mm = 0.0

    def withdraw_tool(self, hand: Hand) -> Action:
        """Move the hand's tool out of the eye and out of the field of view."""
        if hand.inside_eye:
            yield from self.move_hand(hand, hand.port + 0.6 * normalize(hand.port), 2 * self.surgeon.travel_mm_s)
        hand.target_height_mm = HOVER_HEIGHT_MM
        yield from self.move_hand(hand, normalize(hand.port) * OUT_OF_VIEW_MM, 8 * self.surgeon.travel_mm_s)
        hand.tool = None
        hand.inside_eye = False

    def _level_eye(self) -> None:
        """Counteract a tilt that exceeds the surgeon's threshold, which is higher while the flap is held."""
        perceived = self.perceived_state
        threshold_deg = self.surgeon.tilt_threshold_deg + 1.2 * self.attention.real + 1.5 * perceived.flap_is_held
        self._is_leveling = self.working_hand.inside_eye and abs(perceived.tilt_deg) > (
            8.0 if self._is_leveling else threshold_deg
        )
        if self._is_leveling:
            self._relief_deg -= self.globe.tilt_deg * TICK_S / 0.9
        self._relief_deg -= self._relief_deg * TICK_S / (5.0 if self.working_hand.inside_eye else 0.2)

    def _center_microscope(self) -> None:
        """Recenter the eye once decentration exceeds the surgeon's threshold, unless the flap is held."""
        perceived = self.perceived_state
        threshold_mm = 0.5 if self._is_centering else self.surgeon.decentration_threshold_mm
        self._is_centering = abs(perceived.center_mm) > threshold_mm and not perceived.flap_is_held
        if self._is_centering:
            self.globe.offset_mm -= normalize(perceived.center_mm) * 0.6 * TICK_S
