"""A complete simulated operation: its states, its errors, and the scene at any time."""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Literal

import numpy as np

from CataractAILib.core.constants import CAPSULORHEXIS, RED_REFLEX_TILT_DEG, STEPS
from CataractAILib.records import Interval
from CataractAITraining.simulator.dynamics import incisions
from CataractAITraining.simulator.dynamics.capsule import EXTENSION_RADIUS_MM
from CataractAITraining.simulator.dynamics.capsulorhexis import Capsulorhexis
from CataractAITraining.simulator.dynamics.globe import ROTATION_RADIUS_MM
from CataractAITraining.simulator.dynamics.hand import ToolState
from CataractAITraining.simulator.dynamics.signals import TICK_S, TICKS_PER_S, normalize
from CataractAITraining.simulator.dynamics.simulation import Action, SimulationState, SurgerySimulation
from CataractAITraining.simulator.dynamics.surgeon import Surgeon
from CataractAITraining.simulator.scene import Scene, ToolPose, compute_eye_rotation

type StepSelection = Literal["all", "capsulorhexis"]
_HANDLE_ELEVATION = math.radians(22)
_FLAP_POINT_COUNT = 50


@dataclass(frozen=True)
class Operation:
    """The result of a simulation."""

    surgeon: Surgeon
    states: list[SimulationState]  # one per tick
    tear_path: np.ndarray  # complex, millimeters in the eye's frame
    circle_start_index: int  # the path's first point after the radial cut
    pupil_radius_mm: float
    limbus_radius_mm: float
    tissue_events: defaultdict[str, float]

    @property
    def duration_s(self) -> float:
        return len(self.states) * TICK_S

    def compute_frame_times(self, fps: float) -> np.ndarray:
        return np.arange(math.ceil(self.duration_s * fps)) / fps

    def get_state_at(self, time: float) -> SimulationState:
        return self.states[min(round(time * TICKS_PER_S), len(self.states) - 1)]

    @cached_property
    def steps(self) -> list[Interval]:
        """The surgical steps, in chronological order."""
        return [step for step in _group_into_intervals([state.step or "" for state in self.states]) if step.name]

    @cached_property
    def errors(self) -> list[Interval]:
        """The capsulorhexis errors, in order of onset."""
        states = self.states
        is_tilted = [state.step == CAPSULORHEXIS and abs(state.tilt_deg) > RED_REFLEX_TILT_DEG for state in states]
        is_extended = [abs(state.tear_end) > EXTENSION_RADIUS_MM for state in states]
        errors = _group_into_intervals(["red_reflex" if flag else "" for flag in is_tilted])
        errors += _group_into_intervals(["radial_extension" if flag else "" for flag in is_extended])
        cumulative_counts = {
            "smoothness": [state.corner_count for state in states],
            "tear": [state.rupture_count for state in states],
        }
        for name, counts in cumulative_counts.items():
            times = [round(tick * TICK_S, 3) for tick in np.flatnonzero(np.diff(counts)).tolist()]
            errors += [Interval(name, time, time) for time in times]
        return sorted((error for error in errors if error.name), key=lambda error: error.start)

    def compute_scene_at(self, time: float) -> Scene:
        state = self.get_state_at(time)
        tilt_deg = (state.tilt_deg.real, state.tilt_deg.imag)
        depth_mm = ROTATION_RADIUS_MM * (1 - math.cos(math.radians(abs(state.tilt_deg))))
        center_mm = np.array([state.center_mm.real, state.center_mm.imag, -depth_mm])
        rotation = compute_eye_rotation(tilt_deg)
        path = self.tear_path[: state.path_point_count]
        return Scene(
            time=time,
            step=state.step,
            eye_center_mm=center_mm,
            tilt_deg=tilt_deg,
            pupil_radius_mm=self.pupil_radius_mm,
            limbus_radius_mm=self.limbus_radius_mm,
            tools=tuple(
                _compute_tool_pose(tool, center_mm, rotation)
                for tool in (state.working_tool, state.steadying_tool)
                if tool
            ),
            tear_path_mm=_to_points(path),
            flap_mm=_to_points(_compute_flap_outline(path[self.circle_start_index :], state)),
            wounds=state.wounds,
        )


def simulate_operation(surgeon: Surgeon, rng: np.random.Generator, steps: StepSelection = "all") -> Operation:
    """Run the simulation until `surgeon` has completed `steps`."""
    simulation = SurgerySimulation(surgeon, rng)
    simulation.advance()
    for _ in _perform_steps(simulation, steps):
        simulation.advance()
    return Operation(
        surgeon=surgeon,
        states=simulation.states,
        tear_path=np.array(simulation.capsule.path),
        circle_start_index=simulation.capsule.circle_start_index,
        pupil_radius_mm=simulation.globe.pupil_radius_mm,
        limbus_radius_mm=simulation.globe.limbus_radius_mm,
        tissue_events=simulation.tissue_events,
    )


def _perform_steps(simulation: SurgerySimulation, steps: StepSelection) -> Action:
    actions = [
        incisions.perform_paracentesis(simulation),
        incisions.inject_viscoelastic(simulation),
        incisions.perform_main_incision(simulation),
        Capsulorhexis(simulation).perform(),
    ]
    plan = list(zip(STEPS, actions, strict=True))
    if steps == CAPSULORHEXIS:
        plan = plan[-1:]
        simulation.globe.chamber_fill = simulation.rng.uniform(0.8, 1.0)
        simulation.globe.wounds = (
            (simulation.side_port_deg % 360, incisions.SIDE_PORT_WIDTH_MM),
            (simulation.main_wound_deg % 360, incisions.MAIN_WOUND_WIDTH_MM),
        )
    for step, action in plan:
        yield from simulation.hesitate()
        simulation.step = step
        yield from action
        simulation.step = None
    yield from simulation.wait(0.5)


def _group_into_intervals(names: list[str]) -> list[Interval]:
    """Run-length encode `names`, which has one entry per tick."""
    intervals = []
    tick = 0
    for name, group in groupby(names):
        tick_count = len(list(group))
        intervals.append(Interval(name, round(tick * TICK_S, 3), round((tick + tick_count) * TICK_S, 3)))
        tick += tick_count
    return intervals


def _compute_tool_pose(tool: ToolState, center_mm: np.ndarray, rotation: np.ndarray) -> ToolPose:
    horizontal = tool.shaft * math.cos(_HANDLE_ELEVATION)
    direction = np.array([horizontal.real, horizontal.imag, math.sin(_HANDLE_ELEVATION)])
    tip_mm = center_mm + rotation @ (tool.tip.real, tool.tip.imag, tool.height_mm)
    jaw_opening = tool.jaw_opening if tool.name.endswith("forceps") else 0.0
    return ToolPose(tool.name, tip_mm, direction, jaw_opening, tool.inside_eye)


def _compute_flap_outline(edge: np.ndarray, state: SimulationState) -> np.ndarray:
    """Return the outline of the free capsule, folded from the end of the tear to the last grasp point."""
    if len(edge) < 4 or abs(state.swept_deg) >= 360:
        return np.empty(0, complex)
    flap_base = edge[-min(len(edge), _FLAP_POINT_COUNT)]
    fold = state.tear_end - normalize(state.tear_end) * min(1.8, 0.4 + abs(state.tear_end - flap_base))
    bulge = (state.tear_end + state.flap_end) / 2 + 0.12 * normalize(state.tear_end)
    return np.array([state.tear_end, bulge, state.flap_end, 0.55 * state.flap_end + 0.4 * fold, fold])


def _to_points(points: np.ndarray) -> np.ndarray:
    return np.column_stack([points.real, points.imag])
