"""The texture around the eye: lids, drapes and speculum, or the holder of an artificial eye."""

import cv2
import numpy as np
from numpy.random import Generator

from CataractAITraining.simulator.rendering.canvas import RgbaCanvas, blur_image
from CataractAITraining.simulator.rendering.patterns import (
    BLACK,
    WHITE,
    create_arc,
    create_ribbon,
    sample_blob,
    sample_color,
    sample_direction,
    sample_fractal_noise,
    sample_noise,
    sample_random_walk,
    smoothstep,
    to_unit_vector,
)
from CataractAITraining.simulator.rendering.sclera import BLOOD_COLORS
from CataractAITraining.simulator.rendering.tool_finish import paint_tool, sample_tool_finish
from CataractAITraining.simulator.rendering.tool_shapes import ToolPart

_HALF_WIDTH_MM = 26
_CENTER = np.zeros(2)
_SKIN_COLORS = [(205, 150, 120), (190, 125, 95), (150, 95, 65), (95, 60, 45), (215, 165, 140), (200, 130, 60)]
_DRAPE_COLORS = [
    (70, 130, 180),
    (60, 140, 130),
    (140, 185, 205),
    (215, 220, 220),
    (50, 90, 70),
    (170, 175, 170),
    (40, 70, 140),
]
_GLOVE_COLORS = [(225, 210, 175), (235, 230, 220), (150, 110, 75), (110, 160, 130), (100, 130, 200)]
_HOLDER_COLORS = [(30, 30, 35), (225, 225, 220), (50, 90, 170), (215, 165, 135), (130, 130, 135), (190, 60, 60)]


def paint_background(
    rng: Generator, kind: str, pixels_per_mm: float, min_opening_mm: float
) -> tuple[RgbaCanvas, np.ndarray]:
    """Return the background and the outline of its opening, whose radius is at least `min_opening_mm`."""
    canvas = RgbaCanvas.create_square(_HALF_WIDTH_MM, pixels_per_mm)
    if kind == "wet_lab":
        opening = sample_blob(rng, _CENTER, rng.uniform(max(7.0, min_opening_mm), 11.5), point_count=96)
        _paint_holder(rng, canvas, float(opening[0, 0]))
    else:
        opening = _sample_lid_margin(rng, min_opening_mm)
        canvas.fill(sample_color(rng, _SKIN_COLORS))
        if kind == "real":
            _paint_lids(rng, canvas, opening)
            _paint_drapes(rng, canvas, opening)
    outside = 255 - canvas.compute_coverage([opening])
    canvas.apply_mask(blur_image(outside, rng.uniform(0.04, 0.25) * pixels_per_mm))

    shadowed = RgbaCanvas.create_square(_HALF_WIDTH_MM, pixels_per_mm)
    shadow = blur_image(outside, rng.uniform(0.2, 1.1) * pixels_per_mm) * np.float32(rng.uniform(0.2, 1.3) / 255)
    shadowed.fill(sample_color(rng, [(60, 20, 15), (20, 15, 15), (140, 50, 40)]) if kind == "real" else BLACK, shadow)
    shadowed.composite(canvas)
    if kind == "real":
        _paint_lashes_and_glints(rng, shadowed, opening)
    if rng.random() < (0.2 if kind == "wet_lab" else 0.9):
        _paint_speculum(rng, shadowed, opening, is_uniform=kind == "clean")
    if kind != "clean" and rng.random() < 0.25:
        _paint_fingers(rng, shadowed)
    return shadowed, opening


def _sample_lid_margin(rng: Generator, min_opening_mm: float) -> np.ndarray:
    """Sample a lid margin between an almond and the rounded hexagon that a speculum produces."""
    cosines, sines = to_unit_vector(np.linspace(0, 2 * np.pi, 96, endpoint=False)).T
    heights = rng.uniform(min_opening_mm, 10.5, 2)
    height = np.where(sines > 0, *heights)
    y = np.sign(sines) * np.minimum(np.abs(sines) ** rng.uniform(0.9, 1.5) * rng.uniform(1, 1.35), 1) * height
    outline = np.column_stack([cosines * rng.uniform(max(heights) + 1.5, 16), y])
    return np.asarray(outline + sample_blob(rng, _CENTER, 8, 0.015, 96) - sample_blob(rng, _CENTER, 8, point_count=96))


def _sample_segment(rng: Generator, opening: np.ndarray, max_point_count: int) -> np.ndarray:
    return np.roll(opening, rng.integers(len(opening)), axis=0)[: rng.integers(3, max_point_count)]


