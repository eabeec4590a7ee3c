"""Converts detections into frame records, with track identities, smoothed tool names, the eye's scale and the step.

It never adds or moves a box, so missed detections stay missing and the paper's metrics still read raw detections.
"""

import math
from collections import deque
from dataclasses import dataclass, field, replace
from statistics import median

from CataractAILib.core.constants import LIMBUS_DIAMETER_MM
from CataractAILib.perception.detector import Detection
from CataractAILib.perception.steps import SurgicalStepRecognizer
from CataractAILib.perception.tilt import TiltBaseline
from CataractAILib.records import Box, Eye, FrameRecord, GapKind, Point, Region, ToolDetection, compute_box_iou

_DEFAULT_PUPIL_TO_LIMBUS_RATIO = 0.64  # for detectors that see only the lens
_SCALE_WINDOW_S = 1.0
_MAX_TOUCH_DISTANCE_MM = LIMBUS_DIAMETER_MM / 2 + 2
_TRACK_TIMEOUT_S = 0.6
_VOTE_DECAY_S = 2.5
_MIN_VOTE_RATIO_TO_RENAME = 1.5
_MAX_MATCH_COST = 1.0


@dataclass
class _Track:
    track_id: int
    tool: ToolDetection
    last_time: float
    name: str
    votes: dict[str, float] = field(default_factory=dict)

    def observe(self, tool: ToolDetection, time: float) -> ToolDetection:
        """Add the vote of `tool` for its name, and return it with the track's name and identity."""
        decay = math.exp((self.last_time - time) / _VOTE_DECAY_S)
        self.votes = {name: weight * decay for name, weight in self.votes.items()}
        self.votes[tool.name] = self.votes.get(tool.name, 0.0) + tool.confidence
        best_name = max(self.votes, key=self.votes.__getitem__)
        if self.votes[best_name] > _MIN_VOTE_RATIO_TO_RENAME * self.votes[self.name]:
            self.name = best_name
        self.tool = tool
        self.last_time = time
        return replace(tool, name=self.name, raw_name=tool.name, track=self.track_id)


class Tracker:
    """Tracks the eye and the tools through the frames of one trial, which must be given in order."""

    def __init__(self, limbus_diameter_mm: float = LIMBUS_DIAMETER_MM) -> None:
        self._limbus_diameter_mm = limbus_diameter_mm
        self._radii: deque[tuple[float, float]] = deque()
        self._tracks: list[_Track] = []
        self._track_count = 0
        self._tilt_baseline = TiltBaseline()
        self._step_recognizer = SurgicalStepRecognizer()

    def update(
        self,
        index: int,
        time: float,
        size: tuple[int, int],
        detection: Detection,
        *,
        image_box: Box | None = None,
        gap: GapKind | None = None,
    ) -> FrameRecord:
        """Return the frame's record, in pixels of the full frame. `detection` is relative to `image_box`."""
        x0, y0, x1, y1 = image_box or (0, 0, *size)
        if x0 or y0:
            detection = _translate_detection(detection, x0, y0)
        if gap == "cut":
            self._tracks.clear()
        eye = self._measure_eye(time, detection)
        tools = self._track_tools(time, detection.tools, math.hypot(x1 - x0, y1 - y0))
        record = FrameRecord(
            index, time, *size, detection.lens, tools, limbus=detection.limbus, eye=eye, image_box=image_box, gap=gap
        )
        return replace(record, step=self._step_recognizer.update(record))

    def _measure_eye(self, time: float, detection: Detection) -> Eye | None:
        lens = detection.lens
        limbus = detection.limbus
        if lens is None:
            return None
        self._radii.append((time, limbus.radius if limbus else lens.radius / _DEFAULT_PUPIL_TO_LIMBUS_RATIO))
        while self._radii[0][0] < time - _SCALE_WINDOW_S:
            self._radii.popleft()
        mm_per_pixel = self._limbus_diameter_mm / max(1.0, 2 * median(radius for _, radius in self._radii))
        center = (limbus or lens).centre
        is_touched = any(
            math.dist(tool.tip, center) * mm_per_pixel < _MAX_TOUCH_DISTANCE_MM for tool in detection.tools
        )
        tilt_deg = self._tilt_baseline.update(time, detection.tilt_deg, is_touched=is_touched)
        return Eye(center, round(mm_per_pixel, 6), tilt_deg, detection.red_reflex, detection.focus)

    def _track_tools(self, time: float, tools: tuple[ToolDetection, ...], diagonal: float) -> tuple[ToolDetection, ...]:
        self._tracks = [track for track in self._tracks if time - track.last_time <= _TRACK_TIMEOUT_S]
        pairs = sorted(
            (_compute_match_cost(track.tool, tool, diagonal), tool_index, track_index)
            for tool_index, tool in enumerate(tools)
            for track_index, track in enumerate(self._tracks)
        )
        matches: dict[int, int] = {}
        for cost, tool_index, track_index in pairs:
            if cost < _MAX_MATCH_COST and tool_index not in matches and track_index not in matches.values():
                matches[tool_index] = track_index
        tracked_tools = []
        for tool_index, tool in enumerate(tools):
            if tool_index not in matches:
                self._track_count += 1
                matches[tool_index] = len(self._tracks)
                self._tracks.append(_Track(self._track_count, tool, time, tool.name))
            tracked_tools.append(self._tracks[matches[tool_index]].observe(tool, time))
        return tuple(tracked_tools)


def _translate_detection(detection: Detection, offset_x: float, offset_y: float) -> Detection:
    def translate_point(x: float, y: float) -> Point:
        return round(x + offset_x, 2), round(y + offset_y, 2)

    def translate_box(box: Box) -> Box:
        return *translate_point(*box[:2]), *translate_point(*box[2:])

    def translate_region(region: Region | None) -> Region | None:
        if region is None:
            return None
        ellipse = region.ellipse and (*translate_point(*region.ellipse[:2]), *region.ellipse[2:])
        return replace(region, box=translate_box(region.box), ellipse=ellipse)

    tools = tuple(
        replace(tool, box=translate_box(tool.box), tip=translate_point(*tool.tip)) for tool in detection.tools
    )
    return replace(
        detection, lens=translate_region(detection.lens), limbus=translate_region(detection.limbus), tools=tools
    )


def _compute_match_cost(previous: ToolDetection, current: ToolDetection, diagonal: float) -> float:
    """Return a cost that is below 1 for one instrument. Tips often meet, but their shafts have different headings."""
    rotation_deg = 0.0
    if previous.heading_deg is not None and current.heading_deg is not None:
        rotation_deg = abs((current.heading_deg - previous.heading_deg + 180) % 360 - 180)
    return (
        math.dist(previous.tip, current.tip) / (0.25 * diagonal)
        + rotation_deg / 70
        + 0.3 * (1 - compute_box_iou(previous.box, current.box))
    )
