"""Shading of tool outlines: reflections, highlights, defocus and the haze of the cornea."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from CataractAITraining.simulator.rendering.camera import transform_points
from CataractAITraining.simulator.rendering.canvas import RgbaCanvas, blur_image
from CataractAITraining.simulator.rendering.patterns import sample_color, sample_noise, smoothstep
from CataractAITraining.simulator.rendering.tool_shapes import Material, ToolShape

_TEXTURE_SHAPE = (24, 160)  # across the part, and along its first _SKIN_LENGTH_MM
_TEXTURE_LENGTH_MM = 40
_METAL_COLORS = [(150, 150, 150), (150, 150, 150), (130, 140, 145), (160, 145, 120), (110, 125, 115), (150, 130, 125)]
_TITANIUM_COLORS = [(70, 90, 170), (110, 80, 150), (170, 140, 70)]
_PLASTIC_COLORS = [(230, 230, 225), (60, 110, 200), (60, 170, 190), (230, 200, 60), (230, 130, 50), (70, 160, 90)]
_PLASTIC_COLORS += [(150, 90, 170), (230, 140, 170), (40, 40, 45), (140, 145, 145), (140, 145, 145), (170, 175, 165)]


@dataclass(frozen=True)
class ToolFinish:
    textures: dict[Material, np.ndarray]  # RGBA, unwrapped
    defocus_mm: float  # blur where the shaft has risen out of the focal plane
    opacity_in_eye: float
    opacity_in_wound: float
    shadow: float


def sample_tool_finish(rng: Generator, *, is_uniform: bool = False) -> ToolFinish:
    """Sample a tool's materials. `is_uniform` selects the even gray metal of the clean render style."""
    metal = sample_color(rng, _TITANIUM_COLORS if rng.random() < 0.08 else _METAL_COLORS)
    brightness = rng.uniform(0.8, 1.2) if is_uniform else np.exp(rng.uniform(-1.7, 0.45))
    contrast = 0.2 if is_uniform else rng.uniform(0.3, 1.1)
    blade_opacity = rng.uniform(0.45, 0.8) if rng.random() < 0.15 else 1.0  # diamond
    textures: dict[Material, np.ndarray] = {
        "steel": _sample_texture(rng, metal * brightness, contrast, 1.0),
        "blade": _sample_texture(rng, metal * np.exp(rng.uniform(-1.2, 0.7)), contrast * 0.6, blade_opacity),
        "plastic": _sample_texture(rng, sample_color(rng, _PLASTIC_COLORS), contrast * 0.4, rng.uniform(0.8, 1)),
        "sleeve": _sample_texture(
            rng, sample_color(rng, _PLASTIC_COLORS) * rng.uniform(0.4, 1), contrast * 0.5, rng.uniform(0.4, 0.95)
        ),
    }
    if is_uniform:
        return ToolFinish(textures, 0.03, 1.0, 0.8, 0.2)
    return ToolFinish(
        textures, rng.uniform(0.03, 0.3), rng.uniform(0.5, 1), rng.uniform(0.3, 1), rng.uniform(-0.3, 0.35)
    )


def paint_tool(
    target: RgbaCanvas,
    shape: ToolShape,
    transform: np.ndarray,
    finish: ToolFinish,
    *,
    depth_in_eye_mm: float = 0.0,
    reflection_offset_mm: float = 0.0,
) -> None:
    """Paint a tool on `target`.

    `transform` maps the tool's millimeters to the target's pixels, and `reflection_offset_mm` shifts the reflections
    along the shaft.
    """
    sprite = _create_sprite(target, shape, transform)
    if sprite is None:
        return
    distance = sprite.compute_grid()[0]
    along = np.broadcast_to(
        (distance + np.float32(reflection_offset_mm)) * (_TEXTURE_SHAPE[1] / _TEXTURE_LENGTH_MM), sprite.shape
    ).copy()
    for part in shape:
        coverage = sprite.compute_coverage(part.outlines)
        across = _compute_lateral_position(coverage > 100) * (_TEXTURE_SHAPE[0] - 1)
        texture = cv2.remap(
            finish.textures[part.material], along, across, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT
        )
        layer = RgbaCanvas(texture, sprite.transform)
        layer.apply_mask(coverage)
        sprite.composite(layer)

    blur_weight = np.broadcast_to(smoothstep(distance, depth_in_eye_mm, depth_in_eye_mm + 9), sprite.shape).copy()
    blurred = blur_image(sprite.pixels, finish.defocus_mm * sprite.pixels_per_mm)
    sprite.pixels = cv2.blendLinear(sprite.pixels, blurred, 1 - blur_weight, blur_weight)
    if depth_in_eye_mm > 0:
        stations = depth_in_eye_mm + np.array([-2.2, -1.0, -0.3, 0.1])
        levels = [finish.opacity_in_eye, *[finish.opacity_in_eye * finish.opacity_in_wound] * 2, 1]
        opacity = np.interp(distance, stations, np.maximum(levels, 0.3)) * 255
        sprite.apply_mask(np.broadcast_to(opacity.astype(np.uint8), sprite.shape).copy())
    if finish.shadow > 0:
        shifted = RgbaCanvas(target.pixels, transform + np.array([[0, 0, 0.5], [0, 0, 0.6]]) * target.pixels_per_mm)
        shifted.draw([outline for part in shape for outline in part.outlines], (0, 0, 0), finish.shadow, blur_mm=0.4)
    target.composite_warped(sprite, transform)


