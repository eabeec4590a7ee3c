"""Locates the microscope's image within a frame that also holds bars, a panel or a second view."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from CataractAILib.domain.frame import Frame, Rgb, Size, compute_fit_size, crop_rgb, resize_image
from CataractAILib.errors import InputError
from CataractAILib.formats.video.reader import VideoReader
from CataractAILib.perception.frame_layout import Rectangle, find_camera_rectangle, has_camera_image
from CataractAILib.perception.stereo import find_scale_factors, find_stereo_pair
from CataractAILib.records import Box, Crop, compute_box_iou

_MIN_CROP_SIDE = 16
_SAMPLE_SIDE = 768
_SAMPLE_COUNT = 7
_MIN_SAMPLE_COUNT = 4
_SAMPLE_PERIOD_S = 0.2
_MAX_SCAN_S = 10.0
_LIVE_SAMPLE_SIDE = 384
_LIVE_SAMPLE_COUNT = 4
_LIVE_CHECK_PERIOD_S = 5.0
_THUMBNAIL_SIDE = 16
_SCENE_CHANGE_LEVELS = 20
_SAME_IMAGE_IOU = 0.93


@dataclass(frozen=True)
class MicroscopeImage:
    """The region of a frame that the microscope's camera fills."""

    box: Box  # in pixels of the displayed frame
    note: str  # for the user
    frame_size: Size | None = None  # replaces the displayed size where the views of a stereo pair are squeezed


def find_microscope_image(
    video: VideoReader, start: float | None = None, end: float | None = None
) -> MicroscopeImage | None:
    """Locate the image from frames sampled between `start` and `end`; None if it fills the frame."""
    size = _get_sample_size(video.size, _SAMPLE_SIDE)
    samples = [rgb for rgb in video.sample_frames(_SAMPLE_COUNT, size, start, end) if has_camera_image(rgb)]
    if len(samples) < _MIN_SAMPLE_COUNT:  # a short span has few key frames, and its first may be a title card
        first_time = start or 0.0
        next_time = first_time + max(0, min(end or math.inf, video.duration or first_time) - first_time) / 3
        for frame in video.read_frames(size, next_time, min(end or math.inf, next_time + _MAX_SCAN_S)):
            if frame.time >= next_time:
                next_time = frame.time + _SAMPLE_PERIOD_S
                samples += [frame.rgb] if has_camera_image(frame.rgb) else []
            if len(samples) >= _MIN_SAMPLE_COUNT:
                break
    return _locate_image(samples, video.size) if samples else None


def find_image_in_still(rgb: Rgb) -> MicroscopeImage | None:
    """Locate the image in a single frame; None if it fills the frame."""
    size = rgb.shape[1], rgb.shape[0]
    sample = resize_image(rgb, _get_sample_size(size, _SAMPLE_SIDE))
    return _locate_image([sample], size) if has_camera_image(sample) else None


