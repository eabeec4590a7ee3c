"""A display list of shapes and text, in the pixels of a view with the origin at the top left."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

type Color = tuple[int, int, int, int]
type Alignment = Literal["left", "center", "right"]

# Okabe and Ito's palette, which is distinguishable with color blindness. No information is conveyed by color alone.
SKY: Color = (86, 180, 233, 255)
YELLOW: Color = (240, 228, 66, 255)
VERMILION: Color = (213, 94, 0, 255)
GREEN: Color = (0, 190, 140, 255)
PINK: Color = (204, 121, 167, 255)
WHITE: Color = (255, 255, 255, 255)
GRAY: Color = (165, 174, 186, 255)
DARK_GRAY: Color = (52, 59, 70, 255)
BACKGROUND: Color = (20, 24, 30, 255)
TRANSLUCENT_BLACK: Color = (0, 0, 0, 200)
_HALO: Color = (0, 0, 0, 110)
_UNIT_SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
_MIN_TEXT_SIZE = 6


class Rectangle(NamedTuple):
    """An axis-aligned rectangle; `x` and `y` are its top left corner."""

    x: float
    y: float
    width: float
    height: float


class TextItem(NamedTuple):
    """One line of text. `y` is its vertical center, and `size` its height in pixels."""

    text: str
    x: int
    y: int
    size: int
    color: Color
    align: Alignment
    bold: bool


@dataclass
class Drawing:
    """The shapes and text of one overlay. Strokes are drawn first, then boxes, then text."""

    strokes: list[tuple[np.ndarray, float, Color]] = field(default_factory=list)
    boxes: list[tuple[Rectangle, Color]] = field(default_factory=list)
    texts: list[TextItem] = field(default_factory=list)

    def add_stroke(self, segments: np.ndarray, width: float, color: Color) -> None:
        """Add line segments, given as an array of shape (segment count, 2 endpoints, 2 coordinates)."""
        self.strokes.append((segments, width, color))

    def add_box(self, x: float, y: float, width: float, height: float, color: Color) -> None:
        self.boxes.append((Rectangle(x, y, width, height), color))

    def add_text(
        self,
        text: str,
        x: float,
        y: float,
        size: float,
        color: Color = WHITE,
        *,
        align: Alignment = "left",
        bold: bool = False,
    ) -> None:
        self.texts.append(TextItem(text, round(x), round(y), max(round(size), _MIN_TEXT_SIZE), color, align, bold))

    def build_quads(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the four corners and the color of every shape, in drawing order.

        Each stroke lies on a dark halo, which keeps it visible on any eye.
        """
        corners = [np.empty((0, 4, 2))]
        colors = [np.empty((0, 4))]
        if self.strokes:
            segment_groups, widths, stroke_colors = zip(*self.strokes, strict=True)
            segment_counts = [len(group) for group in segment_groups]
            segments = np.concatenate(segment_groups)
            half_widths = np.repeat(widths, segment_counts)[:, None] / 2
            corners.append(_expand_to_quads(segments, half_widths + 1))
            colors.append(np.tile(_HALO, (len(segments), 1)))
            corners.append(_expand_to_quads(segments, half_widths))
            colors.append(np.repeat(stroke_colors, segment_counts, axis=0))
        if self.boxes:
            rectangles, box_colors = map(np.array, zip(*self.boxes, strict=True))
            corners.append(rectangles[:, None, :2] + rectangles[:, None, 2:] * _UNIT_SQUARE)
            colors.append(box_colors)
        return np.concatenate(corners), np.concatenate(colors).astype(np.uint8)


def to_segments(points: np.ndarray) -> np.ndarray:
    """Convert the points of a polyline to its line segments."""
    return np.stack([points[:-1], points[1:]], axis=1)


def _expand_to_quads(segments: np.ndarray, half_widths: np.ndarray) -> np.ndarray:
    starts = segments[:, 0]
    ends = segments[:, 1]
    vectors = ends - starts
    lengths = np.maximum(np.hypot(*vectors.T), 1e-6)
    directions = vectors / lengths[:, None]
    offsets = directions[:, ::-1] * (1, -1) * half_widths
    return np.stack([starts + offsets, ends + offsets, ends - offsets, starts - offsets], axis=1)
