"""Separates a camera's image from the bars and panels around it.

A dark surround or a vignette is as flat as a bar, so flatness alone removes nothing. A region is removed only along a
straight, sharp edge that stays in place and that the camera's texture does not cross.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import cv2
import numpy as np

from CataractAILib.domain.frame import Rgb

type Rectangle = tuple[int, int, int, int]  # x0, y0, x1, y1, in pixels of the samples

_FLAT_RANGE = 2  # levels within 3×3 pixels
_GRAPHICS_RANGE = 90  # text and lines have more contrast within 3×3 pixels than tissue
_MIN_STEP = 24  # levels across an edge
_MIN_UNIFORM_FRACTION = 0.8
_MIN_STEP_BESIDE_BAR = 4  # a real microscope's dark surround is little brighter than a black bar
_MIN_EDGE_FRACTION = 0.4  # of a side's length; the tangent of a circular vignette has less
_MAX_CROSSING_FRACTION = 0.15
_MIN_SIDE_FRACTION = 0.2
_MIN_AREA_FRACTION = 0.12  # a smaller rectangle is an object on a flat background, such as an instrument
_MIN_BORDER_FRACTION = 0.015
_MAX_EDGES_PER_AXIS = 6
_EDGE_RADIUS = 3
_RINGING_RADIUS = 15  # compression repeats an edge, more weakly, within its block
_MIN_CAMERA_FRACTION = 0.04
_MIN_BRIGHTNESS = 50
_MIN_SAMPLE_SIDE = 48


@dataclass(frozen=True)
class _Edges:
    """The vertical edges of an image. Column `x` describes the boundary on the left of pixel column `x`."""

    step_counts: np.ndarray  # cumulative over rows
    crossing_counts: np.ndarray  # the same, where texture continues across the boundary
    spans: list[tuple[int, int]]  # candidate pairs of left and right sides

    def is_side(self, x: int, y0: int, y1: int) -> bool:
        if x in (0, self.step_counts.shape[1]):
            return True
        steps = self.step_counts[y1, x] - self.step_counts[y0, x]
        crossings = self.crossing_counts[y1, x] - self.crossing_counts[y0, x]
        return bool(steps >= _MIN_EDGE_FRACTION * (y1 - y0) and crossings <= _MAX_CROSSING_FRACTION * (y1 - y0))


def has_camera_image(rgb: Rgb) -> bool:
    """Return False for a blank frame, a title card and the dark part of a fade."""
    if min(rgb.shape[:2]) < _MIN_SAMPLE_SIDE:
        return False
    gray = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    is_textured, is_graphics = _classify_pixels(gray)
    return bool(np.mean(is_textured & ~is_graphics & (gray >= _MIN_BRIGHTNESS)) >= _MIN_CAMERA_FRACTION)


def find_camera_rectangle(samples: Sequence[Rgb]) -> Rectangle:
    """Return the rectangle that the camera's image fills in most of `samples`, which have one size."""
    height, width = samples[0].shape[:2]
    grays = [cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY) for rgb in samples]
    mean_gray = np.mean(grays, axis=0, dtype=np.float32)
    weight = _compute_camera_weight(grays)
    columns = _find_edges(samples, mean_gray, weight)
    rows = _find_edges([cv2.transpose(rgb) for rgb in samples], mean_gray.T, weight.T)
    typical_weight = np.quantile(cv2.resize(weight, (16, 16), interpolation=cv2.INTER_AREA), 0.9)
    gain = cv2.integral(weight - np.float32(typical_weight / 2))
    candidates = [
        (x0, y0, x1, y1)
        for x0, x1 in columns.spans
        for y0, y1 in rows.spans
        if (x1 - x0) * (y1 - y0) >= _MIN_AREA_FRACTION * width * height
        and all(columns.is_side(x, y0, y1) for x in (x0, x1))
        and all(rows.is_side(y, x0, x1) for y in (y0, y1))
    ]
    x0, y0, x1, y1 = max(candidates, key=lambda candidate: _sum_rectangle(gain, candidate))
    x0, x1 = _mirror_bar(mean_gray[y0:y1], x0, x1, width)
    y0, y1 = _mirror_bar(mean_gray[:, x0:x1].T, y0, y1, height)
    return x0, y0, x1, y1


def _sum_rectangle(integral_image: np.ndarray, rectangle: Rectangle) -> float:
    x0, y0, x1, y1 = rectangle
    return float(integral_image[y1, x1] - integral_image[y0, x1] - integral_image[y1, x0] + integral_image[y0, x0])


