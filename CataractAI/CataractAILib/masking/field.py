"""Locates the surgical field: the eye, with a margin that shows the wounds and the instruments' approach."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from CataractAILib.core.constants import LIMBUS_DIAMETER_MM
from CataractAILib.domain.frame import Rgb
from CataractAILib.records import Box, FrameRecord, Point

FIELD_RADIUS_MM = LIMBUS_DIAMETER_MM / 2 + 3.5
MAX_DROPOUT_S = 10.0
_SMOOTHING_S = 0.3
_MAX_SMOOTHED_SHIFT = 0.15  # in field radii; a larger change is followed at once
_THUMBNAIL_SIDE = 12
_MAX_SCENE_DIFFERENCE = 0.8  # root mean square, in standard deviations of the last image with an eye


@dataclass(frozen=True)
class SurgicalField:
    """A disc clipped to `image_bounds`, in the pixels of its record."""

    center: Point
    radius: float
    image_bounds: Box

    @property
    def bounds(self) -> Box:
        x, y = self.center
        x0, y0, x1, y1 = self.image_bounds
        return max(x0, x - self.radius), max(y0, y - self.radius), min(x1, x + self.radius), min(y1, y + self.radius)


def find_field(record: FrameRecord) -> SurgicalField | None:
    """Return the field of one record, without smoothing; None if it has no eye."""
    if record.eye is None:
        return None
    return SurgicalField(record.eye.centre, FIELD_RADIUS_MM / record.eye.mm_per_pixel, record.image_bounds)


def get_pixel_slices(box: Box, record: FrameRecord, rgb: Rgb) -> tuple[slice, slice]:
    """Return the rows and columns of `rgb`, the frame of `record` at any size, that lie in `box`."""
    x_scale = rgb.shape[1] / record.width
    y_scale = rgb.shape[0] / record.height
    x0, y0, x1, y1 = (max(0, round(edge * scale)) for edge, scale in zip(box, (x_scale, y_scale) * 2, strict=True))
    return slice(y0, y1), slice(x0, x1)


class FieldTracker:
    """Smooths the field over consecutive frames, and keeps it through a tracking dropout while the scene is the same.

    A cut to a title card or a face therefore has no field from its first frame on.
    """

    def __init__(self) -> None:
        self._field: SurgicalField | None = None
        self._last_eye_time = -math.inf
        self._last_eye_thumbnail = np.zeros(1)

    def update(self, rgb: Rgb, record: FrameRecord) -> SurgicalField | None:
        elapsed_s = abs(record.time - self._last_eye_time)
        if (field := find_field(record)) is not None:
            self._field = field if self._field is None else _smooth_field(self._field, field, elapsed_s)
            self._last_eye_time = record.time
            self._last_eye_thumbnail = _create_thumbnail(rgb, record, self._field)
            return self._field
        if self._field is None or elapsed_s > MAX_DROPOUT_S:
            return None
        difference = _create_thumbnail(rgb, record, self._field) - self._last_eye_thumbnail
        is_same_scene = np.sqrt(np.mean(difference**2)) < _MAX_SCENE_DIFFERENCE * self._last_eye_thumbnail.std()
        return self._field if is_same_scene else None


def _smooth_field(previous: SurgicalField, current: SurgicalField, elapsed_s: float) -> SurgicalField:
    old = np.array([*previous.center, previous.radius])
    new = np.array([*current.center, current.radius])
    if np.linalg.norm(new - old) > _MAX_SMOOTHED_SHIFT * current.radius:
        return current
    x, y, radius = (new + (old - new) * math.exp(-elapsed_s / _SMOOTHING_S)).tolist()
    return replace(current, center=(x, y), radius=radius)


def _create_thumbnail(rgb: Rgb, record: FrameRecord, field: SurgicalField) -> np.ndarray:
    region = rgb[get_pixel_slices(field.bounds, record, rgb)]
    if not region.size:
        return np.zeros((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE, 3))
    stride = max(1, min(region.shape[:2]) // (4 * _THUMBNAIL_SIDE))
    size = (_THUMBNAIL_SIDE, _THUMBNAIL_SIDE)
    return cv2.resize(region[::stride, ::stride], size, interpolation=cv2.INTER_AREA).astype(float)
