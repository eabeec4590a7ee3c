"""Groups tool pixels into instruments, by the tip that each pixel votes for and, where tips meet, by direction."""

from dataclasses import dataclass

import numpy as np

_NEAR_TIP_DISTANCE = 14  # in pixels; within it, a pixel's direction from the tip is unreliable
_BIN_COUNT = 45
_MIN_BIN_PIXEL_COUNT = 3
_MIN_PIXEL_COUNT = 8
_SAME_TOOL_COSINE = np.cos(np.radians(24))
_JAWS_COSINE = np.cos(np.radians(45))
_MAX_LATERAL_DISTANCE = 9


@dataclass(frozen=True)
class ToolPixels:
    """The pixels that are classified as tool, with a row per pixel in each array."""

    points: np.ndarray
    votes: np.ndarray  # the tip position that each point predicts
    is_forceps: np.ndarray


@dataclass
class Shaft:
    """The pixels of one instrument."""

    tip: np.ndarray
    peak: float  # the tip heatmap's probability
    pixels: np.ndarray  # indices of its points
    direction: np.ndarray  # unit vector from the tip toward the handle


def find_shafts(tool_pixels: ToolPixels, tips: np.ndarray, peaks: np.ndarray) -> list[Shaft]:
    """Assign `tool_pixels` to `tips`, which are sorted by descending `peaks`."""
    points = tool_pixels.points
    votes = tool_pixels.votes
    tolerance = 8 + 0.4 * np.linalg.norm(votes - points, axis=1)
    vote_errors = np.linalg.norm(votes.T - tips[..., None], axis=1) / tolerance  # a row for each tip
    best_tips = (vote_errors - 0.1 * peaks[:, None]).argmin(axis=0)
    owners = np.where(vote_errors.min(axis=0) < 1, best_tips, -1)
    shafts: list[Shaft] = []
    for index, (tip, peak) in enumerate(zip(tips, peaks, strict=True)):
        for rank, pixels in enumerate(_split_by_direction(points, np.flatnonzero(owners == index), tip)):
            shaft_tip = tip if rank == 0 else _find_nearest_end(points[pixels], tip)
            offset = points[pixels].mean(axis=0) - shaft_tip
            direction = offset / max(np.hypot(*offset), 1e-6)
            shaft = Shaft(shaft_tip, peak if rank == 0 else peak / 4, pixels, direction)
            # A second peak on one tool (its other jaw, a glint) or a second prong is merged into the first shaft.
            same_shaft = next((other for other in shafts if _are_same_tool(other, shaft, tool_pixels)), None)
            if same_shaft is None:
                shafts.append(shaft)
            else:
                same_shaft.pixels = np.concatenate([same_shaft.pixels, pixels])
    return [shaft for shaft in shafts if len(shaft.pixels) >= _MIN_PIXEL_COUNT]


def _split_by_direction(points: np.ndarray, pixels: np.ndarray, tip: np.ndarray) -> list[np.ndarray]:
    """Split `pixels` into angular clusters around `tip`. The cluster that touches the tip comes first."""
    if not len(pixels):
        return []
    dx, dy = points.T.take(pixels, axis=1) - tip[:, None]
    distances = np.sqrt(dx * dx + dy * dy)
    is_far = distances > _NEAR_TIP_DISTANCE
    bins = (np.arctan2(dy, dx) * (_BIN_COUNT / (2 * np.pi)) + _BIN_COUNT).astype(int) % _BIN_COUNT
    is_used = np.bincount(bins[is_far], minlength=_BIN_COUNT) >= _MIN_BIN_PIXEL_COUNT
    starts = is_used & ~is_used[np.arange(_BIN_COUNT) - 1]
    if not starts.any():
        return [pixels]
    groups = np.where(is_used, np.cumsum(starts) % starts.sum(), -1)[bins]
    masks = [is_far & (groups == group_index) for group_index in range(starts.sum())]
    masks.sort(key=lambda mask: (distances[mask].min() > _NEAR_TIP_DISTANCE + 4, -np.count_nonzero(mask)))
    return [pixels[masks[0] | ~is_far], *(pixels[mask] for mask in masks[1:])]


def _find_nearest_end(points: np.ndarray, tip: np.ndarray) -> np.ndarray:
    distances = np.hypot(*(points - tip).T)
    return tip if distances.min() < _NEAR_TIP_DISTANCE + 4 else np.asarray(points[distances.argmin()])


def _are_same_tool(first: Shaft, second: Shaft, tool_pixels: ToolPixels) -> bool:
    if tool_pixels.is_forceps[np.concatenate([first.pixels, second.pixels])].mean() > 0.7:
        return bool(first.direction @ second.direction > _JAWS_COSINE)
    normal = np.array([-first.direction[1], first.direction[0]])
    offset = tool_pixels.points[second.pixels].mean(axis=0) - first.tip
    if abs(offset @ normal) < _MAX_LATERAL_DISTANCE:
        return bool(first.direction @ second.direction > 0 or len(second.pixels) < len(first.pixels) / 4)
    is_collinear = offset @ first.direction > _SAME_TOOL_COSINE * np.hypot(*offset)
    return bool(is_collinear and first.direction @ second.direction > _SAME_TOOL_COSINE)
