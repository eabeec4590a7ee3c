"""Decodes tools from the heatmap network's output: each peak is a tip, and owns the tool pixels that vote for it."""

import cv2
import numpy as np

from CataractAILib.core.constants import TOOL_NAMES
from CataractAILib.perception import output_channels as channels
from CataractAILib.perception.output_channels import sigmoid
from CataractAILib.perception.shafts import Shaft, ToolPixels, find_shafts
from CataractAILib.perception.tool_classification import classify_tools, compute_class_probabilities
from CataractAILib.records import ToolDetection

_MIN_TIP_LOGIT = -2.6
_MIN_TOOL_LOGIT = -0.6
_MAX_TIP_COUNT = 6
_CONFIDENT_PIXEL_COUNT = 25
_MIN_CONFIDENCE = 0.55
_IS_FORCEPS = np.isin(TOOL_NAMES, ("forceps", "capsulorhexis_forceps"))
_NEIGHBOR_OFFSETS = np.indices((3, 3)).reshape(2, 9) - 1  # rows and columns
_NEAR_TIP_DISTANCE = 40


def find_tools(output: np.ndarray, size: tuple[int, int]) -> tuple[ToolDetection, ...]:
    """Return the tools by descending confidence, in pixels of a frame of `size`."""
    _, rows, columns = output.shape
    logits = channels.assemble_tool_logits(output)
    y, x = np.divmod(np.flatnonzero(logits > _MIN_TOOL_LOGIT), logits.shape[1])
    if not len(x) or output[channels.TIP].max() <= _MIN_TIP_LOGIT:
        return ()
    tips, peaks = _find_tips(output)
    points = (np.array([x, y]).T + 0.5) * (channels.STRIDE / 2)
    cells = y // 2 * columns + x // 2
    coverage = sigmoid(logits[y, x])
    name_logits = _gather_cells(output[channels.NAME], cells)
    pixels = ToolPixels(points, _decode_votes(output, cells), _IS_FORCEPS[name_logits.argmax(axis=0)])
    candidates = [
        (_compute_confidence(shaft, coverage[shaft.pixels]), shaft) for shaft in find_shafts(pixels, tips, peaks)
    ]
    accepted = [(confidence, shaft) for confidence, shaft in candidates if confidence >= _MIN_CONFIDENCE]
    names = classify_tools(
        [compute_class_probabilities(name_logits.take(shaft.pixels, axis=1)) for _, shaft in accepted]
    )
    scale = np.divide(size, (columns * channels.STRIDE, rows * channels.STRIDE))
    tools = [
        _measure_tool(name, confidence * probability**0.5, shaft.tip, points[shaft.pixels], scale, size)
        for (name, probability), (confidence, shaft) in zip(names, accepted, strict=True)
    ]
    return tuple(sorted(tools, key=lambda tool: -tool.confidence))


def _compute_confidence(shaft: Shaft, coverage: np.ndarray) -> float:
    """Combine the tip's peak with the shaft's coverage, so that a clear shaft makes up for a tip that is in glare."""
    upper_quartile = np.sort(coverage)[len(coverage) * 3 // 4]
    size_factor = np.tanh(coverage.sum() / _CONFIDENT_PIXEL_COUNT)
    return float(shaft.peak**0.2 * upper_quartile * size_factor)


def _gather_cells(maps: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Return (channels, cells) values by flat index, which is several times faster than by row and column."""
    return maps.reshape(len(maps), -1).take(cells, axis=1)


def _decode_votes(output: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Return the tip position, in input pixels, that each of `cells` predicts."""
    row, column = np.divmod(cells, output.shape[2])
    dx, dy = channels.decode_offset(*_gather_cells(output[channels.TO_TIP], cells))
    return np.array([(column + 0.5) * channels.STRIDE + dx, (row + 0.5) * channels.STRIDE + dy]).T


def _find_tips(output: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions and probabilities of the tip heatmap's highest peaks, in descending order."""
    heatmap = output[channels.TIP]
    peaks = np.flatnonzero((heatmap > _MIN_TIP_LOGIT) & (heatmap == cv2.dilate(heatmap, None)))
    peaks = peaks[np.argsort(-heatmap.take(peaks))[:_MAX_TIP_COUNT]]
    row, column = np.divmod(peaks[:, None], heatmap.shape[1])
    # Averaging the nine cells around a peak keeps the tip from jumping as the peak changes cell.
    cells = np.ravel_multi_index(
        (row + _NEIGHBOR_OFFSETS[0], column + _NEIGHBOR_OFFSETS[1]), heatmap.shape, mode="clip"
    )
    weights = sigmoid(heatmap.take(cells))[..., None]
    votes = _decode_votes(output, cells.ravel()).reshape(-1, 9, 2)
    return (votes * weights).sum(axis=1) / weights.sum(axis=1), sigmoid(heatmap.take(peaks))


def _measure_tool(
    name: str, confidence: float, tip: np.ndarray, points: np.ndarray, scale: np.ndarray, size: tuple[int, int]
) -> ToolDetection:
    half_pixel = channels.STRIDE / 4
    points = np.asfortranarray(points)  # column-wise reductions are much faster in this order
    low = np.minimum(points.min(axis=0) - half_pixel, tip) * scale
    high = np.maximum(points.max(axis=0) + half_pixel, tip) * scale
    x0, y0, x1, y1, x, y = np.clip([low, high, tip * scale], 0, size).round(1).ravel().tolist()
    distances = np.linalg.norm(points - tip, axis=1)
    is_near = distances <= distances.min() + _NEAR_TIP_DISTANCE
    forward = (tip - points[is_near].mean(axis=0)) * scale
    area = is_near.sum() * (2 * half_pixel) ** 2
    length = max(np.ptp(distances[is_near]), 2 * half_pixel)
    width = area / length * scale.mean()
    heading_deg = round(float(np.degrees(np.arctan2(forward[1], forward[0]))), 1)
    return ToolDetection(
        name,
        (x0, y0, x1, y1),
        (x, y),
        round(confidence, 3),
        raw_name=name,
        heading_deg=heading_deg,
        width=round(float(width), 1),
    )