def _classify_pixels(gray: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the masks of pixels that are textured, and of those beside text or lines."""
    local_range = cv2.morphologyEx(gray, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    return local_range > _FLAT_RANGE, cv2.dilate(local_range, np.ones((5, 5), np.uint8)) > _GRAPHICS_RANGE


def _compute_camera_weight(grays: Sequence[np.ndarray]) -> np.ndarray:
    """Return 0 to 1 for each pixel: half for texture, which a still eye has too, and half for change over time."""
    weight = np.zeros(grays[0].shape, np.float32)
    for index, gray in enumerate(grays):
        is_textured, is_graphics = _classify_pixels(gray)
        has_changed = cv2.absdiff(gray, grays[index - 1]) > _FLAT_RANGE
        weight += (is_textured.astype(np.uint8) + has_changed) * ~is_graphics
    return weight / np.float32(2 * len(grays))


def _find_edges(samples: Sequence[Rgb], mean_gray: np.ndarray, weight: np.ndarray) -> _Edges:
    height, width = weight.shape
    step = np.zeros((height, width), np.float32)
    for rgb in samples:
        red, green, blue = cv2.split(cv2.absdiff(rgb[:, 1:], rgb[:, :-1]))
        step[:, 1:] += np.maximum(np.maximum(red, green), blue)
    step /= len(samples)
    # Scaling and chroma subsampling spread an edge over neighboring boundaries.
    spread_step = step + np.maximum(np.roll(step, 1, 1), np.roll(step, -1, 1))
    background = np.minimum(np.roll(step, _EDGE_RADIUS, 1), np.roll(step, -_EDGE_RADIUS, 1))
    is_peak = step >= 0.7 * cv2.dilate(step, np.ones((1, 2 * _EDGE_RADIUS + 1), np.uint8))
    # Compression leaves weak, straight edges between blocks, so a weak edge counts only beside a uniform column,
    # and only if it changes brightness and not color alone.
    deviation = np.abs(mean_gray - np.median(mean_gray[::4], axis=0))
    is_uniform = np.mean(deviation <= 1, axis=0) >= _MIN_UNIFORM_FRACTION
    is_beside_bar = np.roll(is_uniform, _EDGE_RADIUS + 1) | np.roll(is_uniform, -_EDGE_RADIUS)
    changes_brightness = np.abs(np.roll(mean_gray, 2, 1) - np.roll(mean_gray, -1, 1)) > _FLAT_RANGE
    min_step = np.where(is_beside_bar & changes_brightness, _MIN_STEP_BESIDE_BAR, _MIN_STEP).astype(np.float32)
    is_step = is_peak & (spread_step >= min_step + 3 * background)
    is_camera = weight >= 0.4
    is_crossing = np.roll(is_camera, _EDGE_RADIUS + 1, 1) & np.roll(is_camera, -_EDGE_RADIUS, 1) & ~is_step

    # Length counts for more than contrast, since the edges of a panel's text are short and strong.
    edge_fraction = is_step.mean(0)
    strength = (
        (np.sqrt(step) * is_step).mean(0) * edge_fraction * (edge_fraction >= _MIN_EDGE_FRACTION * _MIN_SIDE_FRACTION)
    )
    strength[is_crossing.mean(0) > _MAX_CROSSING_FRACTION] = 0
    margin = max(2, round(_MIN_BORDER_FRACTION * width))
    strength[:margin] = strength[width - margin + 1 :] = 0
    positions = [0, width]
    while len(positions) < 2 + _MAX_EDGES_PER_AXIS and strength.max() > 0:
        x = int(strength.argmax())
        positions.append(x)
        strength[max(0, x - _RINGING_RADIUS) : x + _RINGING_RADIUS + 1] = 0
    spans = [(x0, x1) for x0, x1 in combinations(sorted(positions), 2) if x1 - x0 >= _MIN_SIDE_FRACTION * width]
    spans.sort(key=lambda span: span[0] - span[1])  # the widest wins a tie
    step_counts, crossing_counts = (
        np.pad(mask.cumsum(0, np.int32), ((1, 0), (0, 0))) for mask in (is_step, is_crossing)
    )
    return _Edges(step_counts, crossing_counts, spans)


def _mirror_bar(gray: np.ndarray, x0: int, x1: int, width: int) -> tuple[int, int]:
    """Add the second of two equal bars whose edge is too dark to see: removing one alone would move the center."""
    bar_width = x0 + width - x1
    if (x0 == 0) == (x1 == width) or 2 * bar_width > (1 - _MIN_SIDE_FRACTION) * width:
        return x0, x1
    left_bar = gray[:, :bar_width]
    mirrored_right_bar = gray[:, : -bar_width - 1 : -1]
    difference = np.abs(left_bar - mirrored_right_bar)
    return (bar_width, width - bar_width) if np.quantile(difference, 0.9) <= _FLAT_RANGE else (x0, x1)
