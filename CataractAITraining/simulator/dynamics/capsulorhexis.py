"""The capsulorhexis step: a cystotome raises the flap, and forceps tear the circle in a series of strokes."""

import cmath
import math

from CataractAITraining.simulator.dynamics.capsule import compute_outward_bias
from CataractAITraining.simulator.dynamics.incisions import enter_wound
from CataractAITraining.simulator.dynamics.signals import (
    TICK_S,
    TICKS_PER_S,
    compute_dot_product,
    generate_drift,
    normalize,
    to_direction,
)
from CataractAITraining.simulator.dynamics.simulation import Action, SurgerySimulation
from CataractAITraining.simulator.scene import CAPSULE_DEPTH_MM

_FULL_CIRCLE_DEG = 357.0
_CLOSING_DEG = 270.0  # beyond this angle the target radius converges to the circle's initial radius
_JAW_REACH_MM = 0.22  # jaws that close higher than this above the capsule miss the flap
_MAX_STROKE_DURATION_S = 12
_MAX_STROKE_COUNT = 60


class Capsulorhexis:
    """The surgeon's controller for the capsulorhexis."""

    def __init__(self, simulation: SurgerySimulation) -> None:
        self._simulation = simulation
        self._surgeon = simulation.surgeon
        self._hand = simulation.working_hand
        self._capsule = simulation.capsule
        self._quarter_turn = 1j if self._surgeon.clockwise else -1j
        self._center = complex(*simulation.rng.normal(0, 1.2 * self._surgeon.drift_mm, 2))  # the surgeon's estimate
        self._aim_error = generate_drift(simulation.rng, math.radians(self._surgeon.aim_error_deg), 1.5)
        self._is_rescuing = False

    def perform(self) -> Action:
        simulation = self._simulation
        hand = self._hand
        yield from self._insert_tool("cystotome")
        yield from self._cut_flap()
        yield from self._tear_to(self._surgeon.cystotome_arc_deg)
        yield from simulation.withdraw_tool(hand)
        yield from simulation.hesitate()
        yield from self._insert_tool("capsulorhexis_forceps")
        yield from self._tear_to(_FULL_CIRCLE_DEG)
        self._capsule.close_circle()
        yield from simulation.move_hand(hand, hand.target * 0.3, self._surgeon.travel_mm_s)
        yield from simulation.withdraw_tool(hand)

    def _insert_tool(self, tool: str) -> Action:
        simulation = self._simulation
        hand = self._hand
        yield from simulation.bring_in_tool(hand, tool, simulation.main_wound_deg)
        yield from enter_wound(simulation)
        yield from simulation.move_hand(hand, hand.port * 0.2, 1.5 * self._surgeon.travel_mm_s)

    def _cut_flap(self) -> Action:
        """Puncture near the center, and cut outward along a curve that ends tangent to the circle."""
        simulation = self._simulation
        hand = self._hand
        capsule = self._capsule
        outward = -normalize(hand.port) * to_direction(simulation.rng.uniform(-100, 100))
        yield from simulation.move_hand(hand, self._center, self._surgeon.travel_mm_s)
        yield from self._touch_capsule("failed_punctures")
        tick_count = round(1.3 * self._surgeon.radius_mm / self._surgeon.tearing_mm_s * TICKS_PER_S)
        for tick in range(tick_count):
            fraction = tick / tick_count
            curve = outward * self._quarter_turn ** (0.4 * fraction**3)
            hand.target = self._center + curve * self._surgeon.radius_mm * math.sin(fraction * math.pi / 2)
            capsule.cut_to(capsule.tear_end + (hand.tip - capsule.tear_end) * 0.2 if capsule.path else hand.tip)
            yield
        capsule.start_circle(normalize(capsule.tear_end) * self._quarter_turn)

    def _touch_capsule(self, failure_event: str) -> Action:
        """Lower the tool until it reaches the capsule, counting each failed attempt as `failure_event`."""
        simulation = self._simulation
        hand = self._hand
        while True:
            hand.target_height_mm = -CAPSULE_DEPTH_MM
            yield from simulation.wait(0.3)
            yield from simulation.hesitate(0.5)
            hand.target_jaw_opening = 0.0
            if hand.height_mm + CAPSULE_DEPTH_MM < _JAW_REACH_MM:
                return
            simulation.tissue_events[failure_event] += 1
            start = hand.target
            yield from simulation.move_hand(hand, start * 0.85, self._surgeon.travel_mm_s)
            hand.target_jaw_opening = 1.0
            yield from simulation.move_hand(hand, start, self._surgeon.travel_mm_s)

    def _tear_to(self, swept_deg: float) -> Action:
        for _ in range(_MAX_STROKE_COUNT):
            if abs(self._capsule.swept_deg) >= swept_deg:
                return
            yield from self._grasp_flap()
            yield from self._perform_stroke(swept_deg)
            self._capsule.release()

    def _grasp_flap(self) -> Action:
        """Open the jaws, retract to expose the tear, and regrasp the flap ahead of it."""
        simulation = self._simulation
        hand = self._hand
        surgeon = self._surgeon
        capsule = self._capsule
        hand.target_jaw_opening = 1.0
        hand.target_height_mm = 0.3 - CAPSULE_DEPTH_MM
        yield from simulation.move_hand(hand, hand.target * (0.7 + 0.2 * surgeon.skill), surgeon.travel_mm_s)
        yield from simulation.hesitate(0.7)
        distance_mm = surgeon.grasp_distance_mm * simulation.rng.lognormal(0, 0.15)
        pull = self._compute_pull_direction(capsule.tear_end, distance_mm) * to_direction(
            simulation.rng.normal(0, surgeon.grasp_error_deg)
        )
        yield from simulation.move_hand(hand, capsule.tear_end + distance_mm * pull, 0.6 * surgeon.travel_mm_s)
        yield from self._touch_capsule("missed_grasps")
        capsule.grasp(hand.tip)
        simulation.tissue_events["grasps"] += 1

    def _perform_stroke(self, swept_deg: float) -> Action:
        """Pull the flap until the stroke is complete, the tear reaches `swept_deg` or the flap is lost."""
        simulation = self._simulation
        hand = self._hand
        surgeon = self._surgeon
        capsule = self._capsule
        stroke_end_deg = abs(capsule.swept_deg) + math.degrees(
            surgeon.stroke_mm * simulation.rng.lognormal(0, 0.25) / 2.6
        )
        for tick in range(_MAX_STROKE_DURATION_S * TICKS_PER_S):
            perceived = simulation.perceived_state
            is_complete = abs(perceived.swept_deg) >= stroke_end_deg and not self._is_rescuing
            if is_complete or abs(capsule.swept_deg) >= swept_deg or not capsule.is_held:
                return
            aim_error = next(self._aim_error)
            pull = self._compute_pull_direction(perceived.tear_end, capsule.flap_mm) * cmath.rect(1, aim_error.real)
            speed_mm_s = 1.3 * surgeon.tearing_mm_s * min(1.0, tick * TICK_S / 0.4) * math.exp(1.5 * aim_error.imag)
            lateral_error_mm = compute_dot_product(perceived.tear_end - hand.target, pull * 1j)
            hand.target += pull * complex(speed_mm_s, lateral_error_mm / (1.5 * surgeon.reaction_s)) * TICK_S
            yield

    def _compute_pull_direction(self, tear_end: complex, flap_mm: float) -> complex:
        """Return the tangent, rotated inward to compensate for tension and radial error, and further in a rescue."""
        surgeon = self._surgeon
        capsule = self._capsule
        threshold_mm = surgeon.run_out_threshold_mm + 0.1 * self._simulation.attention.imag
        self._is_rescuing = abs(tear_end) > (threshold_mm - 0.15 if self._is_rescuing else threshold_mm)
        closing_fraction = min(1.0, max(0.0, abs(capsule.swept_deg) - _CLOSING_DEG) / 60)
        first_radius_mm = abs(capsule.path[capsule.circle_start_index - 1] - self._center)
        radius_mm = surgeon.radius_mm + closing_fraction * (first_radius_mm - surgeon.radius_mm)
        steering = surgeon.steering_per_mm * (1 + 0.5 * closing_fraction)
        outward = tear_end - self._center
        inward_radians = surgeon.anticipation * compute_outward_bias(flap_mm) + steering * (abs(outward) - radius_mm)
        return normalize(outward) * self._quarter_turn ** (
            1 + min(1.3, inward_radians + 0.5 * self._is_rescuing) / (math.pi / 2)
        )
