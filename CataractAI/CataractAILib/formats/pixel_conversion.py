"""Converts pixels of any bit depth and channel count, as in OpenIGTLink and sequence files, to 8-bit RGB."""

import numpy as np


def convert_to_rgb(pixels: np.ndarray) -> np.ndarray:
    """Convert a (height, width, channels) array, gray or color, with or without alpha. 8-bit RGB is not copied."""
    color = pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., :1]
    if color.dtype.itemsize > 1:
        color = _convert_to_8_bits(color)
    color = color.view(np.uint8)
    return np.ascontiguousarray(color) if color.shape[2] == 3 else np.concatenate([color] * 3, axis=2)


def _convert_to_8_bits(pixels: np.ndarray) -> np.ndarray:
    """Scale by the smallest common white level that fits the values, since neither format states its bit depth."""
    with np.errstate(over="ignore", invalid="ignore"):
        values = np.nan_to_num(pixels.astype(np.float32), posinf=0).clip(min=0)
    max_value = float(values.max())
    white_levels = (1, 255, 1023, 4095, 65535) if pixels.dtype.kind == "f" else (255, 1023, 4095, 65535)
    white_level = next((white_level for white_level in white_levels if max_value <= white_level), max_value)
    return np.rint(values * (255 / white_level)).astype(np.uint8)
