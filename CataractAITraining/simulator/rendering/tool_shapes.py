"""Outlines of the instruments, in millimeters, with the tip at the origin and the handle along +x."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.random import Generator

from CataractAITraining.simulator.rendering.patterns import create_ribbon, to_unit_vector

TOOL_LENGTH_MM = 70.0  # longer than any field of view
type Material = Literal["steel", "blade", "plastic", "sleeve"]


@dataclass(frozen=True)
class ToolPart:
    outlines: tuple[np.ndarray, ...]
    material: Material = "steel"


type ToolShape = tuple[ToolPart, ...]


class _DimensionSampler:
    """Samples dimensions uniformly. Without a generator it returns each range's midpoint: the standard tool set."""

    def __init__(self, rng: Generator | None) -> None:
        self._rng = rng

    def sample_uniform(self, low: float, high: float) -> float:
        return (low + high) / 2 if self._rng is None else self._rng.uniform(low, high)

    def sample_bool(self, probability: float) -> bool:
        return self.sample_uniform(0, 1) < probability

    def sample_bend(self, low_deg: float, high_deg: float) -> float:
        return np.radians(self.sample_uniform(low_deg, high_deg)) * (1 if self.sample_bool(0.51) else -1)


def build_tool_shape(name: str, jaw_opening: float = 0.0, rng: Generator | None = None) -> ToolShape:
    """Build the standard shape of tool `name` or, if `rng` is given, a random variant."""
    return _BUILDERS[name](_DimensionSampler(rng), jaw_opening)


def _build_rod(
    profile: list[tuple[float, float]], bend_distance: float = TOOL_LENGTH_MM, bend: float = 0.0
) -> np.ndarray:
    """Return the outline of a rod with one bend. `profile` holds (distance from the tip, width) pairs."""
    distances, widths = np.array(profile).T
    stations = np.unique(np.append(distances, np.clip(bend_distance + np.array([-0.5, 0, 0.5]), *distances[[0, -1]])))
    line = np.minimum(stations, bend_distance)[:, None] * (1, 0) + np.maximum(stations - bend_distance, 0)[
        :, None
    ] * to_unit_vector(bend)
    return create_ribbon(line, np.interp(stations, distances, widths))


def _build_handle(
    sampler: _DimensionSampler, start: float, bend_distance: float, bend: float, material: Material
) -> ToolPart:
    width = sampler.sample_uniform(2.5, 5)
    taper = sampler.sample_uniform(1.5, 7)
    profile = [(start, 1.0), (start + taper, width), (TOOL_LENGTH_MM, width * 1.3)]
    return ToolPart((_build_rod(profile, bend_distance, bend),), material)


def _build_cannula(sampler: _DimensionSampler, _opening: float) -> ToolShape:
    width = sampler.sample_uniform(0.35, 0.75)
    hub = sampler.sample_uniform(17, 30)
    bend_distance = sampler.sample_uniform(5, 11)
    bend = sampler.sample_bend(0, 35)
    return ToolPart((_build_rod([(0, width), (hub, width * 1.1)], bend_distance, bend),)), _build_handle(
        sampler, hub, bend_distance, bend, "plastic"
    )


def _build_cystotome(sampler: _DimensionSampler, _opening: float) -> ToolShape:
    width = sampler.sample_uniform(0.32, 0.55)
    hub = sampler.sample_uniform(13, 24)
    bend_distance = sampler.sample_uniform(4, 11)
    bend = sampler.sample_bend(0, 28)
    hook = sampler.sample_uniform(0.5, 1.0)
    side = sampler.sample_bend(15, 60)
    barb = create_ribbon(np.array([(0, 0), (hook * 0.6, side * 0.6), (hook * 1.6, 0)]), [0.1, width * 1.5, width])
    needle = _build_rod([(hook * 0.8, width), (hub, width)], bend_distance, bend)
    return ToolPart((needle,)), ToolPart((barb,), "blade"), _build_handle(sampler, hub, bend_distance, bend, "plastic")


def _build_knife(sampler: _DimensionSampler, width: float, point: float, shoulder: float, bend: float) -> ToolShape:
    neck = min(width * 0.8, sampler.sample_uniform(0.7, 1.6))
    grip = sampler.sample_uniform(11, 20)
    heel = point + shoulder + sampler.sample_uniform(1, 3)
    blade = _build_rod([(0, 0.05), (point * 0.5, width * 0.6), (point, width), (point + shoulder, width), (heel, neck)])
    shank = _build_rod([(heel - 0.3, neck), (grip + 1, neck * 1.15)], heel, bend)
    return ToolPart((shank,)), ToolPart((blade,), "blade"), _build_handle(sampler, grip, heel, bend, "plastic")


def _build_side_port_knife(sampler: _DimensionSampler, _opening: float) -> ToolShape:
    return _build_knife(
        sampler,
        sampler.sample_uniform(0.9, 1.5),
        sampler.sample_uniform(1.3, 3.8),
        sampler.sample_uniform(0.2, 2.5),
        0.0,
    )


def _build_main_incision_knife(sampler: _DimensionSampler, _opening: float) -> ToolShape:
    return _build_knife(
        sampler,
        sampler.sample_uniform(2.1, 3.0),
        sampler.sample_uniform(1.8, 3.4),
        sampler.sample_uniform(0.3, 3),
        sampler.sample_bend(0, 15),
    )


