"""Determines which steps of a trial were recorded from start to end. Every rule on totals uses this result."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from CataractAILib.core.constants import CAPSULORHEXIS, LIMBUS_DIAMETER_MM, STEPS, TOOL_NAMES
from CataractAILib.domain.formatting import format_gaps
from CataractAILib.metrics.columns import RecordColumns
from CataractAILib.metrics.motion import TrialMotion
from CataractAILib.metrics.signals import TICK_S
from CataractAILib.records import Interval

TRIAL_SCOPE = "trial"  # the scope of whole-trial totals; every other scope is a step's name
MAX_MISSING_FRACTION = 0.05
STARTS_INSIDE = "the recording starts inside the step"
STOPS_INSIDE = "the recording stops inside the step"
PARTIAL_TEAR = "the recording shows only part of the way round the tear"

_INSIDE_RADIUS_MM = LIMBUS_DIAMETER_MM / 2 - 0.3  # excludes forceps that hold the eye at the limbus
_KNIFE_RADIUS_MM = LIMBUS_DIAMETER_MM / 2 + 1.5  # a knife works at the limbus, not inside it
_KNIFE_ENTERED_RADIUS_MM = LIMBUS_DIAMETER_MM / 2 - 1.0
_KNIFE_CODES = [TOOL_NAMES.index(name) for name in ("keratome_straight", "keratome_angled")]
_EDGE_WINDOW_S = 0.5  # a tool in the eye this near the first or last frame was in use beyond it
_MAX_DETECTION_DROPOUT_S = 1.0
_MAX_TOOL_EXCHANGE_S = 10.0  # a step can pause this long with no tool in the eye
_MIN_STEP_S = 2.0  # a shorter gap cannot hide a whole step
_TEAR_RADII_MM = (1.4, 4.6)
_TEAR_SECTOR_COUNT = 24
_MIN_TEAR_COVERAGE = 0.8


def find_incomplete_scopes(columns: RecordColumns, motion: TrialMotion, *, is_finished: bool = True) -> dict[str, str]:
    """Return the reason for each incomplete scope: a step's name, or `TRIAL_SCOPE`. Empty if all are complete.

    With `is_finished` false the trial is still being recorded, so its last step is not expected to have ended.
    """
    spans = _find_spans(motion)
    if not spans:
        return {}
    eye_times = columns.frames["time"][~np.isnan(columns.frames["lens_confidence"])]
    first_eye_time = float(eye_times[0])
    last_eye_time = float(eye_times[-1])
    work_times = _find_work_times(columns, _INSIDE_RADIUS_MM)
    # Missing video before the first or after the last view of the eye only moves the recording's start or end.
    inner_gaps = [
        gap for gap in columns.gaps if gap.end > first_eye_time and (gap.start < last_eye_time or not is_finished)
    ]

    causes: dict[str, list[str]] = {span.name: [] for span in spans}
    if _is_start_truncated(columns, spans[0], first_eye_time):
        causes[spans[0].name].append(STARTS_INSIDE)
    for scope, scope_causes in causes.items():
        scope_spans = [span for span in spans if span.name == scope]
        if gaps := _find_excess_gaps(scope_spans, inner_gaps, work_times):
            scope_causes.append(format_gaps(gaps))
    reaches_end = spans[-1].end >= last_eye_time - _EDGE_WINDOW_S
    if is_finished and reaches_end and _is_end_truncated(columns, last_eye_time):
        causes[spans[-1].name].append(STOPS_INSIDE)

    if is_finished and causes.get(CAPSULORHEXIS) == [] and len(work_times):
        # The recording may start or stop while the cystotome is exchanged for forceps, with no tool in the eye.
        may_start_late = spans[0].name == CAPSULORHEXIS and spans[0].start - first_eye_time < _MAX_TOOL_EXCHANGE_S
        may_stop_early = (
            spans[-1].name == CAPSULORHEXIS and reaches_end and last_eye_time - work_times[-1] < _MAX_TOOL_EXCHANGE_S
        )
        if (may_start_late or may_stop_early) and _compute_tear_coverage(motion) < _MIN_TEAR_COVERAGE:
            causes[CAPSULORHEXIS].append(PARTIAL_TEAR)

    reasons = {scope: ", and ".join(texts) for scope, texts in causes.items() if texts}
    if TRIAL_SCOPE in causes:  # no step was recognized
        return {scope: reason.replace("the step", "a step") for scope, reason in reasons.items()}
    return add_trial_scope(reasons | _find_hidden_steps(spans, columns.gaps))


def add_trial_scope(reasons: dict[str, str]) -> dict[str, str]:
    """Return `reasons` in the order of the steps, with `TRIAL_SCOPE`: a trial is incomplete if any step is."""
    if not reasons:
        return reasons
    by_step = {step: reasons[step] for step in STEPS if step in reasons}
    return by_step | {TRIAL_SCOPE: "a step is incomplete"}


def _find_spans(motion: TrialMotion) -> list[Interval]:
    """Return each run of one step on the metrics' clock; with no step recognized, one span of `TRIAL_SCOPE`."""
    spans = []
    index = 0
    for step, ticks in groupby(motion.steps.tolist()):
        tick_count = len(list(ticks))
        if step in STEPS:
            spans.append(Interval(step, motion.times[index], motion.times[index] + tick_count * TICK_S))
        index += tick_count
    if not spans and len(motion.times):
        return [Interval(TRIAL_SCOPE, motion.times[0], motion.times[-1] + TICK_S)]
    return spans


