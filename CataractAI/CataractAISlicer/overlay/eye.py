"""The graphics on the video itself. Only the thin target ring, the tips and their trails lie inside the pupil."""

import math

import numpy as np

from CataractAILib.core.constants import LATER_STEP, OTHER_TOOL, TITLES
from CataractAILib.records import Box, Eye, FrameRecord, Region, ToolDetection
from CataractAISlicer.overlay.drawing import GREEN, SKY, TRANSLUCENT_BLACK, WHITE, YELLOW, Drawing, to_segments
from CataractAISlicer.overlay.state import LABEL_BOXES_LAYER, OverlayLayout, OverlayState

OFF_CENTER_THRESHOLD_MM = 1.5
_ANGLES = np.linspace(0, 2 * np.pi, 73)
_UNIT_CIRCLE = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_AXIS_DIRECTIONS = np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])
_EDGE_FRACTIONS = np.linspace(0, 1, 24, endpoint=False)[:, None]


class EyeOverlay:
    """Draws the lens, guides and tools of a record. `frame_to_view` is the 2 × 3 affine matrix between pixels."""

    def __init__(self, drawing: Drawing, state: OverlayState, layout: OverlayLayout, frame_to_view: np.ndarray) -> None:
        self._drawing = drawing
        self._state = state
        self._unit = layout.unit
        self._frame_to_view = frame_to_view
        self._scale = float(np.hypot(*frame_to_view[:, 0]))

    def draw(self, record: FrameRecord) -> None:
        layers = self._state.layers
        lens = record.lens
        if lens is not None and "lens" in layers:
            outline = self._map_to_view(_compute_outline(lens))
            self._drawing.add_stroke(to_segments(outline), 2 * self._unit, SKY)
        if lens is not None and record.eye is not None:
            if "target" in layers and record.step != LATER_STEP:
                self._draw_target_ring(lens, record.eye)
            if "centring" in layers:
                self._draw_centering_guide(record, lens, record.eye)
        if "trails" in layers:
            for trail in self._state.trails:
                points = self._map_to_view(np.array(trail))
                self._drawing.add_stroke(to_segments(points), 1.5 * self._unit, YELLOW)
        if "tools" in layers:
            for tool in record.tools:
                self._draw_tool(tool, record)

    def _draw_target_ring(self, lens: Region, eye: Eye) -> None:
        radius = self._state.target_diameter_mm / 2 / eye.mm_per_pixel
        ring = self._map_to_view(lens.centre + radius * _UNIT_CIRCLE)
        dashes = to_segments(ring)[::2]
        self._drawing.add_stroke(dashes, 1.5 * self._unit, WHITE)

    def _draw_centering_guide(self, record: FrameRecord, lens: Region, eye: Eye) -> None:
        """Draw four ticks where the edge of a centered eye lies and, if it is off center, an arrow toward them."""
        image_center = np.array(record.image_center)
        half_size = image_center - record.image_bounds[:2]
        radius = (record.limbus or lens).radius * 1.08
        tick_extents = np.minimum([[radius], [radius * 1.12]], half_size * [[0.92], [1]])
        ticks = self._map_to_view(image_center + _AXIS_DIRECTIONS[:, None] * tick_extents)
        correction = image_center - eye.centre
        distance = np.hypot(*correction)
        is_off_center = distance * eye.mm_per_pixel > OFF_CENTER_THRESHOLD_MM
        self._drawing.add_stroke(self._exclude_lens(lens, ticks), 3 * self._unit, YELLOW if is_off_center else WHITE)
        if is_off_center:
            direction = correction / distance
            self._draw_arrow(self._map_to_view(lens.centre + direction * lens.radius * 1.15), direction)

    def _draw_arrow(self, tail: np.ndarray, direction: np.ndarray) -> None:
        head = tail + direction * 46 * self._unit
        normal = direction[::-1] * (1, -1)
        barbs = [[head, head + (side * normal - direction) * 13 * self._unit] for side in (1, -1)]
        self._drawing.add_stroke(np.array([[tail, head], *barbs]), 4 * self._unit, YELLOW)

    def _draw_tool(self, tool: ToolDetection, record: FrameRecord) -> None:
        corners = self._map_to_view(_get_box_polygon(tool.box))
        edge_vectors = np.diff(corners, axis=0)
        edge_points = corners[:-1, None] + _EDGE_FRACTIONS * edge_vectors[:, None]
        border = to_segments(np.vstack([edge_points.reshape(-1, 2), corners[:1]]))
        tip = self._map_to_view(np.array(tool.tip))
        is_label_box = LABEL_BOXES_LAYER in self._state.layers
        excluded_lens = None if is_label_box else record.lens
        self._drawing.add_stroke(self._exclude_lens(excluded_lens, border), 2 * self._unit, GREEN)
        if not is_label_box:
            self._drawing.add_stroke(to_segments(tip + 7 * self._unit * _UNIT_CIRCLE[::6]), 2 * self._unit, GREEN)

        is_name_reliable = self._state.names_checked or tool.name == OTHER_TOOL
        title = TITLES.get(tool.name, tool.name) + ("" if is_name_reliable else "?")
        tag_size = np.array([len(title) * 8.2 + 14, 26]) * self._unit
        if is_label_box:
            preferred_center = corners[0] + tag_size * (0.6, -0.6)
        else:
            distances_to_tip = np.hypot(*(corners - tip).T)
            preferred_center = corners[np.argmax(distances_to_tip)]
        top_left, bottom_right = self._map_to_view(np.array([[0, 0], [record.width, record.height]]))
        tag_center = np.maximum(preferred_center, top_left + tag_size / 2)
        tag_center = np.minimum(tag_center, bottom_right - tag_size / 2)
        if excluded_lens is None or not self._is_tag_over_lens(excluded_lens, tag_center, tag_size):
            self._draw_tag(title, tag_center, tag_size)

    def _draw_tag(self, title: str, center: np.ndarray, size: np.ndarray) -> None:
        x, y = center
        width, height = size
        self._drawing.add_box(x - width / 2, y - height / 2, width, height, TRANSLUCENT_BLACK)
        self._drawing.add_text(title, x, y, 15 * self._unit, WHITE, align="center")

    def _is_tag_over_lens(self, lens: Region, center: np.ndarray, size: np.ndarray) -> bool:
        offset = np.abs(center - self._map_to_view(np.array(lens.centre)))
        gap = np.maximum(offset - size / 2, 0)
        return bool(np.hypot(*gap) < lens.radius * self._scale)

    def _exclude_lens(self, lens: Region | None, segments: np.ndarray) -> np.ndarray:
        """Return the `segments` that have both endpoints outside `lens`."""
        if lens is None:
            return segments
        distances = np.linalg.norm(segments - self._map_to_view(np.array(lens.centre)), axis=-1)
        return segments[distances.min(axis=1) > lens.radius * self._scale]

    def _map_to_view(self, points: np.ndarray) -> np.ndarray:
        return points @ self._frame_to_view[:, :2].T + self._frame_to_view[:, 2]


def _get_box_polygon(box: Box) -> np.ndarray:
    x0, y0, x1, y1 = box
    return np.array([[x0, y0], [x1, y0], [x1, y1], [x0, y1], [x0, y0]])


def _compute_outline(region: Region) -> np.ndarray:
    """Return points on the region's ellipse or, if it has none, on the ellipse inscribed in its box."""
    x0, y0, x1, y1 = region.box
    ellipse = region.ellipse or (*region.centre, (x1 - x0) / 2, (y1 - y0) / 2, 0)
    *center, major_radius, minor_radius, angle_deg = ellipse
    cosine = math.cos(math.radians(angle_deg))
    sine = math.sin(math.radians(angle_deg))
    rotation = np.array([[cosine, sine], [-sine, cosine]])
    return center + (_UNIT_CIRCLE * (major_radius, minor_radius)) @ rotation
