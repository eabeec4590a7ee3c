"""The per-frame record. Every stage after perception reads records and not pixels.

Coordinates are pixels of the frame as displayed, with the origin at the top left and y pointing down.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, is_dataclass
from pathlib import Path
from typing import Any, Literal

from CataractAILib.errors import InputError

type Point = tuple[float, float]
type Box = tuple[float, float, float, float]  # x0, y0, x1, y1
type Ellipse = tuple[float, float, float, float, float]  # center x and y, semi-major, semi-minor, degrees from +x
type Crop = tuple[int, int, int, int]  # x, y, width, height
type GapKind = Literal["lost", "frozen", "blank", "cut"]
type Risk = dict[str, dict[str, float]]  # horizon ("1".."5") -> risk class -> probability


@dataclass(frozen=True)
class Region:
    """The lens or the limbus. `box` is clipped to the frame; `ellipse` is not."""

    box: Box
    confidence: float
    ellipse: Ellipse | None = None  # absent from detectors that give only boxes

    @property
    def centre(self) -> Point:
        return compute_box_center(self.box) if self.ellipse is None else (self.ellipse[0], self.ellipse[1])

    @property
    def radius(self) -> float:
        """The semi-major axis, which tilt does not shorten."""
        x0, y0, x1, y1 = self.box
        return max(x1 - x0, y1 - y0) / 2 if self.ellipse is None else self.ellipse[2]


@dataclass(frozen=True)
class ToolDetection:
    """One instrument detected in a frame."""

    name: str  # smoothed over time
    box: Box
    tip: Point
    confidence: float
    raw_name: str | None = None  # the unsmoothed class, which the metrics of Hisey et al. use
    track: int | None = None  # the track id, constant while the instrument stays in view
    heading_deg: float | None = None  # from the handle toward the tip: 0 is right, 90 is down
    width: float | None = None  # of the shaft near the tip, in pixels


@dataclass(frozen=True)
class Eye:
    """The position, scale and state of the eye in a frame."""

    centre: Point  # of the limbus
    mm_per_pixel: float
    tilt_deg: Point | None = None  # the tilt of the eye's axis toward +x and +y
    red_reflex: float | None = None  # 0 to 1
    focus: float | None = None  # 0 to 1

    def to_mm(self, point: Point) -> Point:
        """Convert a pixel position to millimeters from the eye's center."""
        x_mm = (point[0] - self.centre[0]) * self.mm_per_pixel
        y_mm = (point[1] - self.centre[1]) * self.mm_per_pixel
        return x_mm, y_mm


@dataclass(frozen=True)
class FrameRecord:
    """The detections and forecasts for one frame: one line of `frames.jsonl`."""

    index: int
    time: float  # seconds from the first frame
    width: int
    height: int
    lens: Region | None = None
    tools: tuple[ToolDetection, ...] = ()
    risk: Risk | None = None
    limbus: Region | None = None
    eye: Eye | None = None  # present whenever the lens is
    step: str | None = None
    errors_now: tuple[str, ...] = ()  # active in this frame, as opposed to forecast
    pixel_risk: Risk | None = None  # from the pixel-based forecaster, if it was run
    image_box: Box | None = None  # the microscope's image within the frame; None if it is the whole frame
    gap: GapKind | None = None  # why the video between the previous frame and this one is missing

    @property
    def image_bounds(self) -> Box:
        """The microscope's image, within which everything is measured."""
        return self.image_box or (0, 0, self.width, self.height)

    @property
    def image_center(self) -> Point:
        return compute_box_center(self.image_bounds)

    @property
    def missing_image(self) -> GapKind | None:
        """The `gap`, if this frame is itself frozen or blank and not the first good frame after it."""
        return self.gap if self.gap in ("frozen", "blank") and self.lens is None else None

    def to_json(self) -> str:
        """Serialize the record as one line of JSON."""
        return json.dumps(self, default=_encode_json_value, separators=(",", ":"), allow_nan=False)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> FrameRecord:
        """Deserialize a record. Unknown top-level keys, such as the simulator's ground truth, are ignored."""
        return cls(
            data["index"],
            data["time"],
            data["width"],
            data["height"],
            lens=_decode_dataclass(Region, data.get("lens")),
            tools=tuple(_decode_dataclass(ToolDetection, tool) for tool in data.get("tools", ())),
            risk=data.get("risk"),
            limbus=_decode_dataclass(Region, data.get("limbus")),
            eye=_decode_dataclass(Eye, data.get("eye")),
            step=data.get("step"),
            errors_now=tuple(data.get("errors_now", ())),
            pixel_risk=data.get("pixel_risk"),
            image_box=tuple(data["image_box"]) if data.get("image_box") else None,
            gap=data.get("gap"),
        )


@dataclass(frozen=True)
class Interval:
    """A surgical step, an error or a gap, in seconds. A point event has `end == start`."""

    name: str
    start: float
    end: float


@dataclass(frozen=True)
class Alert:
    """A warning about a forecast error, in seconds."""

    error: str
    start: float
    end: float | None  # None while it is still on
    cause: str


def compute_box_center(box: Box) -> Point:
    return (box[0] + box[2]) / 2, (box[1] + box[3]) / 2


def compute_box_iou(first: Box, second: Box) -> float:
    """Return the intersection over union of two boxes."""
    width = min(first[2], second[2]) - max(first[0], second[0])
    height = min(first[3], second[3]) - max(first[1], second[1])
    if width <= 0 or height <= 0:
        return 0.0
    total_area = sum((box[2] - box[0]) * (box[3] - box[1]) for box in (first, second))
    intersection = width * height
    return intersection / (total_area - intersection)


def find_gaps(records: Iterable[FrameRecord]) -> list[Interval]:
    """Return the intervals of missing video, each named by its `GapKind`."""
    gaps: list[Interval] = []
    previous_time = None
    for record in records:
        start = record.time if previous_time is None else previous_time
        if record.gap is not None:
            if gaps and (gaps[-1].name, gaps[-1].end) == (record.gap, start):
                start = gaps.pop().start
            gaps.append(Interval(record.gap, start, record.time))
        previous_time = record.time
    return gaps


def read_records(path: Path) -> Iterator[FrameRecord]:
    """Yield the records of a `frames.jsonl` file."""
    with path.open("rb") as lines:
        for line_number, line in enumerate(lines, start=1):
            try:
                yield FrameRecord.from_dict(json.loads(line))
            except (ValueError, KeyError, TypeError) as error:
                raise InputError(f"{path}, line {line_number}: not a frame record") from error


def _encode_json_value(value: Any) -> Any:
    return vars(value) if is_dataclass(value) else value.tolist()


def _decode_dataclass(dataclass_type: type, data: dict[str, Any] | None) -> Any:
    if data is None:
        return None
    return dataclass_type(**{key: tuple(value) if isinstance(value, list) else value for key, value in data.items()})
