"""Render styles: the aspects of a trial's appearance that are independent of the surgeon."""

from dataclasses import dataclass

import numpy as np

from CataractAILib.core.constants import TOOL_NAMES
from CataractAILib.errors import InputError
from CataractAITraining.simulator.rendering.background import paint_background
from CataractAITraining.simulator.rendering.canvas import RgbaCanvas
from CataractAITraining.simulator.rendering.fixtures import paint_fixtures, paint_guidance
from CataractAITraining.simulator.rendering.interior import Interior, paint_interior
from CataractAITraining.simulator.rendering.optics import Optics, sample_optics
from CataractAITraining.simulator.rendering.scars import paint_scars
from CataractAITraining.simulator.rendering.sclera import paint_sclera
from CataractAITraining.simulator.rendering.tool_finish import ToolFinish, sample_tool_finish

_CLUTTERED = "cluttered"  # the real style with fixtures on the eye
_SCARRED = "scarred"  # the real style after previous surgery; for evaluation only, never for training
RENDER_STYLE_KINDS = ("clean", "wet_lab", "real", _CLUTTERED, _SCARRED)
_MIN_LID_OPENING_MM = 8.5  # keeps the lids off the pupil, whose ground-truth box ignores occlusion


@dataclass(frozen=True)
class Appearance:
    """The textures and optics that are sampled from a render style."""

    interior: Interior
    sclera: RgbaCanvas
    background: RgbaCanvas
    optics: Optics
    finishes: dict[str, ToolFinish]  # by tool name
    background_rotation: float = 0.0  # radians


@dataclass(frozen=True)
class RenderStyle:
    """One of `RENDER_STYLE_KINDS`, with the seed of its textures."""

    kind: str
    seed: int

    def create_appearance(self, pixels_per_mm: float, pupil_radius_mm: float) -> Appearance:
        interior_rng, sclera_rng, background_rng, optics_rng, tools_rng, additions_rng = np.random.default_rng(
            self.seed
        ).spawn(6)
        kind = "real" if self.kind in (_CLUTTERED, _SCARRED) else self.kind
        appearance = Appearance(
            paint_interior(interior_rng, kind, pixels_per_mm, pupil_radius_mm),
            paint_sclera(sclera_rng, kind, pixels_per_mm),
            paint_background(background_rng, kind, pixels_per_mm, _MIN_LID_OPENING_MM)[0],
            sample_optics(optics_rng, kind),
            {name: sample_tool_finish(tools_rng, is_uniform=kind == "clean") for name in TOOL_NAMES},
        )
        if self.kind == _CLUTTERED:
            paint_fixtures(additions_rng, appearance.sclera, pupil_radius_mm)
            paint_guidance(additions_rng, appearance.sclera)
        elif self.kind == _SCARRED:
            paint_scars(additions_rng, appearance.sclera)
        return appearance


def create_render_style(kind: str, seed: int) -> RenderStyle:
    if kind not in RENDER_STYLE_KINDS:
        raise InputError(f"unknown look {kind!r}; choose one of {', '.join(RENDER_STYLE_KINDS)}")
    return RenderStyle(kind, seed)