def _paint_lids(rng: Generator, canvas: RgbaCanvas, opening: np.ndarray) -> None:
    stain = smoothstep(sample_fractal_noise(rng, canvas.shape, 5), 0, 1.5) * rng.uniform(0, 0.8)
    canvas.fill(sample_color(rng, [(200, 110, 20), (170, 70, 60), (120, 60, 20)]), stain)
    margin = np.vstack([opening, opening[:1]])
    canvas.draw([margin], sample_color(rng, [(205, 110, 100), (220, 160, 140)]), rng.random(), 0.3, rng.uniform(0.6, 3))
    for _ in range(rng.integers(3, 12)):
        fold = _sample_segment(rng, opening, 35) * rng.uniform(1.03, 1.9) + rng.normal(0, 0.4, 2)
        shade = BLACK if rng.random() < 0.65 else (255, 235, 215)
        canvas.draw([fold], shade, rng.uniform(0.15, 0.7), rng.uniform(0.05, 0.4), rng.uniform(0.1, 0.9))
    canvas.apply_gain(1 + rng.uniform(0.04, 0.16) * sample_fractal_noise(rng, canvas.shape, rng.uniform(6, 25), 0.7))


def _paint_drapes(rng: Generator, canvas: RgbaCanvas, opening: np.ndarray) -> None:
    if rng.random() < 0.75:
        drape = RgbaCanvas.create_square(_HALF_WIDTH_MM, canvas.pixels_per_mm)
        drape.fill(sample_color(rng, _DRAPE_COLORS), rng.choice([1, rng.uniform(0.3, 1)]))
        creases = np.abs(sample_noise(rng, drape.shape, (rng.uniform(2, 22), rng.uniform(2, 22))))
        weave = sample_noise(rng, drape.shape, rng.uniform(60, 220)) * rng.uniform(0, 0.14)
        drape.apply_gain(1 + rng.uniform(0.05, 0.4) * (creases - 0.7) + weave)
        window = sample_blob(rng, rng.normal(0, 1.5, 2), 1, 0.06, int(rng.integers(4, 14)))
        window = (window - window.mean(axis=0)) * np.abs(opening).max(axis=0) * rng.uniform(0.9, 2, 2)
        drape.apply_mask(
            blur_image(255 - drape.compute_coverage([window]), rng.uniform(0.03, 0.3) * canvas.pixels_per_mm)
        )
        canvas.composite(drape)
    for _ in range(rng.poisson(1.2)):  # tape, gauze and film
        angle = rng.choice([-0.5, 0.5]) * np.pi + rng.normal(0, 0.5)
        strip = sample_random_walk(
            rng, to_unit_vector(angle) * rng.uniform(9, 17) - 20 * to_unit_vector(angle + 1.57), angle + 1.57, 40, 0.03
        )
        color = sample_color(rng, [(230, 230, 225), (215, 200, 165), *_DRAPE_COLORS])
        canvas.draw([create_ribbon(strip, rng.uniform(2, 8))], color, rng.uniform(0.25, 1), rng.uniform(0.03, 0.3))
    for shade in (BLACK, WHITE, WHITE):  # wrinkles in the film, which resemble tools
        angles = rng.uniform(0, 7, rng.poisson(5))
        wrinkles = [
            sample_random_walk(
                rng, to_unit_vector(angle) * rng.uniform(9, 22), angle + rng.normal(0, 1.3), rng.uniform(2, 14), 0.09
            )
            for angle in angles
        ]
        canvas.draw(wrinkles, shade, rng.uniform(0.1, 0.7), rng.uniform(0.03, 0.25), rng.uniform(0.08, 0.5))


def _paint_lashes_and_glints(rng: Generator, canvas: RgbaCanvas, opening: np.ndarray) -> None:
    for _ in range(rng.poisson(1.3)):
        roots = _sample_segment(rng, opening, 30).repeat(2, axis=0) * rng.uniform(1.03, 1.2)
        heading_offset = rng.normal(0, 0.6)
        length = rng.uniform(1, 5)
        headings = np.arctan2(roots[:, 1], roots[:, 0]) + rng.normal(heading_offset, 0.3, len(roots))
        lashes = [
            sample_random_walk(rng, root + rng.normal(0, 0.3, 2), heading, length * rng.uniform(0.4, 1), 0.15, 6)
            for root, heading in zip(roots, headings, strict=True)
        ]
        canvas.draw(lashes, (25, 18, 12), rng.uniform(0.4, 0.95), 0.03, rng.uniform(0.06, 0.12))
    for _ in range(rng.poisson(0.5)):
        pool = _sample_segment(rng, opening, 22) * 0.98
        canvas.draw([pool], sample_color(rng, BLOOD_COLORS), rng.uniform(0.4, 0.9), 0.2, rng.uniform(0.4, 1.6))
    for _ in range(rng.poisson(3)):
        meniscus = _sample_segment(rng, opening, 12) * rng.uniform(0.93, 1.25)
        canvas.draw([meniscus], WHITE, rng.uniform(0.3, 1), 0.04, rng.uniform(0.06, 0.25))
        specks = [sample_blob(rng, spot + rng.normal(0, 0.5, 2), rng.uniform(0.03, 0.14), 0.3, 8) for spot in meniscus]
        canvas.draw(specks, WHITE, rng.uniform(0.3, 1), 0.03)


