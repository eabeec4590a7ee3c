"""Converts frame records to numeric columns, so that a long trial is never held in memory as objects."""

from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from math import nan

import numpy as np

from CataractAILib.core.constants import LATER_STEP, OTHER_TOOL, STEPS, TOOL_NAMES
from CataractAILib.records import FrameRecord, Interval, find_gaps

STEP_NAMES = ("", *STEPS, LATER_STEP)
_STEP_CODES = {name: code for code, name in enumerate(STEP_NAMES)}
_TOOL_CODES = {name: code for code, name in enumerate(TOOL_NAMES)}
_OTHER_TOOL_CODE = _TOOL_CODES[OTHER_TOOL]

_MIN_UNMARKED_GAP_S = 1.0
_MIN_UNMARKED_GAP_FRAMES = 4

_FRAME_DTYPE = np.dtype(
    [
        ("time", "f8"),
        ("step", "f8"),
        ("segment", "f8"),
        ("center", "2f8"),
        ("lens_confidence", "f8"),
        ("lens_box", "4f8"),
        ("offset_mm", "2f8"),
        ("tilt_deg", "2f8"),
        ("focus", "f8"),
    ]
)
_TOOL_DTYPE = np.dtype(
    [
        ("frame", "f8"),
        ("name", "f8"),
        ("raw_name", "f8"),
        ("track", "f8"),
        ("confidence", "f8"),
        ("box", "4f8"),
        ("tip_mm", "2f8"),
        ("heading_deg", "f8"),
    ]
)


@dataclass(frozen=True)
class RecordColumns:
    """Structured arrays of floats, NaN where absent. Steps index `STEP_NAMES`, and names index `TOOL_NAMES`.

    A frame's `segment` increases at each gap, so motion exists only between frames of the same segment.
    """

    frames: np.ndarray  # one row per record
    tools: np.ndarray  # one row per tool detection
    gaps: list[Interval]


def make_reiterable(records: Iterable[FrameRecord]) -> Iterable[FrameRecord]:
    """Return `records` in a form that can be iterated more than once. Only an iterator is loaded into memory."""
    return list(records) if iter(records) is records else records


def read_columns(records: Iterable[FrameRecord]) -> RecordColumns:
    """Convert `records` to columns. They are iterated a second time only if they mark a gap."""
    records = make_reiterable(records)
    frame_values = array("d")
    tool_values = array("d")
    segment = 0
    for index, record in enumerate(records):
        lens = record.lens
        eye = record.eye
        center = record.image_center
        segment += record.gap is not None
        frame_values.extend((record.time, _STEP_CODES.get(record.step or "", 0), segment, *center))
        frame_values.extend((nan,) * 5 if lens is None else (lens.confidence, *lens.box))
        if eye is None:
            frame_values.extend((nan,) * 5)
        else:
            focus = nan if eye.focus is None else eye.focus
            frame_values.extend((*eye.to_mm(center), *(eye.tilt_deg or (nan, nan)), focus))
        for tool in record.tools:
            code = _TOOL_CODES.get(tool.name, _OTHER_TOOL_CODE)
            raw_code = _TOOL_CODES.get(tool.raw_name or tool.name, _OTHER_TOOL_CODE)
            track_id = -1 - code if tool.track is None else tool.track
            tip_mm = (nan, nan) if eye is None else eye.to_mm(tool.tip)
            heading_deg = nan if tool.heading_deg is None else tool.heading_deg
            tool_values.extend((index, code, raw_code, track_id, tool.confidence, *tool.box, *tip_mm, heading_deg))
    frames = np.frombuffer(frame_values, _FRAME_DTYPE)
    marked_gaps = find_gaps(records) if segment else []
    gaps = sorted(marked_gaps + _find_unmarked_gaps(frames), key=lambda gap: gap.start)
    return RecordColumns(frames, np.frombuffer(tool_values, _TOOL_DTYPE), gaps)


def _find_unmarked_gaps(frames: np.ndarray) -> list[Interval]:
    """Return the jumps in the timestamps of records that mark no gaps: imported boxes, or the first release's."""
    intervals = np.diff(frames["time"])
    if not len(intervals):
        return []
    limit_s = max(_MIN_UNMARKED_GAP_S, _MIN_UNMARKED_GAP_FRAMES * float(np.median(intervals)))
    is_unmarked = np.diff(frames["segment"]) == 0
    indices = np.flatnonzero((intervals > limit_s) & is_unmarked)
    times = frames["time"].tolist()
    return [Interval("lost", times[index], times[index + 1]) for index in indices]
