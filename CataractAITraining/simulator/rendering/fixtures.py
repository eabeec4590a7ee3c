"""Objects on the eye in a difficult case: iris hooks, an expansion ring, a traction suture and guidance graphics."""

import numpy as np
from numpy.random import Generator

from CataractAITraining.simulator.rendering.canvas import RgbaCanvas
from CataractAITraining.simulator.rendering.patterns import (
    WHITE,
    create_arc,
    sample_blob,
    sample_color,
    sample_random_walk,
    to_unit_vector,
)

_NYLON_COLORS = [(25, 45, 130), (70, 40, 120), (40, 80, 180), (20, 110, 120)]
_SILK_COLOR = (30, 30, 40)
_GUIDANCE_COLORS = [(60, 140, 255), (255, 230, 40), (60, 255, 120), (40, 240, 255), (255, 60, 220), (255, 50, 40)]
_CENTER = np.zeros(2)


def paint_fixtures(rng: Generator, eye: RgbaCanvas, pupil_radius_mm: float, probability: float = 1.0) -> None:
    """Paint a pupil expansion device and a suture, each independently with `probability`."""
    if rng.random() < probability:
        paint_device = _paint_iris_hooks if rng.random() < 0.8 else _paint_expansion_ring
        paint_device(rng, eye, pupil_radius_mm)
    if rng.random() < probability:
        heading = rng.uniform(0, 2 * np.pi)
        gap = rng.uniform(0.03, 0.2)
        threads = [
            sample_random_walk(rng, to_unit_vector(heading + side) * rng.uniform(6, 7.5), heading, 14, 0.02)
            for side in (-gap, gap)
        ]
        eye.draw(threads, sample_color(rng, [*_NYLON_COLORS, _SILK_COLOR]), 0.9, 0.02, line_mm=rng.uniform(0.1, 0.22))


def paint_guidance(rng: Generator, eye: RgbaCanvas) -> None:
    """Paint the overlay of an image guidance system: a toric axis, a capsulorhexis ring and incision marks."""
    axis = rng.uniform(0, np.pi)
    gap = rng.uniform(0.25, 0.7)
    half_length = rng.uniform(5, 12)
    sides = (-gap, 0, gap) if rng.random() < 0.7 else (0,)
    lines = [
        np.linspace(-half_length, half_length, 49)[:, None] * to_unit_vector(axis)
        + to_unit_vector(axis + np.pi / 2) * side
        for side in sides
    ]
    ring = [create_arc(_CENTER, rng.uniform(2.3, 2.9), 0, 2 * np.pi)]
    incisions = [create_arc(_CENTER, 6, rng.uniform(0, 7), rng.uniform(0.15, 0.5)) for _ in range(rng.integers(4))]
    for polylines in (lines, ring, incisions):
        dashes = [polyline[start : start + 3] for polyline in polylines for start in range(0, len(polyline) - 2, 4)]
        color = sample_color(rng, _GUIDANCE_COLORS)
        line_mm = rng.uniform(0.06, 0.2)
        eye.draw(dashes if rng.random() < 0.2 else polylines, color, rng.uniform(0.6, 1), line_mm=line_mm)


def _paint_iris_hooks(rng: Generator, eye: RgbaCanvas, pupil_radius_mm: float) -> None:
    count = rng.choice([3, 4, 4, 4, 5])
    color = sample_color(rng, _NYLON_COLORS)
    line_mm = rng.uniform(0.13, 0.28)
    stopper_mm = rng.uniform(0.4, 0.8)
    stopper_opacity = rng.uniform(0.1, 0.7)
    for angle in rng.uniform(0, 7) + np.arange(count) * 2 * np.pi / count + rng.normal(0, 0.12, count):
        crook = create_arc(
            to_unit_vector(angle) * pupil_radius_mm + to_unit_vector(angle + np.pi / 2) * 0.25,
            0.25,
            angle + np.pi / 2,
            np.pi,
        )
        shank = sample_random_walk(rng, crook[-1], angle, rng.uniform(6, 11), 0.02)
        eye.draw([np.vstack([crook, shank])], color, 0.95, 0.02, line_mm=line_mm)
        eye.draw([sample_blob(rng, shank[4], stopper_mm)], WHITE, stopper_opacity, 0.04)


def _paint_expansion_ring(rng: Generator, eye: RgbaCanvas, pupil_radius_mm: float) -> None:
    """Paint a square ring with a coil at each corner."""
    corners = to_unit_vector(rng.uniform(0, 7) + np.arange(5) * np.pi / 2) * pupil_radius_mm
    coils = [create_arc(corner, 0.4, 0, 2 * np.pi) for corner in corners]
    eye.draw([corners, *coils], sample_color(rng, _NYLON_COLORS), 0.9, 0.02, line_mm=rng.uniform(0.12, 0.25))
