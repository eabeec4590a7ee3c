"""Display text that the terminal, the report and Slicer share."""

from collections.abc import Mapping, Sequence

from CataractAILib.core.constants import EYE_TILT, LATER_STEP, TITLES
from CataractAILib.domain.summary import Incompleteness, TrialSummary
from CataractAILib.records import Interval

_MAX_GAPS_LISTED = 4


def format_duration(seconds: float) -> str:
    """Format `seconds` as m:ss."""
    minutes, remaining_seconds = divmod(int(seconds), 60)
    return f"{minutes}:{remaining_seconds:02d}"


def format_gaps(gaps: Sequence[Interval]) -> str:
    """Return a clause such as "video is frozen 0:25–0:37 (12.0 s), cut at 0:50"."""
    parts = [_format_gap(gap) for gap in gaps[:_MAX_GAPS_LISTED]]
    unlisted_count = len(gaps) - len(parts)
    return f"video is {', '.join(parts)}" + (f", with {unlisted_count} more gaps" if unlisted_count else "")


def _format_gap(gap: Interval) -> str:
    if gap.name == "cut":
        return f"cut at {format_duration(gap.end)}"
    return f"{gap.name} {format_duration(gap.start)}–{format_duration(gap.end)} ({gap.end - gap.start:.1f} s)"


def format_reasons(reasons: Mapping[str, str]) -> str:
    """Return each incomplete step with its reason; where no step is named, the trial's own reason."""
    by_step = [f"{TITLES[scope]}: {reason}" for scope, reason in reasons.items() if scope in TITLES]
    return "; ".join(by_step or (f"Trial: {reason}" for reason in reasons.values()))


def format_incomplete(incomplete: Incompleteness) -> str:
    """Return the text for a trial's `incomplete` key: empty for a complete trial."""
    return format_reasons(incomplete.get("reasons", {}))


def format_trial_notes(summary: TrialSummary) -> list[str]:
    """Return the sentences on a trial's incomplete steps, its missing video and what was not measured."""
    notes = []
    if reason := format_incomplete(summary.get("incomplete", {})):
        notes.append(
            f"Incomplete. {reason}. The totals (times, paths, counts) that this affects are withheld, "
            "with the advice and estimates that rest on them."
        )
    gaps = [Interval(gap["name"], gap["start"], gap["end"]) for gap in summary.get("gaps", ())]
    if other_gaps := [gap for gap in gaps if _format_gap(gap) not in reason]:
        notes.append(f"The {format_gaps(other_gaps)}. Nothing was measured or forecast there.")
    steps = summary.get("steps")
    if steps and all(step["name"] == LATER_STEP for step in steps):
        notes.append(
            "No step from the incisions to the capsulorhexis was recognised, and later steps are not measured: "
            f"the measurements cover only the first {steps[0]['start']:.1f} s."
        )
    return notes


def format_error_title(error: str, calibrated: bool) -> str:
    """Return the title of a detected error, prefixed with "Possible" if the setup is not calibrated.

    `EYE_TILT` is a measurement, so it has no prefix.
    """
    return TITLES[error] if calibrated or error == EYE_TILT else f"Possible {TITLES[error].lower()}"
