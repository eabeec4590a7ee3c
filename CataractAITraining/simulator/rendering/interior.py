"""The textures behind the cornea: the iris, and the lens with its red reflex."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from CataractAITraining.simulator.rendering.canvas import RgbaCanvas
from CataractAITraining.simulator.rendering.patterns import (
    BLACK,
    WHITE,
    create_arc,
    sample_blob,
    sample_color,
    sample_direction,
    sample_fractal_noise,
    sample_noise,
    sample_random_walk,
    smoothstep,
    to_unit_vector,
)

_HALF_WIDTH_MM = 7.2
_CENTER = np.zeros(2)
_IRIS_COLORS = [(110, 70, 35), (65, 42, 28), (40, 28, 24), (150, 105, 50), (150, 140, 85), (130, 145, 120)]
_IRIS_COLORS += [(105, 135, 160), (145, 155, 155), (75, 100, 125), (170, 165, 125), (95, 60, 40)]
_REFLEX_COLORS = [
    (235, 80, 35),
    (245, 125, 45),
    (200, 50, 40),
    (160, 45, 30),
    (245, 170, 80),
    (215, 105, 75),
    (190, 110, 50),
]
_CATARACT_COLORS = [
    (125, 105, 90),
    (150, 125, 80),
    (70, 55, 55),
    (25, 20, 25),
    (110, 115, 105),
    (105, 70, 75),
    (50, 30, 25),
]
_DENSE_OR_DYED_COLORS = [
    (215, 215, 205),
    (190, 195, 180),
    (205, 190, 140),
    (50, 75, 160),
    (105, 140, 195),
    (35, 40, 90),
]
_PLASTIC_LENS_COLORS = [(210, 60, 50), (235, 150, 60), (225, 215, 170), (220, 220, 220), (60, 50, 60), (200, 90, 130)]


@dataclass(frozen=True)
class Interior:
    lens: RgbaCanvas  # without the red reflex
    reflex: RgbaCanvas
    iris: RgbaCanvas
    pupil_outline_mm: np.ndarray

    def blend_lens(self, reflex_strength: float) -> RgbaCanvas:
        """Return the lens with its reflex blended in by `reflex_strength`, without the capsule or the iris."""
        mixed = cv2.addWeighted(self.lens.pixels, 1 - reflex_strength, self.reflex.pixels, reflex_strength, 0)
        return RgbaCanvas(mixed, self.lens.transform)


def paint_interior(
    rng: Generator, kind: str, pixels_per_mm: float, pupil_radius_mm: float, *, any_stage: bool = False
) -> Interior:
    """Paint the lens and the iris in the render style `kind`.

    If `any_stage` is true, the pupil may be irregular and the lens fragmented, replaced or stained, as in later steps.
    """
    lens, reflex = _paint_lens(rng, kind, pixels_per_mm, pupil_radius_mm)
    outline = sample_blob(rng, _CENTER, pupil_radius_mm)
    if any_stage:
        outline = sample_blob(rng, rng.normal(0, 0.15, 2), pupil_radius_mm, rng.choice([0.004, 0.012, 0.035]))
        if rng.random() < 0.5:
            overlay = RgbaCanvas.create_square(_HALF_WIDTH_MM, pixels_per_mm)
            painters = (_paint_fragments, _paint_implant, _paint_stained_rim)
            paint_overlay = painters[rng.choice(3, p=(0.55, 0.33, 0.12))]
            paint_overlay(rng, overlay, pupil_radius_mm)
            lens.composite(overlay)
            reflex.composite(overlay)
    return Interior(lens, reflex, _paint_iris(rng, kind, pixels_per_mm, outline, pupil_radius_mm), outline)


def _sample_radial_noise(
    rng: Generator, canvas: RgbaCanvas, angular_cell_count: float, radial_cell_count: float
) -> np.ndarray:
    x, y = np.broadcast_arrays(*canvas.compute_grid())
    radius, angle = cv2.cartToPolar(x.copy(), y.copy())
    polar_noise = sample_noise(rng, (48, 360), (radial_cell_count, angular_cell_count))
    return np.asarray(cv2.remap(polar_noise, angle * (359 / (2 * np.pi)), radius * 4.6, cv2.INTER_LINEAR))


def _paint_lens(
    rng: Generator, kind: str, pixels_per_mm: float, pupil_radius_mm: float
) -> tuple[RgbaCanvas, RgbaCanvas]:
    lens = RgbaCanvas.create_square(_HALF_WIDTH_MM, pixels_per_mm)
    x, y = lens.compute_grid()
    radius = np.hypot(x, y)
    is_opaque = kind == "real" and rng.random() < 0.22
    lens.fill(
        sample_color(
            rng, _PLASTIC_LENS_COLORS if kind == "wet_lab" else _DENSE_OR_DYED_COLORS if is_opaque else _CATARACT_COLORS
        )
    )
    reflex = lens.copy()
    if kind == "clean":
        reflex.fill(sample_color(rng, _REFLEX_COLORS[:3], 0.04), 0.95 - 0.04 * radius)
        return lens, reflex
    if kind == "real" and not is_opaque and rng.random() < 0.85:
        gradient_direction = sample_direction(rng).astype(np.float32)
        slope = (x * gradient_direction[0] + y * gradient_direction[1]) / pupil_radius_mm
        glow = (
            rng.uniform(0.3, 1.1)
            + rng.uniform(0, 0.7) * slope
            - rng.uniform(0, 0.6) * smoothstep(radius, pupil_radius_mm, 0)
        )
        reflex.fill(sample_color(rng, _REFLEX_COLORS), glow)
        reflex.fill((255, 190, 80), smoothstep(slope, rng.uniform(0.2, 0.7), 1.1) * rng.uniform(-0.8, 1))
    mottle = 1 + rng.uniform(0.01, 0.11) * sample_fractal_noise(rng, lens.shape, rng.uniform(3, 10))
    mottle += rng.uniform(-0.35, 0.25) * smoothstep(radius, pupil_radius_mm, 0)
    spokes = (
        smoothstep(_sample_radial_noise(rng, lens, 35, 2), 0.4, 2) * smoothstep(radius, 0.5, 3.5) * rng.uniform(-1, 0.7)
    )
    spoke_color = sample_color(rng, [(200, 195, 175), (50, 35, 30)])
    for canvas in (lens, reflex):
        canvas.apply_gain(mottle)
        canvas.fill(spoke_color, spokes)
    return lens, reflex


def _paint_iris(
    rng: Generator, kind: str, pixels_per_mm: float, outline: np.ndarray, pupil_radius_mm: float
) -> RgbaCanvas:
    iris = RgbaCanvas.create_square(_HALF_WIDTH_MM, pixels_per_mm)
    radius = np.hypot(*iris.compute_grid())
    iris.fill(sample_color(rng, _IRIS_COLORS, 0.15))
    collar = smoothstep(
        radius + 0.25 * _sample_radial_noise(rng, iris, 25, 1), pupil_radius_mm + rng.uniform(0.6, 1.8), pupil_radius_mm
    )
    iris.fill(sample_color(rng, _IRIS_COLORS, 0.15), collar * rng.uniform(0, 0.8))
    fibers = _sample_radial_noise(rng, iris, rng.uniform(50, 150), rng.uniform(3, 14)) * rng.uniform(0.02, 0.16)
    furrows = _sample_radial_noise(rng, iris, rng.uniform(4, 14), 28) * rng.uniform(0, 0.09)
    blotches = sample_fractal_noise(rng, iris.shape, rng.uniform(3, 14)) * rng.uniform(0.02, 0.13)
    iris.apply_gain(1 + fibers + (furrows + blotches if kind == "real" else 0))
    if kind == "real":
        arcus = smoothstep(radius, rng.uniform(4.2, 5.4), 5.8) * rng.uniform(-0.2, 0.8)
        iris.fill(sample_color(rng, [(185, 190, 185), (150, 160, 170), (50, 50, 55)]), arcus + rng.uniform(0, 0.15))
    iris.draw([np.vstack([outline, outline[:1]])], (45, 25, 15), rng.uniform(0, 0.8), 0.04, rng.uniform(0.08, 0.3))
    iris.apply_mask(
        cv2.GaussianBlur(255 - iris.compute_coverage([outline]), (0, 0), rng.uniform(0.02, 0.09) * pixels_per_mm)
    )
    return iris


def _paint_fragments(rng: Generator, canvas: RgbaCanvas, pupil_radius_mm: float) -> None:
    color = sample_color(
        rng, [*_CATARACT_COLORS[:2], (150, 150, 135), (190, 180, 150), (110, 120, 115), (170, 130, 70)]
    )
    for _ in range(rng.integers(1, 9)):
        fragment = sample_blob(
            rng, rng.normal(0, pupil_radius_mm / 2, 2), rng.uniform(0.4, 2.2), 0.25, int(rng.integers(5, 14))
        )
        canvas.draw(
            [fragment], (color * rng.uniform(0.6, 1.3)).clip(0, 255), rng.uniform(0.3, 0.95), rng.uniform(0, 0.25)
        )
    for shade in (BLACK, (250, 200, 150), sample_color(rng, _REFLEX_COLORS)):
        starts = rng.normal(0, pupil_radius_mm / 2.5, (rng.integers(0, 7), 2))
        cracks = [sample_random_walk(rng, start, rng.uniform(0, 7), rng.uniform(1, 5), 0.25) for start in starts]
        canvas.draw(cracks, shade, rng.uniform(0.15, 0.7), rng.uniform(0.02, 0.12), rng.uniform(0.05, 0.45))
    canvas.apply_gain(1 + rng.uniform(0.05, 0.2) * sample_fractal_noise(rng, canvas.shape, 14))


def _paint_implant(rng: Generator, canvas: RgbaCanvas, _pupil_radius_mm: float) -> None:
    center = rng.normal(0, 0.45, 2)
    angle = rng.uniform(0, 7)
    canvas.draw(
        [sample_blob(rng, center, 3)], sample_color(rng, _CATARACT_COLORS + _REFLEX_COLORS), rng.uniform(0, 0.6), 0.04
    )
    edges = [
        create_arc(center, 3, 0, 2 * np.pi),
        create_arc(rng.normal(0, 0.3, 2), rng.uniform(2.2, 2.9), angle, rng.uniform(2, 6.3)),
    ]
    edges += [
        create_arc(center + to_unit_vector(angle + side) * 1.5, 3.2, angle + side + 1.2, -1.6) for side in (0, np.pi)
    ]
    canvas.draw(edges, BLACK, rng.uniform(0.1, 0.6), 0.03, rng.uniform(0.05, 0.2))
    canvas.draw([create_arc(center, 2.9, angle, rng.uniform(0.3, 3))], WHITE, rng.uniform(0, 0.9), 0.04, 0.12)


def _paint_stained_rim(rng: Generator, canvas: RgbaCanvas, pupil_radius_mm: float) -> None:
    """Paint a dyed capsule with an opening, which a detector easily confuses with the pupil."""
    canvas.fill(sample_color(rng, _DENSE_OR_DYED_COLORS[3:]), rng.uniform(0.25, 0.8))
    canvas.apply_mask(
        255
        - canvas.compute_coverage(
            [sample_blob(rng, rng.normal(0, 0.3, 2), pupil_radius_mm * rng.uniform(0.4, 0.8), 0.05)]
        )
    )