class LiveImageFinder:
    """Locates the image from earlier frames only, and keeps that result until the frame's layout changes.

    One frame is checked every `_LIVE_CHECK_PERIOD_S`, and at a change of scene. If it contradicts the result, the next
    few are sampled, and a new result needs all of them to contradict the old one.
    """

    def __init__(self) -> None:
        self._image: MicroscopeImage | None = None
        self._size: Size | None = None
        self._samples: list[Rgb] = []
        self._next_time = -math.inf
        self._thumbnail = np.zeros((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE, 3), np.uint8)

    def update(self, frame: Frame) -> MicroscopeImage | None:
        """Return the image for `frame`, which has its displayed size; None while it fills the frame."""
        if frame.size != self._size:
            self._size = frame.size
            self._image = None
            self._samples = []
            self._next_time = -math.inf
        thumbnail = cv2.resize(frame.rgb, (_THUMBNAIL_SIDE, _THUMBNAIL_SIDE), interpolation=cv2.INTER_NEAREST)
        if not self._samples and cv2.absdiff(thumbnail, self._thumbnail).mean() > _SCENE_CHANGE_LEVELS:
            self._next_time = min(self._next_time, frame.time + _SAMPLE_PERIOD_S)
        if frame.time >= self._next_time:
            self._thumbnail = thumbnail
            self._check_frame(frame)
        return self._image

    def _check_frame(self, frame: Frame) -> None:
        size = _get_sample_size(frame.size, _LIVE_SAMPLE_SIDE)
        stride = max(1, frame.size[0] // (2 * size[0]))  # averaging every pixel of a 4K frame would delay it
        sample = resize_image(frame.rgb[::stride, ::stride], size)
        self._next_time = frame.time + _SAMPLE_PERIOD_S
        if not has_camera_image(sample):
            self._samples = []
            return
        if self._is_contradicted_by([sample], frame.size):
            self._samples.append(sample.copy())  # a source may reuse its buffer
            if len(self._samples) < _LIVE_SAMPLE_COUNT:
                return
            if self._is_contradicted_by(self._samples, frame.size):
                self._image = _locate_image(self._samples, frame.size)
        self._samples = []
        self._next_time = frame.time + _LIVE_CHECK_PERIOD_S

    def _is_contradicted_by(self, samples: Sequence[Rgb], size: Size) -> bool:
        image = _locate_image(samples, size)
        if self._image is None:
            return image is not None
        box = _get_unit_box(self._image, size)
        new_box = _get_unit_box(image, size)
        if compute_box_iou(box, new_box) >= _SAME_IMAGE_IOU:
            return False
        if compute_box_iou(box, new_box) < _SAME_IMAGE_IOU * _get_area(box) / _get_area(new_box):
            return True
        # The new box contains the old one. An edge also vanishes when the light dims, so require an image beyond it.
        outside = samples[-1].copy()
        crop_rgb(outside, box, (1, 1))[:] = 0
        return has_camera_image(outside)


def resolve_crop(crop: Crop, size: Size, source: object) -> MicroscopeImage:
    """Validate the user's `crop` against the frame `size` of `source`."""
    x, y, width, height = crop
    if min(width, height) < _MIN_CROP_SIDE:
        raise InputError(
            f"{source}: the crop {x},{y},{width},{height} is too small; "
            f"its width and height must be at least {_MIN_CROP_SIDE} pixels"
        )
    if min(x, y) < 0 or x + width > size[0] or y + height > size[1]:
        raise InputError(
            f"{source}: the crop {x},{y},{width},{height} (x, y, width, height) is outside the "
            f"{size[0]}×{size[1]} frame; correct it, or clear it to detect the microscope's image"
        )
    note = f"Measured within the crop that was set: {width}×{height} pixels at {x},{y}."
    return MicroscopeImage((x, y, x + width, y + height), note)


def _locate_image(samples: Sequence[Rgb], size: Size) -> MicroscopeImage | None:
    """Locate the image in `samples`, which are scaled copies of frames of `size`."""
    height, width = samples[0].shape[:2]
    full_frame = (0, 0, width, height)
    rectangle = find_camera_rectangle(samples)
    # Bars may surround the pair or each of its views; the correct interpretation aligns the halves best.
    pairs = [
        (pair, region)
        for region in dict.fromkeys((rectangle, full_frame))
        if (pair := find_stereo_pair(_crop_samples(samples, region)))
    ]
    if not pairs:
        if rectangle == full_frame:
            return None
        x0, y0, x1, y1 = box = _scale_rectangle(rectangle, size[0] / width, size[1] / height)
        note = f"Measured within the microscope's image, {x1 - x0}×{y1 - y0} pixels at {x0},{y0} of the frame."
        return MicroscopeImage(box, note)

    pair, (x0, y0, x1, y1) = min(pairs, key=lambda candidate: candidate[0].offset)
    half = (x0, y0, (x0 + x1) // 2, y1) if pair.is_side_by_side else (x0, y0, x1, (y0 + y1) // 2)
    left, top, right, bottom = find_camera_rectangle(_crop_samples(samples, half))
    view = (x0 + left, y0 + top, x0 + right, y0 + bottom)
    x_scale, y_scale = find_scale_factors(_crop_samples(samples, view), pair)
    box = _scale_rectangle(view, x_scale * size[0] / width, y_scale * size[1] / height)
    note = f"The frame holds a stereo pair; its {'left' if pair.is_side_by_side else 'top'} view was analyzed"
    if x_scale == y_scale:
        return MicroscopeImage(box, f"{note}.")
    return MicroscopeImage(box, f"{note}, stretched to its true shape.", (x_scale * size[0], y_scale * size[1]))


def _get_sample_size(size: Size, max_side: int) -> Size:
    return compute_fit_size(size, max_side) if max(size) > max_side else size


def _crop_samples(samples: Sequence[Rgb], rectangle: Rectangle) -> list[Rgb]:
    x0, y0, x1, y1 = rectangle
    return [rgb[y0:y1, x0:x1] for rgb in samples]


def _scale_rectangle(rectangle: Rectangle, x_scale: float, y_scale: float) -> Rectangle:
    x0, y0, x1, y1 = rectangle
    return round(x0 * x_scale), round(y0 * y_scale), round(x1 * x_scale), round(y1 * y_scale)


def _get_unit_box(image: MicroscopeImage | None, size: Size) -> Box:
    """Return the image's box as fractions of the frame's width and height."""
    if image is None:
        return 0, 0, 1, 1
    width, height = image.frame_size or size
    x0, y0, x1, y1 = image.box
    return x0 / width, y0 / height, x1 / width, y1 / height


def _get_area(box: Box) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])
