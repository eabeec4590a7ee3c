"""The texture of the sclera, which is transparent over the cornea."""

import numpy as np
from numpy.random import Generator

from CataractAILib.core.constants import LIMBUS_DIAMETER_MM
from CataractAITraining.simulator.rendering.canvas import RgbaCanvas
from CataractAITraining.simulator.rendering.patterns import (
    WHITE,
    create_arc,
    sample_blob,
    sample_color,
    sample_direction,
    sample_fractal_noise,
    sample_random_walk,
    smoothstep,
    to_unit_vector,
)

LIMBUS_RADIUS_MM = LIMBUS_DIAMETER_MM / 2
BLOOD_COLORS = [(170, 25, 20), (200, 50, 35), (120, 15, 20), (210, 80, 70)]
_SCLERA_COLORS = [(235, 225, 205), (240, 235, 225), (235, 205, 190), (225, 215, 170), (215, 215, 215), (225, 185, 165)]
_LIMBAL_BAND_COLORS = [(150, 160, 170), (170, 170, 160), (120, 130, 145), (190, 185, 175), (110, 85, 65)]
_INK_COLORS = [(70, 30, 130), (30, 40, 120), (25, 20, 40)]


def paint_sclera(rng: Generator, kind: str, pixels_per_mm: float) -> RgbaCanvas:
    """Paint a sclera in the render style `kind`."""
    canvas = RgbaCanvas.create_square(19, pixels_per_mm)
    radius = np.hypot(*canvas.compute_grid())
    canvas.fill(sample_color(rng, _SCLERA_COLORS, 0.05))
    if kind == "real":
        _paint_living_tissue(rng, canvas, radius)
    elif kind == "clean" or rng.random() < 0.25:
        _paint_vessels(rng, canvas, 25, opacity=0.4)
    canvas.apply_gain(
        1 - rng.uniform(0.1, 0.55) * smoothstep(radius, 6.5, 15) + 0.025 * sample_fractal_noise(rng, canvas.shape, 8)
    )
    band = smoothstep(radius, LIMBUS_RADIUS_MM + rng.uniform(0.3, 1.1), LIMBUS_RADIUS_MM - 0.2)
    canvas.fill(sample_color(rng, _LIMBAL_BAND_COLORS), band * rng.uniform(0, 0.75))
    if kind != "clean":
        _paint_wet_highlights(rng, canvas)
    softness = rng.uniform(0.2, 0.75) if kind == "real" else rng.uniform(0.06, 0.35)
    canvas.apply_mask(
        (255 * smoothstep(radius, LIMBUS_RADIUS_MM - softness, LIMBUS_RADIUS_MM + softness * 0.8)).astype(np.uint8)
    )
    return canvas


def _paint_living_tissue(rng: Generator, canvas: RgbaCanvas, radius: np.ndarray) -> None:
    redness = smoothstep(
        sample_fractal_noise(rng, canvas.shape, rng.uniform(3, 9)) + (radius - 10) * rng.uniform(0, 0.3), -1, 2.5
    )
    canvas.fill(sample_color(rng, [(215, 110, 100), (220, 130, 90), (200, 90, 100)]), redness * rng.uniform(0.1, 0.9))
    _paint_vessels(rng, canvas, int(rng.integers(15, 130)), rng.uniform(0.25, 0.8))
    for _ in range(rng.poisson(2.2)):
        size = rng.lognormal(-0.5, 0.7)
        stain = sample_blob(rng, sample_direction(rng) * rng.uniform(6, 10), size, 0.3)
        canvas.draw([stain], sample_color(rng, BLOOD_COLORS), rng.uniform(0.3, 0.95), size * rng.uniform(0.05, 0.4))
    if rng.random() < 0.2:
        angles = rng.uniform(0, 7, rng.integers(1, 5))
        marks = [
            sample_random_walk(rng, to_unit_vector(angle) * 5.7, angle, rng.uniform(0.2, 2), 0.1) for angle in angles
        ]
        canvas.draw(marks, sample_color(rng, _INK_COLORS), 0.85, 0.08, rng.uniform(0.3, 0.8))
    canvas.apply_gain(1 + rng.uniform(0.01, 0.05) * sample_fractal_noise(rng, canvas.shape, 35))


def _paint_vessels(rng: Generator, canvas: RgbaCanvas, count: int, opacity: float) -> None:
    color = sample_color(rng, BLOOD_COLORS)
    angles = rng.uniform(0, 7, count)
    trunks = [
        sample_random_walk(rng, to_unit_vector(angle) * rng.uniform(8, 16), angle + np.pi, rng.uniform(2, 7), 0.42, 20)
        for angle in angles
    ]
    branches = [
        sample_random_walk(rng, trunk[rng.integers(20)], rng.uniform(0, 7), rng.uniform(1, 3), 0.5)
        for trunk in trunks * 2
    ]
    canvas.draw(trunks[::5], color, opacity, 0.05, rng.uniform(0.06, 0.15))
    canvas.draw(trunks, color, opacity * 0.7, 0.04, 0.07)
    canvas.draw(branches, color, opacity * 0.6, 0.04, 0.045)


def _paint_wet_highlights(rng: Generator, canvas: RgbaCanvas) -> None:
    center = np.zeros(2)
    for _ in range(rng.poisson(2.5)):
        streak = create_arc(
            center + rng.normal(0, 1, 2), rng.uniform(6.5, 11), rng.uniform(0, 7), rng.uniform(0.03, 0.5)
        )
        canvas.draw([streak], WHITE, rng.uniform(0.4, 1), 0.05, rng.uniform(0.08, 0.35))
    cluster_center = sample_direction(rng) * rng.uniform(6.5, 10)
    specks = [
        sample_blob(rng, cluster_center + rng.normal(0, 1.2, 2), rng.uniform(0.03, 0.15), 0.3, 8)
        for _ in range(rng.poisson(7))
    ]
    canvas.draw(specks, WHITE, 0.9, 0.03)
