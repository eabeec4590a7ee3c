"""Resolves a `ClipSelection` to time ranges of a trial."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from CataractAILib.domain.clip_selection import ClipSelection
from CataractAILib.domain.summary import TrialSummary
from CataractAILib.errors import InputError
from CataractAILib.records import Interval
from CataractAILib.scoring.stored_results import get_results

MAX_REEL_DURATION_S = 60.0
_EVENT_PADDING_S = 2.0
_MAX_EVENT_DURATION_S = 4.0
_MAX_MERGED_GAP_S = 1.0  # a shorter cut looks like dropped frames


class Segment(NamedTuple):
    """A time range, in seconds from the trial's first frame."""

    start: float
    end: float


def select_segments(
    summary: TrialSummary, selection: ClipSelection, marked_errors: Sequence[Interval] | None = None
) -> list[Segment]:
    """Return the disjoint segments of `selection` in time order.

    Args:
        summary: The trial.
        selection: A step that repeats gives a segment for each occurrence.
        marked_errors: The errors that raters marked. Unless it is None, it replaces the detected errors in highlights.
    """
    if selection.highlights:
        return _select_highlights(summary, marked_errors)
    if selection.step is not None:
        return _select_step(summary, selection.step)
    duration = summary["duration"]
    if selection.start and selection.start >= duration:
        raise InputError(f"start ({selection.start:g} s) must be less than the trial's duration ({duration:g} s)")
    return [Segment(selection.start or 0.0, min(selection.end or duration, duration))]


def _select_step(summary: TrialSummary, name: str) -> list[Segment]:
    segments = [Segment(step["start"], step["end"]) for step in summary["steps"] if step["name"] == name]
    if not segments:
        step_names = ", ".join(dict.fromkeys(step["name"] for step in summary["steps"]))
        raise InputError(f"the trial has no step {name!r}; its steps are: {step_names or 'none'}")
    return segments


def _select_highlights(summary: TrialSummary, marked_errors: Sequence[Interval] | None) -> list[Segment]:
    """Add each padded event, in priority order, that keeps the total within `MAX_REEL_DURATION_S`."""
    segments: list[Segment] = []
    for event in _iter_events(summary, marked_errors):
        start = max(event.start - _EVENT_PADDING_S, 0.0)
        end = min(event.end, event.start + _MAX_EVENT_DURATION_S) + _EVENT_PADDING_S
        if start >= summary["duration"]:
            continue
        merged = _merge_segments([*segments, Segment(start, min(end, summary["duration"]))])
        if sum(segment.end - segment.start for segment in merged) <= MAX_REEL_DURATION_S:
            segments = merged
    if not segments:
        raise InputError("the trial has no highlights (markers, errors, alerts, feedback or steps); give start and end")
    return segments


def _iter_events(summary: TrialSummary, marked_errors: Sequence[Interval] | None) -> Iterator[Segment]:
    """Yield the candidates for the highlights, highest priority first."""
    yield from (Segment(error.start, error.end) for error in marked_errors or ())
    yield from (Segment(marker["time"], marker["time"]) for marker in summary["markers"])
    if marked_errors is None:
        yield from (Segment(error["start"], error["end"]) for error in summary["errors"])
    feedback = get_results(summary)["feedback"]
    for point in (*feedback["practise"], *feedback["strengths"]):
        if point["time"] is not None:
            yield Segment(point["time"], point["time"])
    for step in summary["steps"]:
        midpoint = (step["start"] + step["end"]) / 2
        yield Segment(midpoint, midpoint)
    yield from (Segment(alert["start"], alert["end"]) for alert in summary["alerts"])


def _merge_segments(segments: Iterable[Segment]) -> list[Segment]:
    merged: list[Segment] = []
    for segment in sorted(segments):
        if merged and segment.start - merged[-1].end <= _MAX_MERGED_GAP_S:
            merged[-1] = Segment(merged[-1].start, max(merged[-1].end, segment.end))
        else:
            merged.append(segment)
    return merged
