"""Chooses the microscope among a file's video tracks, which may also show the room or a machine's screen.

Every reader of a file must choose the same track, with or without a perception model, so this uses none.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from CataractAILib.domain.frame import Rgb, compute_fit_size, resize_image

SAMPLE_SIDE = 384
_SCORED_SIDE = 96
_GRAPHICS_RANGE = 70  # levels within 3×3 pixels of a sample; tissue has less contrast
_RADII = (9, 12, 16, 21, 28)  # of the middle of a ring that spans pupil and limbus, at _SCORED_SIDE
_LATER_TRACK_MARGIN = 1.2  # of two views of the eye, the first is chosen


def choose_eye_track(tracks: Sequence[Sequence[Rgb]]) -> int:
    """Return the index of the track whose samples, `SAMPLE_SIDE` pixels long, look most like an eye."""
    scores = [max(map(compute_eye_score, samples), default=0.0) for samples in tracks]
    return next(index for index, score in enumerate(scores) if score * _LATER_TRACK_MARGIN >= max(scores))


def compute_eye_score(rgb: Rgb) -> float:
    """Return 0 to 1: the largest fraction of any wide ring that has edges concentric with it.

    Pupil, iris, limbus and sclera fill such a ring. A drawn gauge is concentric too, but has no texture.
    """
    size = compute_fit_size((rgb.shape[1], rgb.shape[0]), _SCORED_SIDE)
    image = cv2.GaussianBlur(resize_image(rgb, size).astype(np.float32), (0, 0), 0.8)
    gradient = cv2.Sobel(image, cv2.CV_32F, 1, 0) + 1j * cv2.Sobel(image, cv2.CV_32F, 0, 1)
    orientation = (gradient**2).sum(2)  # squaring doubles the angle, so an edge's polarity does not matter
    orientation /= np.abs(orientation) + 400
    local_range = cv2.morphologyEx(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    is_tissue = (local_range > 1) & (cv2.dilate(local_range, np.ones((5, 5), np.uint8)) < _GRAPHICS_RANGE)
    orientation *= cv2.resize(is_tissue.astype(np.float32), size, interpolation=cv2.INTER_AREA)
    real = orientation.real.astype(np.float32)
    imaginary = orientation.imag.astype(np.float32)
    score = 0.0
    for radius in _RADII:
        y, x = np.ogrid[-2 * radius : 2 * radius + 1, -2 * radius : 2 * radius + 1]
        ring = np.abs(np.hypot(x, y) - radius) <= radius / 2
        kernel = ring * np.exp(2j * np.arctan2(y, x)) / ring.sum()
        response = cv2.filter2D(real, -1, kernel.real, borderType=cv2.BORDER_CONSTANT)
        response += cv2.filter2D(imaginary, -1, kernel.imag, borderType=cv2.BORDER_CONSTANT)
        score = max(score, float(response.max()))
    return score
