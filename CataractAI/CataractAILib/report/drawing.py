"""Draws a record's tracks on its frame, in colors that color-blind viewers can distinguish."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from CataractAILib.domain.frame import Rgb
from CataractAILib.records import FrameRecord, Point, Region

type Color = tuple[int, int, int]
LENS_COLOR: Color = (86, 200, 255)
TOOL_COLOR: Color = (255, 225, 70)
_EDGE_COLOR: Color = (15, 20, 28)
_SUBPIXEL_BITS = 4


@dataclass(frozen=True)
class TrackCanvas:
    """An image that shows the frame from `origin` on, magnified by `scale`. Methods take frame coordinates."""

    rgb: Rgb
    scale: float
    origin: Point = (0.0, 0.0)

    def to_canvas_points(self, points: Sequence[Point] | np.ndarray) -> np.ndarray:
        return (np.asarray(points, float) - self.origin) * self.scale

    def draw_line(self, points: Sequence[Point] | np.ndarray, color: Color, *, closed: bool = False) -> None:
        """Draw a polyline with a dark border, so that it is visible on both the sclera and the pupil."""
        fixed_points = np.rint(self.to_canvas_points(points) * 2**_SUBPIXEL_BITS).astype(np.int32)
        width = max(2, round(len(self.rgb) / 400))
        for stroke_color, thickness in ((_EDGE_COLOR, width + 2), (color, width)):
            cv2.polylines(self.rgb, [fixed_points], closed, stroke_color, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)

    def draw_tracks(self, record: FrameRecord) -> None:
        """Outline the lens and the tool tips. Nothing is filled, so the pupil stays visible."""
        if record.lens is not None:
            self.draw_line(_sample_outline(record.lens), LENS_COLOR, closed=True)
        radius = max(8, len(self.rgb) / 70) / self.scale
        for tool in record.tools:
            self.draw_line(_sample_ellipse(*tool.tip, radius, radius, 0), TOOL_COLOR, closed=True)


def _sample_outline(region: Region) -> np.ndarray:
    x0, y0, x1, y1 = region.box
    return _sample_ellipse(*region.ellipse or (*region.centre, (x1 - x0) / 2, (y1 - y0) / 2, 0))


def _sample_ellipse(x: float, y: float, major_radius: float, minor_radius: float, degrees: float) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, 48, endpoint=False)
    points = complex(x, y) + (major_radius * np.cos(angles) + 1j * minor_radius * np.sin(angles)) * np.exp(
        1j * np.radians(degrees)
    )
    return np.column_stack([points.real, points.imag])
