"""Measures the red reflex and the focus on an image at the working size."""

import cv2
import numpy as np

_FOCUS_PATCH_SIDE = 96


def measure_red_reflex(rgb: np.ndarray, lens_cells: np.ndarray) -> float:
    """Return the excess of red over blue in the mask `lens_cells`: 0 for a gray or dark pupil, 1 for a full reflex."""
    cells = cv2.resize(rgb, lens_cells.shape[::-1], interpolation=cv2.INTER_NEAREST)
    red, _, blue, _ = cv2.mean(cells, lens_cells.view(np.uint8))
    return round(min(max(float(red - blue) / 180, 0.0), 1.0), 3)


def measure_focus(rgb: np.ndarray, box: tuple[int, int, int, int]) -> float:
    """Return the fraction of edge energy in `box` that a slight blur removes: near 0 for a blurred image.

    The box is resized to a fixed size first, so that the result is independent of zoom and resolution.
    """
    x0, y0, x1, y1 = box
    gray = cv2.cvtColor(rgb[y0 : y1 + 1, x0 : x1 + 1], cv2.COLOR_RGB2GRAY)
    patch = cv2.resize(gray, (_FOCUS_PATCH_SIDE, _FOCUS_PATCH_SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
    sharp_energy, blurred_energy = (
        cv2.norm(cv2.Sobel(image, -1, 1, 0), cv2.NORM_L2SQR) + cv2.norm(cv2.Sobel(image, -1, 0, 1), cv2.NORM_L2SQR)
        for image in (patch, cv2.GaussianBlur(patch, (0, 0), 1.5))
    )
    return round(float(1 - blurred_energy / sharp_energy), 3) if sharp_energy > 0 else 0.0