def _create_sprite(target: RgbaCanvas, shape: ToolShape, transform: np.ndarray) -> RgbaCanvas | None:
    """Create a canvas in the tool's frame that covers its visible part, or return None if none is visible."""
    height, width = target.shape
    view = transform_points(
        cv2.invertAffineTransform(transform), np.array([[0, 0], [width, 0], [0, height], [width, height]])
    )
    points = np.vstack([outline for part in shape for outline in part.outlines])
    low = np.maximum(points.min(axis=0), view.min(axis=0)) - 0.8
    high = np.minimum(points.max(axis=0), view.max(axis=0)) + 0.8
    scale = max(target.pixels_per_mm, min(13.0, 1.5 * target.pixels_per_mm))
    columns, rows = ((high - low) * scale).astype(int)
    if min(columns, rows) < 2:
        return None
    return RgbaCanvas(np.zeros((rows, columns, 4), np.uint8), np.column_stack([np.eye(2), -low]) * scale)


def _compute_lateral_position(inside: np.ndarray) -> np.ndarray:
    """Return each pixel's position across the shaft from 0 to 1, separately for each jaw of a forceps."""
    rows = np.arange(len(inside), dtype=np.int16)[:, None]
    first = np.maximum.accumulate(np.where(inside, np.int16(-1), rows), axis=0)
    last = np.minimum.accumulate(np.where(inside, np.int16(len(inside)), rows)[::-1], axis=0)[::-1]
    return np.asarray((rows - first).astype(np.float32) / np.maximum(last - first, 1))


def _sample_texture(rng: Generator, color: np.ndarray, contrast: float, opacity: float) -> np.ndarray:
    """Sample a polished rod's texture: lengthwise reflection bands, interrupted where its slope changes."""
    across = np.linspace(-1, 1, _TEXTURE_SHAPE[0], dtype=np.float32)[:, None]
    bands = 0.55 * sample_noise(rng, _TEXTURE_SHAPE, (rng.uniform(1, 4), rng.uniform(1, 9)))
    bands += 0.45 * sample_noise(rng, _TEXTURE_SHAPE, (0, rng.uniform(2, 14)))
    light = np.exp(contrast * bands) * (1 - rng.uniform(-0.3, 0.85) * across**2)
    streak = np.exp(-(((across - rng.uniform(-0.6, 0.6)) / rng.uniform(0.12, 0.5)) ** 2))
    highlight_mask = smoothstep(
        contrast * sample_noise(rng, _TEXTURE_SHAPE, (1, rng.uniform(3, 30))) + rng.uniform(-0.9, 0.9), -0.2, 0.9
    )
    sparkle = sample_noise(rng, _TEXTURE_SHAPE, (rng.uniform(1, 4), rng.uniform(25, 80))) + sample_noise(
        rng, _TEXTURE_SHAPE, (0, 8)
    )
    shine = (
        streak * highlight_mask * rng.uniform(40, 300) + 255 * smoothstep(sparkle * contrast, 0.8, 1.8) * rng.random()
    )
    rgb = np.clip(color * light[..., None] + shine[..., None], 0, 255)
    alpha = np.broadcast_to(opacity + (1 - opacity) * across**4 * 0.7, _TEXTURE_SHAPE)[..., None]
    return np.concatenate([rgb * alpha, 255 * alpha], axis=2).astype(np.uint8)
