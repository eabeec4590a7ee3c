"""Keeps a bounded number of frames while a video is analyzed, and selects and masks those that the report shows."""

import base64
import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import TypedDict

import cv2
import numpy as np

from CataractAILib.core.constants import LATER_STEP, LIMBUS_DIAMETER_MM, STEP_OF_TOOL, TITLES
from CataractAILib.domain.formatting import format_error_title
from CataractAILib.domain.frame import Frame, Rgb, compute_fit_size
from CataractAILib.domain.summary import IntervalEntry, TrialSummary
from CataractAILib.masking.field import SurgicalField
from CataractAILib.masking.masker import apply_mask, mask_stills
from CataractAILib.masking.text import detect_text
from CataractAILib.records import FrameRecord
from CataractAILib.report.drawing import TrackCanvas

MAX_KEY_FRAMES = 8
_ROW_LENGTH = 4
_SIDE = 360
_CROP_MM = 1.3 * LIMBUS_DIAMETER_MM
_WORKING_DISTANCE_MM = 4.0
_MAX_SOURCE_SIDE = 1280
_SAMPLE_INTERVAL_S = 1.5
_MAX_SAMPLE_COUNT = 32  # of each step
_SAMPLE_QUALITY = 92
_KEY_FRAME_QUALITY = 82


class KeyFrame(TypedDict):
    """A key frame as stored in figures.json."""

    time: float
    caption: str
    jpeg: str  # Base64


@dataclass(frozen=True, eq=False)
class _Sample:
    record: FrameRecord
    jpeg: bytes  # the whole frame, unmasked; never written to a file


@dataclass
class _SampleSeries:
    """Evenly spaced samples, whose interval doubles whenever there are too many."""

    samples: list[_Sample] = field(default_factory=list)
    interval_s: float = _SAMPLE_INTERVAL_S

    def add(self, frame: Frame, record: FrameRecord) -> None:
        if not self.samples or record.time - self.samples[-1].record.time >= self.interval_s:
            self.samples.append(_create_sample(frame, record))
        if len(self.samples) > _MAX_SAMPLE_COUNT:
            self.samples = self.samples[::2]
            self.interval_s *= 2


