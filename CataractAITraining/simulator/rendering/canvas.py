"""An RGBA image with drawing operations in millimeters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from CataractAITraining.simulator.rendering.camera import transform_points
from CataractAITraining.simulator.rendering.patterns import Color

_SUBPIXEL_BITS = 4


@dataclass
class RgbaCanvas:
    pixels: np.ndarray  # uint8 RGBA with premultiplied alpha
    transform: np.ndarray  # (2, 3), from millimeters to pixels

    @classmethod
    def create_square(cls, half_width_mm: float, pixels_per_mm: float) -> "RgbaCanvas":
        """Create a transparent square canvas with the origin at its center."""
        side = 2 * round(half_width_mm * pixels_per_mm)
        transform = np.array([[pixels_per_mm, 0, side / 2], [0, pixels_per_mm, side / 2]])
        return cls(np.zeros((side, side, 4), np.uint8), transform)

    @property
    def shape(self) -> tuple[int, int]:
        return self.pixels.shape[0], self.pixels.shape[1]

    @property
    def pixels_per_mm(self) -> float:
        return float(np.linalg.norm(self.transform[:, :2], axis=0).max())

    def copy(self) -> "RgbaCanvas":
        return replace(self, pixels=self.pixels.copy())

    def compute_grid(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the pixel centers of an axis-aligned canvas in millimeters: x as a row and y as a column."""
        height, width = self.shape
        x = (np.arange(width) + 0.5 - self.transform[0, 2]) / self.transform[0, 0]
        y = (np.arange(height) + 0.5 - self.transform[1, 2]) / self.transform[1, 1]
        return x.astype(np.float32)[None], y.astype(np.float32)[:, None]

    def compute_coverage(self, outlines: Sequence[np.ndarray]) -> np.ndarray:
        """Rasterize `outlines`, in millimeters, to a uint8 mask of the canvas's shape."""
        return rasterize([transform_points(self.transform, outline) for outline in outlines], self.shape)

    def fill(self, color: Color | np.ndarray, opacity: float | np.ndarray = 1.0) -> None:
        """Blend `color` over the entire canvas, with a constant or per-pixel `opacity`."""
        alpha = cv2.convertScaleAbs(np.broadcast_to(np.float32(opacity), self.shape).clip(0, 1), alpha=255)
        _composite_over(self.pixels, _colorize_alpha(alpha, color))

    def apply_gain(self, gain: np.ndarray) -> None:
        """Multiply the color channels by the per-pixel `gain`, which saturates at 2."""
        level = cv2.convertScaleAbs(np.maximum(gain, 0), alpha=128)
        self.pixels[:] = cv2.multiply(self.pixels, cv2.merge([level] * 3 + [np.full_like(level, 128)]), scale=1 / 128)

    def apply_mask(self, mask: np.ndarray) -> None:
        """Multiply all channels by the uint8 `mask`, so that the canvas is transparent where it is 0."""
        self.pixels[:] = cv2.multiply(self.pixels, cv2.merge([mask] * 4), scale=1 / 255)

    def draw(
        self,
        shapes: Sequence[np.ndarray],
        color: Color | np.ndarray,
        opacity: float = 1.0,
        blur_mm: float = 0.0,
        line_mm: float | None = None,
    ) -> None:
        """Fill `shapes` as polygons or, if `line_mm` is given, stroke them as polylines."""
        if not len(shapes):
            return
        shapes = [transform_points(self.transform, figure) for figure in shapes]
        blur_px = blur_mm * self.pixels_per_mm
        line_width_px = (line_mm or 0) * self.pixels_per_mm
        region, corner = self._crop_to_points(np.vstack(shapes), margin=3 * blur_px + line_width_px + 2)
        if not region.size:
            return
        alpha = rasterize([figure - corner for figure in shapes], region.shape, line_width_px or None)
        line_coverage = min(1.0, line_width_px / 1.4) if line_width_px else 1.0  # OpenCV's minimum width
        _composite_over(
            region,
            _colorize_alpha(cv2.convertScaleAbs(blur_image(alpha, blur_px), alpha=opacity * line_coverage), color),
        )

    def composite(self, source: "RgbaCanvas") -> None:
        """Blend `source`, which has the same shape, over this canvas."""
        _composite_over(self.pixels, source.pixels)

    def composite_warped(self, source: "RgbaCanvas", transform: np.ndarray, *, tiled: bool = False) -> None:
        """Blend `source` over this canvas. `transform` maps its millimeters to this canvas's pixels."""
        mapping = transform @ np.linalg.inv(np.vstack([source.transform, (0, 0, 1)]))
        height, width = source.shape
        corners = transform_points(mapping, np.array([[0, 0], [width, 0], [0, height], [width, height]]))
        region, corner = (self.pixels, np.zeros(2)) if tiled else self._crop_to_points(corners, margin=1)
        if region.size:
            mapping[:, 2] += mapping[:, :2].sum(axis=1) / 2 - 0.5 - corner  # OpenCV counts from pixel centers
            border = cv2.BORDER_REFLECT if tiled else cv2.BORDER_CONSTANT
            _composite_over(region, cv2.warpAffine(source.pixels, mapping, region.shape[1::-1], borderMode=border))

    def _crop_to_points(self, points: np.ndarray, margin: float) -> tuple[np.ndarray, np.ndarray]:
        """Return a view of the pixels around `points`, and the position of its top left corner."""
        low = np.clip(points.min(axis=0) - margin, 0, self.shape[::-1]).astype(int)
        high = np.clip(points.max(axis=0) + margin + 1, 0, self.shape[::-1]).astype(int)
        return self.pixels[low[1] : high[1], low[0] : high[0]], low


def rasterize(polygons: Sequence[np.ndarray], shape: tuple[int, ...], line_width_px: float | None = None) -> np.ndarray:
    """Return the antialiased uint8 coverage of `polygons`, filled or, if `line_width_px` is given, stroked."""
    mask = np.zeros(shape[:2], np.uint8)
    fixed_point = [np.round((figure - 0.5) * 2**_SUBPIXEL_BITS).astype(np.int32) for figure in polygons]
    if line_width_px is not None:
        cv2.polylines(mask, fixed_point, False, 255, max(1, round(line_width_px - 0.5)), cv2.LINE_AA, _SUBPIXEL_BITS)
    else:
        for outline in fixed_point:  # separately, because overlaps would cancel in a single call
            cv2.fillPoly(mask, [outline], 255, cv2.LINE_AA, _SUBPIXEL_BITS)
    return mask


def blur_image(image: np.ndarray, sigma: float) -> np.ndarray:
    """Apply a Gaussian blur of `sigma` pixels, approximated by box filters when it is wide."""
    if sigma < 0.3:
        return image
    if sigma < 2.5:
        return np.asarray(cv2.GaussianBlur(image, (0, 0), sigma))
    box = (2 * round(sigma * 1.2) + 1,) * 2  # the cost of a box filter is independent of its width
    return np.asarray(cv2.blur(cv2.blur(image, box), box))


def _colorize_alpha(alpha: np.ndarray, color: Color | np.ndarray) -> np.ndarray:
    return np.asarray(cv2.merge([*(cv2.convertScaleAbs(alpha, alpha=float(level) / 255) for level in color), alpha]))


def _composite_over(background: np.ndarray, foreground: np.ndarray) -> None:
    transmittance = cv2.merge([cv2.bitwise_not(cv2.extractChannel(foreground, 3))] * 4)
    background[:] = cv2.add(cv2.multiply(background, transmittance, scale=1 / 255), foreground)