def _paint_speculum(rng: Generator, canvas: RgbaCanvas, opening: np.ndarray, *, is_uniform: bool) -> None:
    """Paint a speculum with a tool's finish, so that only position and shape distinguish it from a tool."""
    finish = sample_tool_finish(rng, is_uniform=is_uniform)
    wire_width = rng.uniform(0.5, 1.2)
    half_width = rng.uniform(3, 6.5)
    hinge_side = int(rng.choice([-1, 1]))
    style = rng.random()
    for lid in (-1, 1):
        margin = opening[opening[:, 1] * lid > 0]
        margin = margin[np.argsort(margin[:, 0])]
        span = np.linspace(-half_width, half_width, 9) + rng.normal(0, 0.8)
        edge = np.column_stack([np.interp(span, margin[:, 0], np.abs(margin[:, 1])), span])  # x away from the eye
        rise = rng.uniform(2, 7)
        outlines = []
        for end in (edge[0], edge[-1]):
            onward = np.array([rng.uniform(0.1, 0.9), hinge_side if end[1] * hinge_side > 0 else -np.sign(end[1])])
            arm_length = 30 if end[1] * hinge_side > 0 else rng.uniform(0, 2 * half_width)
            steps = [
                (-rng.uniform(0.3, 1.2), 0),
                (rise * 0.7, 0),
                (rise, 0) + onward * 0.7,
                (rise, 0) + onward * (arm_length + 1),
            ]
            outlines.append(create_ribbon(end + np.array(steps), wire_width))
        if style < 0.35:  # solid blades
            depth = rng.uniform(1, 4)
            outlines = [create_ribbon(edge + np.array([depth / 2 - 0.4, 0]), depth), outlines[hinge_side > 0]]
        elif style < 0.55:
            outlines.append(create_ribbon(edge + np.array([rng.uniform(-0.5, 1.5), 0]), wire_width))
        transform = canvas.transform @ np.array([[0, 1, 0], [lid, 0, 0], [0, 0, 1]])
        paint_tool(canvas, (ToolPart(tuple(outlines)),), transform, finish)


def _paint_fingers(rng: Generator, canvas: RgbaCanvas) -> None:
    color = sample_color(rng, _GLOVE_COLORS)
    for _ in range(rng.integers(1, 3)):
        outward = sample_direction(rng)
        width = rng.uniform(7, 13)
        line = outward * (rng.uniform(9.5, 15) + width / 2 + np.array([[0], [25]]))
        blur = rng.uniform(0.15, 0.8)
        canvas.draw([line], color * 0.55, 1, blur, width)
        canvas.draw([line], color, 1, blur + 0.8, width * 0.65)


def _paint_holder(rng: Generator, canvas: RgbaCanvas, opening_mm: float) -> None:
    canvas.fill(sample_color(rng, _HOLDER_COLORS + _DRAPE_COLORS))
    canvas.apply_gain(1 + rng.uniform(0.02, 0.15) * sample_fractal_noise(rng, canvas.shape, rng.uniform(3, 40)))
    outer = opening_mm + rng.uniform(2, 12)
    canvas.draw([sample_blob(rng, rng.normal(0, 0.5, 2), outer + 0.5)], BLACK, 0.5, 0.6)
    canvas.draw(
        [sample_blob(rng, _CENTER, outer, point_count=int(rng.choice([6, 96, 96])))],
        sample_color(rng, _HOLDER_COLORS),
        1,
        0.1,
    )
    for radius in rng.uniform(opening_mm, outer, rng.integers(1, 5)):
        canvas.draw(
            [create_arc(_CENTER, radius, 0, 2 * np.pi)], BLACK, rng.uniform(0.1, 0.6), 0.1, rng.uniform(0.1, 0.8)
        )
        canvas.draw(
            [create_arc(_CENTER, radius + 0.3, rng.uniform(0, 7), rng.uniform(0.2, 2))], WHITE, rng.random(), 0.1, 0.25
        )
    count = int(rng.choice([0, 3, 4]))
    for angle in rng.uniform(0, 7) + np.linspace(0, 2 * np.pi, count, endpoint=False):
        screw = to_unit_vector(angle) * (opening_mm + 3)
        canvas.draw([sample_blob(rng, screw, 1.3)], (150, 150, 155), 1, 0.08)
        canvas.draw([screw + np.outer([-1.1, 1.1], sample_direction(rng))], BLACK, 0.7, 0.05, 0.3)
    canvas.apply_gain(1 + 0.03 * cv2.blur(sample_noise(rng, canvas.shape, 150), (2, 2)))
