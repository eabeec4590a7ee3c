"""The three steps before the capsulorhexis: paracentesis, viscoelastic injection and the main incision."""

from CataractAITraining.simulator.dynamics.signals import TICK_S, compute_dot_product, normalize, to_direction
from CataractAITraining.simulator.dynamics.simulation import Action, SurgerySimulation

SIDE_PORT_WIDTH_MM = 1.1
MAIN_WOUND_WIDTH_MM = 2.6
_RESISTANCE_DEG_PER_MM = 7.0  # of blade width, while it cuts
_GRIP_DEG = 12.0  # the push that a full grasp of the forceps withstands, in addition to the blade's push


def perform_paracentesis(simulation: SurgerySimulation) -> Action:
    yield from _make_incision(
        simulation, "keratome_straight", simulation.side_port_deg, SIDE_PORT_WIDTH_MM, depth_mm=1.8
    )


def perform_main_incision(simulation: SurgerySimulation) -> Action:
    yield from _make_incision(
        simulation, "keratome_angled", simulation.main_wound_deg, MAIN_WOUND_WIDTH_MM, depth_mm=2.8
    )


def inject_viscoelastic(simulation: SurgerySimulation) -> Action:
    """Cross the chamber, then inject while withdrawing. A shorter advance traps aqueous and fills less."""
    hand = simulation.working_hand
    surgeon = simulation.surgeon
    globe = simulation.globe
    yield from simulation.bring_in_tool(hand, "viscoelastic_cannula", simulation.side_port_deg)
    yield from enter_wound(simulation)
    inward = -normalize(hand.port) * to_direction(simulation.rng.normal(0, surgeon.grasp_error_deg))
    advance_mm = min(3.0, 3.0 * surgeon.skill + simulation.rng.normal(0, 0.6))
    yield from simulation.move_hand(hand, inward * advance_mm, 1.5 * surgeon.travel_mm_s)
    max_fill = min(1.0, 0.82 + 0.06 * advance_mm)
    for _ in simulation.move_hand(hand, hand.port * 0.4, 0.6 * surgeon.travel_mm_s):
        globe.chamber_fill += (max_fill - globe.chamber_fill) * TICK_S / 0.4
        yield
    simulation.tissue_events["unfilled_chamber"] = 1 - globe.chamber_fill
    yield from simulation.withdraw_tool(hand)


def enter_wound(simulation: SurgerySimulation) -> Action:
    """Insert a blunt tool through its port, retracting and retrying whenever it misses the wound."""
    hand = simulation.working_hand
    outward = normalize(hand.port)
    yield from simulation.hesitate(0.4)
    while abs(compute_dot_product(hand.tip - hand.port, outward * 1j)) > 0.16:
        simulation.tissue_events["missed_wounds"] += 1
        yield from simulation.move_hand(hand, hand.port + 0.1 * outward, simulation.surgeon.travel_mm_s)
        yield from simulation.move_hand(hand, hand.port + 0.6 * outward, simulation.surgeon.travel_mm_s)
    yield from simulation.move_hand(hand, hand.port - outward, simulation.surgeon.travel_mm_s)


def _make_incision(
    simulation: SurgerySimulation, knife: str, port_deg: float, width_mm: float, depth_mm: float
) -> Action:
    hand = simulation.working_hand
    steadying_hand = simulation.steadying_hand
    surgeon = simulation.surgeon
    opposite_deg = port_deg + (-1 if surgeon.left_handed else 1) * simulation.rng.uniform(120, 170)
    yield from simulation.bring_in_tool(steadying_hand, "forceps", opposite_deg, enters_port=False)
    yield from _grasp_conjunctiva(simulation)
    yield from simulation.bring_in_tool(hand, knife, port_deg)
    yield from simulation.hesitate()

    # The cornea yields suddenly, and the blade overshoots in proportion to the reaction time.
    inward = -normalize(hand.port)
    speed_mm_s = 0.5 * surgeon.travel_mm_s
    plunge_mm = abs(simulation.rng.normal(0, 1.6)) * surgeon.reaction_s
    lateral_offsets_mm = []
    for _ in simulation.move_hand(hand, hand.port + inward * (depth_mm + plunge_mm), speed_mm_s):
        is_cutting = 0 < compute_dot_product(hand.tip - hand.port, inward) < 0.8 * depth_mm
        simulation.blade_push_deg = inward * _RESISTANCE_DEG_PER_MM * width_mm**0.6 * is_cutting
        if hand.inside_eye:
            lateral_offsets_mm.append(compute_dot_product(hand.tip, inward * 1j))
        if (
            simulation.absorbed_push_fraction
            and abs(hand.compute_push_deg()) > _GRIP_DEG * simulation.absorbed_push_fraction
        ):
            simulation.tissue_events["slipped_holds"] += 1
            simulation.absorbed_push_fraction = 0.0
        yield
    simulation.blade_push_deg = 0j
    widening_mm = max(lateral_offsets_mm) - min(lateral_offsets_mm)
    simulation.globe.wounds += ((port_deg % 360, width_mm + widening_mm),)
    simulation.tissue_events[f"{simulation.step}_stretch_mm"] = widening_mm
    simulation.tissue_events[f"{simulation.step}_plunge_mm"] = plunge_mm

    yield from simulation.withdraw_tool(hand)
    simulation.absorbed_push_fraction = 0.0
    steadying_hand.target_jaw_opening = 1.0
    yield from simulation.withdraw_tool(steadying_hand)


def _grasp_conjunctiva(simulation: SurgerySimulation) -> Action:
    """Grasp the conjunctiva at the limbus. The grip depends on the height at which the forceps close."""
    hand = simulation.steadying_hand
    while True:
        hand.target_jaw_opening = 1.0
        yield from simulation.hesitate(0.3)
        hand.target_jaw_opening = 0.0
        yield from simulation.move_hand(hand, hand.port + 0.3 * normalize(hand.port), simulation.surgeon.travel_mm_s)
        if hand.height_mm < 0.35:
            simulation.absorbed_push_fraction = min(0.8, 0.7 - 0.6 * hand.height_mm)
            return
        simulation.tissue_events["extra_pinches"] += 1
