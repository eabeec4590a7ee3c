"""Blacks out everything outside the surgical field, and the text that is burnt in over it.

`FrameMasker` is for live video, `mask_video` for stored video and `mask_stills` for single frames of one video. Each
takes frames at any size with their records, returns new arrays, and leaves its input unchanged.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from CataractAILib.domain.frame import Frame, Rgb
from CataractAILib.masking.field import FieldTracker, SurgicalField, find_field, get_pixel_slices
from CataractAILib.masking.text import detect_text
from CataractAILib.records import Box, FrameRecord, compute_box_iou

_DETECTION_INTERVAL_S = 0.2
_MIN_TEXT_TIMEOUT_S = 1.0
_MAX_TEXT_TIMEOUT_S = 10.0
_SAME_TEXT_IOU = 0.5


@dataclass
class _TextTrack:
    box: Box
    first_time: float
    last_time: float

    def is_expired(self, time: float) -> bool:
        """Apply a timeout that grows with age: a lasting caption is missed at times, and a false one is brief."""
        return time - self.last_time > min(_MIN_TEXT_TIMEOUT_S + self.last_time - self.first_time, _MAX_TEXT_TIMEOUT_S)


class _TextTracker:
    def __init__(self) -> None:
        self._tracks: list[_TextTrack] = []

    def update(self, rgb: Rgb, record: FrameRecord) -> list[Box]:
        self._tracks = [track for track in self._tracks if not track.is_expired(record.time)]
        for box in _detect_text_boxes(rgb, record):
            match = next((track for track in self._tracks if compute_box_iou(track.box, box) > _SAME_TEXT_IOU), None)
            if match is None:
                self._tracks.append(_TextTrack(box, record.time, record.time))
            else:
                x0, y0, x1, y1 = match.box
                match.box = min(x0, box[0]), min(y0, box[1]), max(x1, box[2]), max(y1, box[3])
                match.last_time = record.time
        return [track.box for track in self._tracks]


class FrameMasker:
    """Masks the frames of one stream in order, with no look-ahead, by detecting text in every frame."""

    def __init__(self) -> None:
        self._field_tracker = FieldTracker()
        self._text_tracker = _TextTracker()

    def mask(self, rgb: Rgb, record: FrameRecord) -> Rgb:
        field = self._field_tracker.update(rgb, record)
        return apply_mask(rgb, record, field, [] if field is None else self._text_tracker.update(rgb, record))


def mask_video(frames: Iterable[tuple[Frame, FrameRecord]]) -> Iterator[tuple[Frame, FrameRecord]]:
    """Mask consecutive frames, detecting text five times a second.

    Each frame waits for the next detection, so that a caption is masked from its first frame on.
    """
    field_tracker = FieldTracker()
    text_tracker = _TextTracker()
    pending: list[tuple[Frame, FrameRecord]] = []
    previous_boxes: list[Box] = []
    detection_time = -math.inf

    def flush_pending() -> Iterator[tuple[Frame, FrameRecord]]:
        nonlocal previous_boxes
        boxes = text_tracker.update(pending[-1][0].rgb, pending[-1][1])
        for frame, record in pending:
            rgb = apply_mask(frame.rgb, record, field_tracker.update(frame.rgb, record), {*previous_boxes, *boxes})
            yield replace(frame, rgb=rgb, render=None), record  # `redraw` would return the unmasked original
        previous_boxes = boxes
        pending.clear()

    for frame, record in frames:
        pending.append((frame, record))
        if frame.time - detection_time >= _DETECTION_INTERVAL_S:
            detection_time = frame.time
            yield from flush_pending()
    if pending:
        yield from flush_pending()


def mask_stills(images: Sequence[tuple[Rgb, FrameRecord]]) -> list[Rgb]:
    """Mask separate frames of one video. Text found at one position in two of them is masked in all."""
    boxes_by_image = [_detect_text_boxes(rgb, record) for rgb, record in images]
    recurring_boxes = {
        box
        for index, boxes in enumerate(boxes_by_image)
        for box in boxes
        if any(compute_box_iou(box, other) > _SAME_TEXT_IOU for others in boxes_by_image[:index] for other in others)
    }
    return [
        apply_mask(rgb, record, find_field(record), {*boxes, *recurring_boxes})
        for (rgb, record), boxes in zip(images, boxes_by_image, strict=True)
    ]


def apply_mask(rgb: Rgb, record: FrameRecord, field: SurgicalField | None, text_boxes: Iterable[Box]) -> Rgb:
    """Return `rgb` black outside `field` and inside `text_boxes`, both in the pixels of `record`."""
    masked = np.zeros(rgb.shape, np.uint8)
    if field is None:
        return masked
    x_scale = rgb.shape[1] / record.width
    y_scale = rgb.shape[0] / record.height  # differs from x_scale for stereo views that are stored squeezed
    center = round(field.center[0] * x_scale), round(field.center[1] * y_scale)
    disc = np.zeros(rgb.shape[:2], np.uint8)
    cv2.ellipse(disc, center, (round(field.radius * x_scale), round(field.radius * y_scale)), 0, 0, 360, 1, cv2.FILLED)
    is_visible = np.zeros_like(disc)
    image_slices = get_pixel_slices(field.image_bounds, record, rgb)
    is_visible[image_slices] = disc[image_slices]
    for box in text_boxes:
        is_visible[get_pixel_slices(box, record, rgb)] = 0
    cv2.copyTo(rgb, is_visible, masked)
    return masked


def _detect_text_boxes(rgb: Rgb, record: FrameRecord) -> list[Box]:
    x_scale = record.width / rgb.shape[1]
    y_scale = record.height / rgb.shape[0]
    return [(x0 * x_scale, y0 * y_scale, x1 * x_scale, y1 * y_scale) for x0, y0, x1, y1 in detect_text(rgb)]
