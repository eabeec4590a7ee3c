"""The report's plot data, stored in figures.json so that rendering needs neither the video nor the records."""

import json
import math
from pathlib import Path
from typing import TypedDict, cast

from CataractAILib.core.constants import STEPS
from CataractAILib.core.files import read_versioned_json, write_text
from CataractAILib.core.validation import validate_json_type
from CataractAILib.domain.frame import Frame
from CataractAILib.domain.summary import TrialSummary
from CataractAILib.errors import InputError
from CataractAILib.forecasting.risk_levels import get_risk_levels
from CataractAILib.records import FrameRecord, Point, Risk
from CataractAILib.report.key_frames import KeyFrame, KeyFrameSelector, mask_stored_key_frame

FIGURES_FORMAT = 1
MAX_PATH_RADIUS_MM = 7.5
_PATH_STEP_S = 0.1
_PATH_BREAK_S = 0.5
_MAX_PATH_POINT_COUNT = 3000  # of one step


class Band(TypedDict):
    """A segment of one lane of the timeline, in seconds."""

    name: str
    start: float
    end: float


class Figures(TypedDict, total=False):
    """The contents of figures.json. The report omits the sections whose keys are absent."""

    format: int
    masked: bool  # absent from trials of release 0.1.0, whose key frames are unmasked
    key_frames: list[KeyFrame]
    tip_paths_mm: dict[str, list[list[Point]]]  # polylines relative to the eye's center, by step
    bands: dict[str, list[Band]]  # by lane: "no_eye" and "forecast"


class FigureCollector:
    """Accumulates the plot data over the frames of one trial, which must be given in order."""

    def __init__(self) -> None:
        self._key_frames = KeyFrameSelector()
        self._timeline_slots: dict[int, tuple[bool, Risk | None]] = {}  # eye visibility and the highest forecast
        self._paths: dict[str, list[list[Point]]] = {}
        self._open_paths: dict[tuple[str, int | None], tuple[float, list[Point]]] = {}
        self._point_counts = dict.fromkeys(STEPS, 0)

    def add(self, frame: Frame, record: FrameRecord) -> None:
        self._key_frames.add(frame, record)
        self._update_timeline(record)
        if record.gap is not None:
            self._open_paths.clear()  # no path is drawn across missing video
        self._extend_paths(record)

    def write(self, path: Path, summary: TrialSummary) -> None:
        figures: Figures = {
            "format": FIGURES_FORMAT,
            "masked": True,
            "key_frames": self._key_frames.select(summary),
            "tip_paths_mm": {step: self._paths[step] for step in STEPS if step in self._paths},
            "bands": self._build_bands(summary),
        }
        write_text(path, json.dumps(figures, separators=(",", ":"), allow_nan=False))

    def _update_timeline(self, record: FrameRecord) -> None:
        if record.gap is not None and record.eye is None:  # missing video has its own lane
            return
        slot = int(2 * record.time)
        has_eye, risk = self._timeline_slots.get(slot, (False, None))
        if record.risk and (risk is None or record.risk["1"]["any"] > risk["1"]["any"]):
            risk = record.risk
        self._timeline_slots[slot] = (has_eye or record.eye is not None, risk)

    def _extend_paths(self, record: FrameRecord) -> None:
        step = record.step
        if record.eye is None or step not in self._point_counts or self._point_counts[step] >= _MAX_PATH_POINT_COUNT:
            return
        for tool in record.tools:
            point = record.eye.to_mm(tool.tip)
            last_time, path = self._open_paths.get((step, tool.track), (-math.inf, []))
            if record.time - last_time < 0.9 * _PATH_STEP_S or math.hypot(*point) > MAX_PATH_RADIUS_MM:
                continue
            if record.time - last_time > _PATH_BREAK_S:
                path = []
                self._paths.setdefault(step, []).append(path)
            path.append(_round_point(point))
            self._open_paths[step, tool.track] = (record.time, path)
            self._point_counts[step] += 1

    def _build_bands(self, summary: TrialSummary) -> dict[str, list[Band]]:
        """Merge the half-second slots into segments with no eye in view, and segments of each forecast level."""
        lanes: dict[str, list[Band]] = {"no_eye": [], "forecast": []}
        for slot, (has_eye, risk) in sorted(self._timeline_slots.items()):
            start = slot / 2
            end = min((slot + 1) / 2, summary["duration"])
            alerting_errors = [
                alert["error"] for alert in summary["alerts"] if alert["start"] <= end and start <= alert["end"]
            ]
            names = {
                "no_eye": None if has_eye else "no_eye",
                "forecast": get_risk_levels(risk, alerting_errors).get("any"),
            }
            for lane, bands in lanes.items():
                if bands and bands[-1]["name"] == names[lane] and bands[-1]["end"] == start:
                    bands[-1]["end"] = end
                elif (name := names[lane]) is not None:
                    bands.append({"name": name, "start": start, "end": end})
        return lanes


def read_figures(path: Path, *, validate: bool = True) -> Figures:
    """Read figures.json, masking its key frames if they were stored unmasked. The result is empty without the file."""
    if not path.exists():
        return {}
    figures = cast(Figures, read_versioned_json(path, FIGURES_FORMAT))
    if validate:
        validate_json_type(figures, Figures, path)
        if unknown_steps := sorted(figures.get("tip_paths_mm", {}).keys() - set(STEPS)):
            raise InputError(f"{path}: damaged (tip_paths_mm has the unknown step {unknown_steps[0]!r})")
    if figures.get("masked"):
        return figures
    figures["masked"] = True
    for key_frame in figures.setdefault("key_frames", []):
        try:
            key_frame["jpeg"] = mask_stored_key_frame(key_frame["jpeg"])
        except ValueError as error:  # invalid Base64 or JPEG data
            raise InputError(f"{path}: damaged ({error}); analyze the trial again") from error
    return figures


def _round_point(point: Point) -> Point:
    return round(float(point[0]), 2), round(float(point[1]), 2)