class KeyFrameSelector:
    """Samples the frames of one trial, which must be given in order, and selects its key frames."""

    def __init__(self) -> None:
        # By step and by its tool's distance in whole millimeters, so that even a brief incision is sampled.
        self._series: defaultdict[tuple[str | None, float], _SampleSeries] = defaultdict(_SampleSeries)
        self._error_samples: dict[str, _Sample] = {}  # the first of each kind

    def add(self, frame: Frame, record: FrameRecord) -> None:
        if record.eye is None or record.gap is not None:
            return
        for error in record.errors_now:
            if error not in self._error_samples:
                self._error_samples[error] = _create_sample(frame, record)
        distance_mm = _get_tool_distance_mm(record, record.step)
        self._series[record.step, max(float(np.ceil(distance_mm)), _WORKING_DISTANCE_MM)].add(frame, record)

    def select(self, summary: TrialSummary) -> list[KeyFrame]:
        """Return each step's tool at work and the first of each error; then, to fill a row, others spread in time."""
        samples = sorted((sample for series in self._series.values() for sample in series.samples), key=_get_time)
        is_calibrated = summary["forecasts_calibrated"]
        captions = {sample: format_error_title(error, is_calibrated) for error, sample in self._error_samples.items()}
        steps = sorted(summary["steps"], key=lambda step: step["end"] - step["start"], reverse=True)
        visible_steps = {sample: _find_visible_step(sample.record, steps) for sample in samples}
        for name in dict.fromkeys(step["name"] for step in steps if step["name"] != LATER_STEP):
            distances = {
                sample: _get_tool_distance_mm(sample.record, name)
                for sample in samples
                if visible_steps[sample] == name
            }
            if distances:
                working = [sample for sample, distance in distances.items() if distance < _WORKING_DISTANCE_MM]
                best = working[len(working) // 2] if working else min(distances, key=distances.__getitem__)
                captions[best] = TITLES[name]

        def rank_spare(sample: _Sample) -> tuple[bool, bool, float]:
            separation_s = min((abs(_get_time(sample) - _get_time(other)) for other in captions), default=math.inf)
            return separation_s >= _SAMPLE_INTERVAL_S, bool(visible_steps[sample] and sample.record.tools), separation_s

        spare = [sample for sample in samples if sample not in captions]
        while spare and (not captions or len(captions) % _ROW_LENGTH):
            spare.remove(best := max(spare, key=rank_spare))
            captions[best] = TITLES.get(visible_steps[best] or "", "")
        selected = sorted(captions, key=_get_time)
        images = mask_stills([(_decode_jpeg(sample.jpeg), sample.record) for sample in selected])
        return [
            {
                "time": _get_time(sample),
                "caption": captions[sample],
                "jpeg": _encode_key_frame(_crop_to_eye(rgb, sample.record)),
            }
            for sample, rgb in zip(selected, images, strict=True)
        ]


def mask_stored_key_frame(jpeg_base64: str) -> str:
    """Mask a key frame that was stored unmasked, as a square around the eye, without its video.

    Only the inscribed disc is kept, since a caption cut off by a corner has too few characters to be detected.
    """
    rgb = _decode_jpeg(base64.b64decode(jpeg_base64))
    height, width = rgb.shape[:2]
    record = FrameRecord(0, 0.0, width, height)
    disc = SurgicalField(record.image_center, width / 2, record.image_bounds)
    return _encode_key_frame(apply_mask(rgb, record, disc, detect_text(rgb)))


def _get_time(sample: _Sample) -> float:
    return sample.record.time


def _get_tool_distance_mm(record: FrameRecord, step: str | None) -> float:
    """Return the distance from the eye's center to the nearest tip of `step`'s tools; infinity if none is shown."""
    if record.eye is None or step is None:
        return math.inf
    distances = [
        math.hypot(*record.eye.to_mm(tool.tip))
        for tool in record.tools
        if STEP_OF_TOOL.get(tool.name) == step == STEP_OF_TOOL.get(tool.raw_name or tool.name)
    ]
    return min((distance for distance in distances if distance < _CROP_MM / 2), default=math.inf)


def _find_visible_step(record: FrameRecord, steps: list[IntervalEntry]) -> str | None:
    """Return the step that contains `record`, provided that the step's own tool is in view."""
    names = (step["name"] for step in steps if step["start"] <= record.time <= step["end"])
    return next((name for name in names if name == LATER_STEP or _get_tool_distance_mm(record, name) < math.inf), None)


def _create_sample(frame: Frame, record: FrameRecord) -> _Sample:
    size = (record.width, record.height)
    rgb = frame.render_at_size(compute_fit_size(size, _MAX_SOURCE_SIDE) if max(size) > _MAX_SOURCE_SIDE else size)
    return _Sample(record, _encode_jpeg(rgb, _SAMPLE_QUALITY))


def _crop_to_eye(rgb: Rgb, record: FrameRecord) -> Rgb:
    assert record.eye is not None
    crop_side = _CROP_MM / record.eye.mm_per_pixel
    left = record.eye.centre[0] - crop_side / 2
    top = record.eye.centre[1] - crop_side / 2
    scale = _SIDE / crop_side
    zoom = scale * record.width / rgb.shape[1]
    crop = cv2.warpAffine(rgb, np.array([[zoom, 0, -left * scale], [0, zoom, -top * scale]]), (_SIDE, _SIDE))
    TrackCanvas(crop, scale, (left, top)).draw_tracks(record)
    return crop


def _encode_key_frame(rgb: Rgb) -> str:
    return base64.b64encode(_encode_jpeg(rgb, _KEY_FRAME_QUALITY)).decode()


def _encode_jpeg(rgb: Rgb, quality: int) -> bytes:
    return cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def _decode_jpeg(jpeg: bytes) -> Rgb:
    rgb = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR_RGB) if jpeg else None
    if rgb is None:
        raise ValueError("a key frame is not a JPEG image")
    return rgb