def _build_jaws(gap: float, spread: float, tip: float, growth: float, knee: float, bend: float) -> ToolPart:
    stations = np.array([0, 0.5, knee, knee + 6, 30, TOOL_LENGTH_MM])
    widths = tip + growth * np.minimum(stations, 35) + 0.08 * np.clip(stations - knee, 0, 25)
    widths[0] *= 0.6
    centerline = np.maximum(stations - knee, 0) * np.tan(bend)
    offsets = gap / 2 + widths / 2 + spread * np.minimum(stations, 25)
    return ToolPart(
        tuple(create_ribbon(np.column_stack([stations, centerline + side * offsets]), widths) for side in (-1, 1))
    )


def _build_toothed_forceps(sampler: _DimensionSampler, opening: float) -> ToolShape:
    gap = opening * sampler.sample_uniform(1, 3)
    spread = sampler.sample_uniform(0.02, 0.09)
    return (
        _build_jaws(
            gap,
            spread,
            sampler.sample_uniform(0.25, 0.5),
            sampler.sample_uniform(0.06, 0.12),
            sampler.sample_uniform(4, 9),
            sampler.sample_bend(0, 20),
        ),
    )


def _build_capsulorhexis_forceps(sampler: _DimensionSampler, opening: float) -> ToolShape:
    gap = opening * sampler.sample_uniform(0.6, 1.6)
    spread = sampler.sample_uniform(0.005, 0.04) + 0.03 * opening
    if sampler.sample_bool(0.1):  # coaxial forceps
        tube = _build_rod([(2.0, 0.7), (25, 0.8)])
        jaws = [
            create_ribbon(np.array([(0, side * (gap / 3 + 0.1)), (2.3, side * 0.18)]), [0.15, 0.3]) for side in (-1, 1)
        ]
        return ToolPart((*jaws, tube)), _build_handle(sampler, 24, 24, 0, "steel")
    tip = sampler.sample_uniform(0.18, 0.32)
    growth = sampler.sample_uniform(0.015, 0.04)
    return (_build_jaws(gap, spread, tip, growth, sampler.sample_uniform(9, 14), sampler.sample_bend(0, 16)),)


def _build_handpiece(sampler: _DimensionSampler) -> ToolShape:
    """Build a phacoemulsification or aspiration handpiece: a needle in a soft sleeve."""
    needle = sampler.sample_uniform(0.7, 1.1)
    sleeve = sampler.sample_uniform(1.2, 2.1)
    exposed_length = sampler.sample_uniform(0.3, 2)
    flare = sampler.sample_uniform(9, 17)
    body = sampler.sample_uniform(4.5, 8)
    bend_distance = sampler.sample_uniform(1.5, 4)
    bend = sampler.sample_bend(0, 25) * sampler.sample_bool(0.3)
    profile = [
        (exposed_length, sleeve * 0.7),
        (exposed_length + 1, sleeve),
        (flare, sleeve * 1.15),
        (flare + 1, body * 0.6),
    ]
    profile += [(flare + 3, body), (TOOL_LENGTH_MM, body * 1.3)]
    core = _build_rod([(0, needle * 0.8), (0.3, needle), (flare + 2, needle)], bend_distance, bend)
    return ToolPart((core,)), ToolPart((_build_rod(profile, bend_distance, bend),), "sleeve")


def _build_manipulator(sampler: _DimensionSampler) -> ToolShape:
    """Build a chopper, spatula or hook."""
    width = sampler.sample_uniform(0.3, 0.7)
    head = sampler.sample_uniform(0.8, 1.7)
    grip = sampler.sample_uniform(18, 28)
    bend_distance = sampler.sample_uniform(8, 13)
    bend = sampler.sample_bend(10, 50)
    profile = [
        (0, width * head * 0.6),
        (0.4, width * head),
        (1.3, width),
        (bend_distance, width * 1.3),
        (grip + 1, 1.5),
    ]
    return ToolPart((_build_rod(profile, bend_distance, bend),)), _build_handle(
        sampler, grip, bend_distance, bend, "steel"
    )


def _build_injector(sampler: _DimensionSampler) -> ToolShape:
    nozzle = sampler.sample_uniform(1.7, 2.6)
    cone = sampler.sample_uniform(4, 10)
    body = sampler.sample_uniform(4.5, 8)
    barrel = _build_rod(
        [(0, nozzle * 0.5), (0.8, nozzle), (cone, nozzle * 1.3), (cone + 4, body), (TOOL_LENGTH_MM, body)]
    )
    plunger = _build_rod([(sampler.sample_uniform(0.5, 8), 0.9), (TOOL_LENGTH_MM, 2.0)])
    return ToolPart((plunger,), "plastic"), ToolPart((barrel,), "sleeve")


def _build_other_tool(sampler: _DimensionSampler, _opening: float) -> ToolShape:
    choice = sampler.sample_uniform(0, 1)
    if choice < 0.15:
        return _build_injector(sampler)
    if choice < 0.3:  # a bimanual irrigation or aspiration tube
        width = sampler.sample_uniform(0.85, 1.2)
        tube = _build_rod(
            [(0, width * 0.5), (0.4, width), (20, width)], sampler.sample_uniform(4, 9), sampler.sample_bend(0, 20)
        )
        return ToolPart((tube,)), _build_handle(sampler, 19, 6, 0, "steel")
    return _build_handpiece(sampler) if choice < 0.7 else _build_manipulator(sampler)


_BUILDERS: dict[str, Callable[[_DimensionSampler, float], ToolShape]] = {
    "forceps": _build_toothed_forceps,
    "keratome_straight": _build_side_port_knife,
    "viscoelastic_cannula": _build_cannula,
    "cystotome": _build_cystotome,
    "keratome_angled": _build_main_incision_knife,
    "capsulorhexis_forceps": _build_capsulorhexis_forceps,
    "other": _build_other_tool,
}