def _select_working_tools(columns: RecordColumns, knife_radius_mm: float) -> np.ndarray:
    """Return a mask over `columns.tools` of the tips that are in use in the eye."""
    limits_mm = np.where(np.isin(columns.tools["name"], _KNIFE_CODES), knife_radius_mm, _INSIDE_RADIUS_MM)
    return np.asarray(np.hypot(*columns.tools["tip_mm"].T) <= limits_mm)


def _find_work_times(columns: RecordColumns, knife_radius_mm: float) -> np.ndarray:
    frame_indices = columns.tools["frame"][_select_working_tools(columns, knife_radius_mm)].astype(int)
    return np.unique(columns.frames["time"][frame_indices])


def _is_start_truncated(columns: RecordColumns, span: Interval, first_eye_time: float) -> bool:
    """Return whether a tool is in the eye from the first frame until `span` is recognized.

    A knife that hovers over the limbus and is then seen to enter was not in the eye.
    """
    work_times = _find_work_times(columns, _KNIFE_ENTERED_RADIUS_MM)
    if not (work_times < span.end).any():
        work_times = _find_work_times(columns, _INSIDE_RADIUS_MM)
    if not len(work_times) or work_times[0] - first_eye_time >= _EDGE_WINDOW_S:
        return False
    until_start = np.append(work_times[work_times < span.start], span.start)
    return bool(np.diff(until_start).max(initial=0) <= _MAX_DETECTION_DROPOUT_S)


def _is_end_truncated(columns: RecordColumns, last_eye_time: float) -> bool:
    """Return whether a tool is in the eye in the last frames, with no detection of it leaving."""
    is_recent = columns.frames["time"][columns.tools["frame"].astype(int)] > last_eye_time - _EDGE_WINDOW_S
    is_working = _select_working_tools(columns, _KNIFE_RADIUS_MM)
    last_state_by_track = dict(zip(columns.tools["track"][is_recent], is_working[is_recent], strict=True))
    return any(last_state_by_track.values())


def _find_excess_gaps(spans: Sequence[Interval], gaps: Sequence[Interval], work_times: np.ndarray) -> list[Interval]:
    """Return the gaps of one step if they include a cut or exceed `MAX_MISSING_FRACTION`, else none.

    A step may have begun at any time since the previous tool left, so a gap there counts in full against both steps.
    """
    windows = []
    for span in spans:
        previous_work = work_times[work_times < span.start - _EDGE_WINDOW_S].max(initial=-np.inf)
        windows.append((max(previous_work, span.start - _MAX_TOOL_EXCHANGE_S), span.end))
    step_gaps = [gap for gap in gaps if any(gap.end > start and gap.start < end for start, end in windows)]
    missing_s = sum(gap.end - gap.start for gap in step_gaps)
    allowed_s = MAX_MISSING_FRACTION * sum(span.end - span.start for span in spans)
    return step_gaps if missing_s > allowed_s + 1e-6 or any(gap.name == "cut" for gap in step_gaps) else []


def _find_hidden_steps(spans: Sequence[Interval], gaps: Sequence[Interval]) -> dict[str, str]:
    """Return a reason for each step that was not seen, where a long enough gap lies at its position in the order."""
    long_gaps = [gap for gap in gaps if gap.name == "cut" or gap.end - gap.start >= _MIN_STEP_S]
    reasons = {}
    for index, step in enumerate(STEPS):
        if any(span.name == step for span in spans):
            continue
        next_starts = [span.start for span in spans if span.name in STEPS[index + 1 :]]
        end = min(next_starts, default=spans[-1].end) + _EDGE_WINDOW_S
        start = max((span.start for span in spans if span.name in STEPS[:index] and span.start < end), default=0.0)
        if hiding_gaps := [gap for gap in long_gaps if gap.end > start and gap.start < end]:
            reasons[step] = f"not seen, and {format_gaps(hiding_gaps)}"
    return reasons


def _compute_tear_coverage(motion: TrialMotion) -> float:
    """Return the fraction of the circle in which a tip was over the capsule during the capsulorhexis."""
    tips = motion.select_step(CAPSULORHEXIS).tips
    radii_mm = np.hypot(tips["x_mm"], tips["y_mm"])
    angles = np.arctan2(tips["y_mm"], tips["x_mm"])
    is_over_capsule = (radii_mm >= _TEAR_RADII_MM[0]) & (radii_mm <= _TEAR_RADII_MM[1])
    counts, _ = np.histogram(angles[is_over_capsule], _TEAR_SECTOR_COUNT, (-np.pi, np.pi))
    return float(np.mean(counts > 0))
