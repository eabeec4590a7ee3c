"""Simulated recording artifacts: bars, text, motion blur, interlacing, low resolution and compression."""

import string
from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from CataractAITraining.detection.heatmap.example import DetectionExample

_CHARACTERS = list(string.ascii_letters + string.digits * 3 + "    :/-")


def add_recording_artifacts(rng: Generator, example: DetectionExample) -> DetectionExample:
    """Apply a random subset of the artifacts. `example` may be modified in place."""
    height, width = example.lens.shape
    if rng.random() < 0.15:  # pixels that are not square
        axis_scales = rng.permutation([1, rng.uniform(1, 1.35)])
        transform = np.column_stack([np.diag(axis_scales), (1 - axis_scales) * (width, height) / 2])
        example = example.warp_affine(transform, (width, height))
    if rng.random() < 0.25:
        example.erase_region(_sample_border_mask(rng, width, height), int(rng.choice([0, 0, 16, 30])))
    rgb = example.rgb
    if rng.random() < 0.15:
        burn_in_text(rng, rgb, max_font_scale=0.5)
    if rng.random() < 0.12:
        blur_kernel = np.zeros((7, 7), np.float32)
        blur_offset = rng.integers(-3, 4, 2)
        cv2.line(blur_kernel, (3 - blur_offset).tolist(), (3 + blur_offset).tolist(), 1.0)
        rgb = cv2.filter2D(rgb, -1, blur_kernel / blur_kernel.sum())
    if rng.random() < 0.06:
        rgb[::2] = np.roll(rgb[::2], rng.integers(1, 4), axis=1)
    if rng.random() < 0.55:
        scale = min(1.0, rng.uniform(0.5, 1.4))
        small = cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        jpeg = cv2.imencode(".jpg", small, (cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(30, 95))))[1]
        rgb = cv2.resize(cv2.imdecode(jpeg, cv2.IMREAD_COLOR), (width, height), interpolation=cv2.INTER_CUBIC)
    return replace(example, rgb=rgb)


def burn_in_text(rng: Generator, rgb: np.ndarray, max_font_scale: float) -> None:
    """Draw random text on `rgb` in place."""
    for _ in range(rng.integers(1, 5)):
        text = "".join(rng.choice(_CHARACTERS, rng.integers(3, 18)))
        corner = (rng.beta(0.5, 0.6, 2) * rgb.shape[1::-1]).astype(int).tolist()
        color = (255, 255, 255) if rng.random() < 0.6 else rng.integers(0, 256, 3).tolist()
        cv2.putText(
            rgb, text, corner, cv2.FONT_HERSHEY_SIMPLEX, rng.uniform(0.25, max_font_scale), color, 1, cv2.LINE_AA
        )


def _sample_border_mask(rng: Generator, width: int, height: int) -> np.ndarray:
    """Sample a mask of letterbox bars, pillarbox bars, or the area outside an eyepiece's circular field."""
    x = np.abs(np.arange(width) - width / 2)[None]
    y = np.abs(np.arange(height) - height / 2)[:, None]
    choice = rng.random()
    if choice < 0.15:
        return np.asarray(np.hypot(x, y) > height * rng.uniform(0.48, 0.75))
    bars = y > height * rng.uniform(0.33, 0.48) if choice < 0.6 else x > width * rng.uniform(0.3, 0.48)
    return np.broadcast_to(bars, (height, width))
