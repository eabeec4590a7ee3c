"""Recognizes a stereo pair: two halves of a frame that show one scene, apart from a horizontal disparity."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from CataractAILib.domain.frame import Rgb, Size

_VIEW_SIDE = 64  # coarse enough that disparity which varies with depth stays within a pixel or two
_MAX_DISPARITY = 10
_MAX_VERTICAL_OFFSET = 3
_MIN_CORRELATION = 0.6
_SQUEEZED_GRADIENT_RATIO = 1.4  # between 1 for square pixels and 2 for a view at half width


@dataclass(frozen=True)
class StereoPair:
    """The layout of two views within one frame."""

    is_side_by_side: bool  # else top and bottom
    offset: int  # between the halves, in 64ths of a view; bars at one side of the pair add to it


def find_stereo_pair(samples: Sequence[Rgb]) -> StereoPair | None:
    """Return the layout of the stereo pair in `samples`, or None if their halves do not match."""
    grays = [cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY) for rgb in samples]
    side_by_side = _match_halves(grays, axis=1)
    top_and_bottom = _match_halves(grays, axis=0)
    correlation, offset = max(side_by_side, top_and_bottom)
    return StereoPair(side_by_side >= top_and_bottom, offset) if correlation >= _MIN_CORRELATION else None


def find_scale_factors(views: Sequence[Rgb], pair: StereoPair) -> Size:
    """Return the x and y factors that give `views` square pixels: 2 where the pair was squeezed."""
    height, width = views[0].shape[:2]
    x_gradient = 1e-6
    y_gradient = 1e-6
    for rgb in views:
        gray = cv2.GaussianBlur(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), (0, 0), 1)
        x_gradient += cv2.norm(gray[:, 1:], gray[:, :-1], cv2.NORM_L1)
        y_gradient += cv2.norm(gray[1:], gray[:-1], cv2.NORM_L1)
    if pair.is_side_by_side:
        return (2, 1) if width < 0.95 * height and x_gradient > _SQUEEZED_GRADIENT_RATIO**0.5 * y_gradient else (1, 1)
    return (1, 2) if width > 2.2 * height and y_gradient > _SQUEEZED_GRADIENT_RATIO * x_gradient else (1, 1)


def _match_halves(grays: Sequence[np.ndarray], axis: int) -> tuple[float, int]:
    """Return the median over `grays` of the halves' best correlation, and of the offset that gives it."""
    size = (2 * _VIEW_SIDE, _VIEW_SIDE) if axis else (_VIEW_SIDE, 2 * _VIEW_SIDE)
    correlations = []
    offsets = []
    for gray in grays:
        halves = np.split(cv2.resize(gray, size, interpolation=cv2.INTER_AREA), 2, axis)
        first, second = (_extract_detail(half) for half in halves)
        template = second[_MAX_VERTICAL_OFFSET:-_MAX_VERTICAL_OFFSET, _MAX_DISPARITY:-_MAX_DISPARITY]
        if min(first.std(), template.std()) < 0.5:
            correlations.append(0.0)
            offsets.append(0)
            continue
        _, correlation, _, (x, y) = cv2.minMaxLoc(cv2.matchTemplate(first, template, cv2.TM_CCOEFF_NORMED))
        correlations.append(correlation)
        offsets.append(abs(x - _MAX_DISPARITY) + abs(y - _MAX_VERTICAL_OFFSET))
    return float(np.median(correlations)), int(np.median(offsets))


def _extract_detail(gray: np.ndarray) -> np.ndarray:
    """Band-pass `gray`, and remove whole rows and columns: bars match themselves in any frame."""
    image = gray.astype(np.float32)
    detail = cv2.GaussianBlur(image, (0, 0), 1) - cv2.GaussianBlur(image, (0, 0), 3)
    detail -= detail.mean(0, keepdims=True)
    return np.asarray(detail - detail.mean(1, keepdims=True))
