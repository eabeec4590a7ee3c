"""Stock photographs, used as negative examples and as textures that the renderer cannot produce."""

from functools import cache

import cv2
import numpy as np
import skimage.data
from numpy.random import Generator

from CataractAITraining.detection.heatmap.example import TRAINING_SIZE

# These are bundled with scikit-image. Its cat is excluded, because it has eyes.
_IMAGE_NAMES = ["astronaut", "brick", "camera", "coffee", "coins", "grass", "gravel", "immunohistochemistry", "page"]
_IMAGE_NAMES += ["retina", "rocket", "text", "colorwheel", "logo", "clock", "checkerboard"]


def sample_stock_image(rng: Generator) -> np.ndarray:
    image = _load_stock_image(_IMAGE_NAMES[rng.integers(len(_IMAGE_NAMES))])
    height, width = image.shape[:2]
    center = rng.uniform(0.3, 0.7, 2) * (width, height)
    transform = cv2.getRotationMatrix2D(
        center.tolist(), rng.uniform(0, 360), rng.uniform(200, 800) / max(width, height)
    )
    transform[:, 2] += np.divide(TRAINING_SIZE, 2) - center
    return np.asarray(cv2.warpAffine(image, transform, TRAINING_SIZE, borderMode=cv2.BORDER_REFLECT))


def add_texture(rng: Generator, rgb: np.ndarray, limbus: np.ndarray) -> np.ndarray:
    """Modulate `rgb` with a stock image's high frequencies, more strongly outside the `limbus` mask."""
    texture = sample_stock_image(rng)
    gain = cv2.addWeighted(texture, 0.5, cv2.blur(texture, (41, 41)), -0.5, 128)
    mottled = cv2.multiply(rgb, gain, scale=1 / 128)
    weight = np.float32(rng.random()) * (1 - cv2.blur(limbus, (15, 15)) * np.float32(0.6 / 255))
    return np.asarray(cv2.blendLinear(mottled, rgb, weight, 1 - weight))


@cache
def _load_stock_image(name: str) -> np.ndarray:
    pixels = getattr(skimage.data, name)()
    return np.asarray(cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if pixels.ndim == 2 else pixels[..., :3].copy())
