"""Preprocesses a frame into the pixel-based forecaster's square input, in training and in inference."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Literal

import cv2
import numpy as np

from CataractAILib.records import FrameRecord

CropMode = Literal["eye", "central"]

EYE_CROP_MM = 14.5
_SMOOTHING_S = 2.0  # slow, so that a push on the eye still shows as movement within the crop
_LEVEL_COUNT = 256


@dataclass(frozen=True)
class View:
    """The preprocessing options. The fields are keys of a manifest, and the repr names training's cache files."""

    crop: CropMode = "eye"
    mask: bool = True  # the paper's ocular border: black outside the inscribed circle
    histogram: tuple[tuple[float, ...], ...] | None = None  # the reference cumulative histogram of each channel


class Cropper:
    """Crops a square that follows the eye; the central square if `crop` is "central" or no eye has been detected."""

    def __init__(self, crop: CropMode, size: int) -> None:
        self._follows_eye = crop == "eye"
        self._size = size
        self._square: np.ndarray | None = None  # center x, center y and side, in frame widths
        self._time = 0.0

    def update(self, record: FrameRecord) -> None:
        """Move the square toward the eye of `record`, with exponential smoothing."""
        if not self._follows_eye or record.eye is None:
            return
        measured = np.array([*record.eye.centre, EYE_CROP_MM / record.eye.mm_per_pixel]) / record.width
        decay = math.exp(-max(0.0, record.time - self._time) / _SMOOTHING_S)
        self._square = measured if self._square is None else decay * self._square + (1 - decay) * measured
        self._time = record.time

    def crop_frame(self, rgb: np.ndarray, aspect: float) -> np.ndarray:
        """Return the square of `rgb`, the full frame at any scale. `aspect` is its displayed height over width."""
        x, y, side = (0.5, aspect / 2, min(1.0, aspect)) if self._square is None else self._square
        x_scale = rgb.shape[1]
        y_scale = rgb.shape[0] / aspect
        width, height = (max(1, round(min(side, 2.0) * scale)) for scale in (x_scale, y_scale))
        shift = np.array([[1, 0, width / 2 - x * x_scale], [0, 1, height / 2 - y * y_scale]])
        return resize_square(cv2.warpAffine(rgb, shift, (width, height)), self._size)


def resize_square(square: np.ndarray, size: int) -> np.ndarray:
    interpolation = cv2.INTER_AREA if len(square) > size else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(square, (size, size), interpolation=interpolation))


def normalize_appearance(square: np.ndarray, view: View) -> np.ndarray:
    """Apply the histogram matching and the circular mask that `view` specifies."""
    if view.histogram is not None:
        actual = compute_cumulative_histogram([square])
        tables = [
            np.searchsorted(reference, fractions) for reference, fractions in zip(view.histogram, actual, strict=True)
        ]
        square = cv2.LUT(square, np.stack(tables, axis=-1).astype(np.uint8)[None])
    return cv2.bitwise_and(square, square, mask=_create_border_mask(len(square))) if view.mask else square


def compute_cumulative_histogram(squares: Iterable[np.ndarray]) -> np.ndarray:
    """Return the (3, 256) cumulative histogram, pooled over `squares` within the circular mask."""
    counts = np.zeros((3, _LEVEL_COUNT))
    for square in squares:
        mask = _create_border_mask(len(square))
        counts += [
            cv2.calcHist([square], [channel], mask, [_LEVEL_COUNT], [0, _LEVEL_COUNT]).ravel() for channel in range(3)
        ]
    return np.asarray(counts.cumsum(axis=1) / counts.sum(axis=1, keepdims=True))


@cache
def _create_border_mask(size: int) -> np.ndarray:
    offsets = np.arange(size) - (size - 1) / 2
    return np.asarray(np.hypot(offsets[:, None], offsets) <= size / 2, dtype=np.uint8)
