"""Recognizes the surgical step from the tools that are active in the eye, without look-ahead."""

import math
from collections.abc import Iterable

from CataractAILib.core.constants import CAPSULORHEXIS, LATER_STEP, LIMBUS_DIAMETER_MM, OTHER_TOOL, STEP_OF_TOOL
from CataractAILib.records import Eye, FrameRecord, Interval, ToolDetection

MAX_THIN_TOOL_WIDTH_MM = 1.15  # needles, cannulas and fine forceps are thinner; handpieces and injectors are thicker

_KNIVES = ("keratome_straight", "keratome_angled")
_MAX_KNIFE_RADIUS_MM = LIMBUS_DIAMETER_MM / 2 + 2.5
_MAX_TOOL_RADIUS_MM = LIMBUS_DIAMETER_MM / 2 - 0.3
_MIN_NAME_CONFIDENCE = 0.7
_EVIDENCE_DECAY_S = 3.0
_MAX_FRAME_WEIGHT_S = 0.3  # so that one frame never changes the step
# Seconds of recent evidence that change the step. Leaving the capsulorhexis takes more, since a cystotome looks
# much like a cannula; the later steps take as much, since they end the assessed part of the operation.
_MIN_EVIDENCE_S = 0.35
_MIN_STRONG_EVIDENCE_S = 1.6
_CAPSULORHEXIS_CONFIRMED_S = 8.0  # after this, a knife or a cannula no longer belongs to the first three steps
_MAX_INJECTION_S = 8.0  # a needle that is active for longer, named or not, is tearing the capsule
_LATER_STEP_CONFIRMED_S = 6.0  # after this, the step never returns to the capsulorhexis


class SurgicalStepRecognizer:
    """Accumulates evidence for each step over the records of one trial, which must be given in order."""

    def __init__(self) -> None:
        self._step: str | None = None
        self._evidence_s: dict[str, float] = {}
        self._active_s = {CAPSULORHEXIS: 0.0, LATER_STEP: 0.0}
        self._unnamed_s = 0.0  # of one thin tool with no name, within this step
        self._time: float | None = None

    def update(self, record: FrameRecord) -> str | None:
        """Return the step at `record`, or None before the first step."""
        elapsed_s = 0.0 if self._time is None else record.time - self._time
        self._time = record.time
        is_confirmed = self._active_s[CAPSULORHEXIS] >= _CAPSULORHEXIS_CONFIRMED_S
        if record.eye is None or (is_confirmed and self._active_s[LATER_STEP] >= _LATER_STEP_CONFIRMED_S):
            return self._step
        decay = math.exp(-elapsed_s / _EVIDENCE_DECAY_S)
        weight_s = min(elapsed_s, _MAX_FRAME_WEIGHT_S)
        self._evidence_s = {step: seconds * decay for step, seconds in self._evidence_s.items()}
        observed_steps = self._observe_steps(record.tools, record.eye, weight_s)
        if self._step in observed_steps and (
            self._step == CAPSULORHEXIS or (self._step == LATER_STEP and is_confirmed)
        ):
            self._active_s[self._step] += weight_s
        if is_confirmed:
            observed_steps = {CAPSULORHEXIS if step == CAPSULORHEXIS else LATER_STEP for step in observed_steps}
        for step in sorted(observed_steps):
            self._evidence_s[step] = self._evidence_s.get(step, 0.0) + weight_s
            if step != self._step and self._has_enough_evidence(step):
                self._step = step
                self._evidence_s = {}
                self._unnamed_s = 0.0
        return self._step

    def _observe_steps(self, tools: tuple[ToolDetection, ...], eye: Eye, weight_s: float) -> set[str]:
        active = [tool for tool in tools if _is_active(tool, eye)]
        named = [tool for tool in active if _has_confident_name(tool)]
        unnamed = [tool for tool in active if tool not in named]
        others = [tool for tool in unnamed if tool.name == OTHER_TOOL]
        if others and (len(unnamed) > 1 or not is_thin(others[0], eye)):
            return {LATER_STEP}
        if len(active) == len(unnamed) == 1 and self._step != LATER_STEP:
            self._unnamed_s += weight_s
            if self._step == CAPSULORHEXIS or self._unnamed_s >= _MAX_INJECTION_S:
                return {CAPSULORHEXIS}
        return {STEP_OF_TOOL[tool.name] for tool in named if tool.name in STEP_OF_TOOL}

    def _has_enough_evidence(self, step: str) -> bool:
        if step == LATER_STEP or self._step in (CAPSULORHEXIS, LATER_STEP):
            return self._evidence_s[step] >= max(_MIN_STRONG_EVIDENCE_S, self._evidence_s.get(str(self._step), 0.0))
        return self._evidence_s[step] >= _MIN_EVIDENCE_S


def is_thin(tool: ToolDetection, eye: Eye) -> bool:
    return tool.width is None or tool.width * eye.mm_per_pixel <= MAX_THIN_TOOL_WIDTH_MM


def _has_confident_name(tool: ToolDetection) -> bool:
    """Return whether the track's name is reliable. The confidence is this frame's, so the raw name must agree."""
    return tool.name != OTHER_TOOL and tool.raw_name in (None, tool.name) and tool.confidence >= _MIN_NAME_CONFIDENCE


def _is_active(tool: ToolDetection, eye: Eye) -> bool:
    return math.hypot(*eye.to_mm(tool.tip)) <= (_MAX_KNIFE_RADIUS_MM if tool.name in _KNIVES else _MAX_TOOL_RADIUS_MM)


def find_step_intervals(records: Iterable[FrameRecord]) -> list[Interval]:
    """Return an interval for each run of records with the same step, in order."""
    intervals: list[Interval] = []
    previous_step = None
    for record in records:
        if previous_step is not None:
            intervals[-1] = Interval(previous_step, intervals[-1].start, record.time)
        if record.step is not None and record.step != previous_step:
            intervals.append(Interval(record.step, record.time, record.time))
        previous_step = record.step
    return intervals
