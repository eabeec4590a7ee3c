"""Detects lines of burnt-in text in one frame, without reading them.

A line of text is a horizontal band of many thin vertical strokes, which all end at its top and at its baseline.
Instruments and glints have too few strokes in a row of pixels; vessels, lashes and bubbles do not end on a line.
"""

from collections.abc import Iterator

import cv2
import numpy as np

from CataractAILib.domain.frame import Rgb, compute_fit_size, resize_image
from CataractAILib.records import Box

_MAX_SIDE = 1280
_MIN_SIDE = 120

# Lengths are in pixels of a pyramid level, each of which detects characters about 5 to 16 pixels high.
_STROKE_KERNEL = np.ones((1, 5), np.uint8)
_CONTRAST_THRESHOLDS = (12, 30, 70)
_WINDOW_WIDTH = 41
_WINDOW_HEIGHT = 5
_MIN_STROKE_DENSITY = 0.1  # strokes per pixel of a row
_MIN_LINE_HEIGHT = 4
_MAX_LINE_HEIGHT = 18
_LINE_ROW_FRACTION = 0.4  # of the densest row's stroke count, for a row to belong to the line
_BORDER_ROW_COUNT = 2
_MAX_BORDER_FRACTION = 0.25  # of the line's mean stroke count, in the rows above it and in those below it
_MIN_STROKE_COUNT = 6
_CERTAIN_STROKE_COUNT = 14

# In line heights.
_MAX_WORD_GAP = 2.0
_HORIZONTAL_PADDING = 2.0
_VERTICAL_PADDING = 0.55


def detect_text(rgb: Rgb) -> list[Box]:
    """Return padded boxes, in pixels of `rgb`, around horizontal lines of text. Boxes may overlap."""
    height, width = rgb.shape[:2]
    level = resize_image(rgb, compute_fit_size((width, height), _MAX_SIDE)) if max(width, height) > _MAX_SIDE else rgb
    boxes: list[Box] = []
    while max(level.shape[:2]) >= _MIN_SIDE and min(level.shape[:2]) > _MAX_LINE_HEIGHT:
        x_scale = width / level.shape[1]
        y_scale = height / level.shape[0]
        for plane in cv2.split(cv2.cvtColor(level, cv2.COLOR_RGB2YCrCb)):  # colored text may have no luma contrast
            for operation in (cv2.MORPH_TOPHAT, cv2.MORPH_BLACKHAT):  # bright strokes, then dark strokes
                lines = _detect_lines(cv2.morphologyEx(plane, operation, _STROKE_KERNEL))
                boxes += [(x0 * x_scale, y0 * y_scale, x1 * x_scale, y1 * y_scale) for x0, y0, x1, y1 in lines]
        level = cv2.resize(level, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return boxes


def _detect_lines(contrast: np.ndarray) -> Iterator[Box]:
    faint_strokes = _find_strokes(contrast, _CONTRAST_THRESHOLDS[0])
    for threshold in _CONTRAST_THRESHOLDS:
        strokes = faint_strokes if threshold == _CONTRAST_THRESHOLDS[0] else _find_strokes(contrast, threshold)
        density = cv2.blur(strokes, (_WINDOW_WIDTH, _WINDOW_HEIGHT), borderType=cv2.BORDER_CONSTANT)
        candidates = cv2.threshold(density, 255 * _MIN_STROKE_DENSITY, 255, cv2.THRESH_BINARY)[1]
        if not cv2.hasNonZero(candidates):
            return
        for contour in cv2.findContours(candidates, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
            x, y, width, height = cv2.boundingRect(contour)
            left = max(0, x - _WINDOW_WIDTH // 2)
            right = x + width + _WINDOW_WIDTH // 2
            for top, bottom in _find_line_rows(strokes[:, left:right], y, y + height):
                yield _extend_line(faint_strokes, left, top, right, bottom)


def _find_strokes(contrast: np.ndarray, threshold: int) -> np.ndarray:
    """Return an image that is 255 at the left edge of each stroke with a contrast above `threshold`."""
    is_stroke = cv2.threshold(contrast, threshold, 255, cv2.THRESH_BINARY)[1]
    return cv2.subtract(is_stroke[:, 1:], is_stroke[:, :-1])


def _find_line_rows(strokes: np.ndarray, top: int, bottom: int) -> Iterator[tuple[int, int]]:
    """Yield the first row and the row after the last of each line of text that overlaps rows `top` to `bottom`."""
    offset = max(0, top - _MAX_LINE_HEIGHT)
    counts = np.count_nonzero(strokes[offset : bottom + _MAX_LINE_HEIGHT], axis=1)
    is_line_row = counts >= _LINE_ROW_FRACTION * counts[top - offset : bottom - offset].max()
    for start, end in np.flatnonzero(np.diff(is_line_row, prepend=False, append=False)).reshape(-1, 2):
        if not _MIN_LINE_HEIGHT <= end - start <= _MAX_LINE_HEIGHT or end + offset <= top or start + offset >= bottom:
            continue
        stroke_count = counts[start:end].mean()
        borders = counts[max(0, start - _BORDER_ROW_COUNT) : start], counts[end : end + _BORDER_ROW_COUNT]
        border_count = max(rows.min() if len(rows) else 0 for rows in borders)
        # A short line is accepted on cleaner borders only, since a few strokes can end on a line by chance.
        tolerance = _MAX_BORDER_FRACTION * min(1.0, stroke_count / _CERTAIN_STROKE_COUNT)
        if stroke_count >= _MIN_STROKE_COUNT and border_count <= tolerance * stroke_count:
            yield int(start + offset), int(end + offset)


def _extend_line(faint_strokes: np.ndarray, left: int, top: int, right: int, bottom: int) -> Box:
    """Extend a line over its faint characters, such as white ones on the sclera, and pad it."""
    height = bottom - top
    inside = np.count_nonzero(faint_strokes[top:bottom], axis=0)
    above = np.count_nonzero(faint_strokes[max(0, top - height - 1) : max(0, top - 1)], axis=0)
    below = np.count_nonzero(faint_strokes[bottom + 1 : bottom + height + 1], axis=0)
    excess = np.convolve(inside - np.minimum(above, below), np.ones(height), "same") / height**2
    columns = np.union1d(np.flatnonzero(excess >= _MIN_STROKE_DENSITY), np.arange(left, right))
    runs = np.split(columns, np.flatnonzero(np.diff(columns) > _MAX_WORD_GAP * height) + 1)
    line = next(run for run in runs if run[-1] >= left)
    x_padding = _HORIZONTAL_PADDING * height
    y_padding = _VERTICAL_PADDING * height
    return float(line[0] - x_padding), top - y_padding, float(line[-1] + x_padding), bottom + y_padding
