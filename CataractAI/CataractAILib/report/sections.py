"""Builds the view models of the report's tables and lists from a trial's summary."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypedDict

from CataractAILib.core.constants import CAPSULORHEXIS, RISK_TITLES, SIX_TOOLS, STEPS, TITLES
from CataractAILib.domain.formatting import format_error_title, format_gaps, format_trial_notes
from CataractAILib.domain.rubric import load_rubric
from CataractAILib.domain.summary import ScoreEstimate, TrialSummary
from CataractAILib.metrics.catalog import Metric
from CataractAILib.metrics.trial import get_metric_info
from CataractAILib.records import Interval

_TICK_STEPS_S = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600)
_MAX_TICK_COUNT = 7
_END_REASON_NOTES = {
    "disk_full": "The disk filled up, which ended the recording early.",
    "interrupted": "The recording was interrupted; what had reached the disk was analysed.",
    "failed": "The recording failed before the trial was stopped; what had reached the disk was analysed.",
}

INCOMPLETE = "incomplete"

type Cell = float | str  # a value, or `INCOMPLETE`
type MetricRow = tuple[Metric, Cell]


class ScoreSection(TypedDict):
    """The view model of the estimates."""

    criteria: dict[str, ScoreEstimate]  # by criterion number
    withheld_numbers: dict[tuple[str, str], list[str]]  # criterion numbers by reason and remedy
    withheld: str | None  # the reason, if one reason withholds every score
    enable: str | None  # the remedy for that reason
    rubric: str
    level_names: Mapping[int, str]


@dataclass(frozen=True)
class TimelineEvent:
    """An entry of the list below the timeline."""

    time: float
    kind: Literal["error", "alert", "marker", "gap"]
    text: str


@dataclass
class MetricGrid:
    """The same measurements of several steps, or of several tools."""

    cells: dict[tuple[str, str], dict[str, Cell]] = field(default_factory=dict)  # (title, unit) -> column -> value
    columns: list[str] = field(default_factory=list)

    def add(self, column: str, title: str, unit: str, value: Cell) -> None:
        self.cells.setdefault((title[0].upper() + title[1:], unit), {})[column] = value
        if column not in self.columns:
            self.columns.append(column)


@dataclass
class MeasurementTables:
    """A trial's metrics, grouped by the table that displays them."""

    by_step: MetricGrid = field(default_factory=MetricGrid)
    by_tool: MetricGrid = field(default_factory=MetricGrid)
    by_tracked_tool: MetricGrid = field(default_factory=MetricGrid)
    capsulorhexis: list[MetricRow] = field(default_factory=list)
    others: list[MetricRow] = field(default_factory=list)


def collect_notes(summary: TrialSummary) -> list[str]:
    """Return the cautions about the trial's analysis and recording."""
    notes: list[str | None] = [*format_trial_notes(summary), *summary["notes"]]
    if recording := summary.get("recording"):
        notes.append(_END_REASON_NOTES.get(recording["ended"] or ""))
        if dropped_count := recording["frames"]["dropped"]:
            notes.append(f"{dropped_count} frames could not be recorded.")
    if live := summary.get("live"):
        notes.append(live.get("failure"))
    return [note for note in notes if note]


def build_score_section(summary: TrialSummary) -> ScoreSection:
    """Group the withheld estimates by reason, so that each reason is stated once."""
    scores = summary["scores"]
    rubric = load_rubric()
    reasons = {(score.get("withheld"), score.get("enable")) for score in scores.values()}
    shared_reason, shared_remedy = next(iter(reasons)) if len(reasons) == 1 else (None, None)
    is_default_rubric = list(scores) == [criterion.number for criterion in rubric.criteria]
    withheld_numbers: dict[tuple[str, str], list[str]] = {}
    for number, score in scores.items():
        if score["score"] is None:
            withheld_numbers.setdefault((score["withheld"], score["enable"]), []).append(number)
    return {
        "criteria": scores,
        "withheld_numbers": withheld_numbers,
        "withheld": shared_reason,
        "enable": shared_remedy,
        "rubric": rubric.name if is_default_rubric else "Rubric",
        "level_names": rubric.levels if is_default_rubric else {},
    }


def collect_events(summary: TrialSummary) -> list[TimelineEvent]:
    """Return the trial's errors, alerts, bookmarks and gaps in order of time."""
    events = []
    for error in summary["errors"]:
        title = format_error_title(error["name"], summary["forecasts_calibrated"])
        events.append(TimelineEvent(error["start"], "error", title))
    for alert in summary["alerts"]:
        text = f"{RISK_TITLES[alert['error']]}: {alert['cause']}"
        events.append(TimelineEvent(alert["start"], "alert", text))
    events += [TimelineEvent(bookmark["time"], "marker", bookmark["text"]) for bookmark in summary["markers"]]
    for gap in summary.get("gaps", ()):
        time = gap["end"] if gap["name"] == "cut" else gap["start"]
        description = format_gaps([Interval(gap["name"], gap["start"], gap["end"])])
        events.append(TimelineEvent(time, "gap", f"The {description}"))
    return sorted(events, key=lambda event: event.time)


def compute_time_ticks(duration: float) -> range:
    """Return the timeline's tick positions in seconds."""
    step = next((step for step in _TICK_STEPS_S if duration / step <= _MAX_TICK_COUNT), int(duration / _MAX_TICK_COUNT))
    return range(0, int(duration * 0.96) + 1, step)


def round_for_display(value: float, name: str) -> float:
    """Round a movement count, which is fractional so that it does not depend on the frame rate, to an integer."""
    return round(value) if name.endswith("movements") else value


def build_measurement_tables(
    metrics: Mapping[str, float | None], incomplete_names: Collection[str] = ()
) -> MeasurementTables:
    """Assign each metric to one table. A None is omitted, unless it is in `incomplete_names`."""
    tables = MeasurementTables()
    for name, metric_value in metrics.items():
        if metric_value is None and name not in incomplete_names:
            continue
        metric = get_metric_info(name)
        value: Cell = INCOMPLETE if metric_value is None else round_for_display(metric_value, name)
        stem = name.removeprefix(f"{metric.step}_")
        if metric.tool in SIX_TOOLS:
            owner, _, measure = metric.title.rpartition(": ")
            grid = tables.by_tool if owner == TITLES[metric.tool] else tables.by_tracked_tool
            grid.add(TITLES[metric.tool], measure, metric.unit, value)
        elif f"{STEPS[0]}_{stem}" in metrics:  # every step has it
            tables.by_step.add(
                TITLES.get(metric.step or "", "Whole trial"), get_metric_info(stem).title, metric.unit, value
            )
        else:
            (tables.capsulorhexis if metric.step == CAPSULORHEXIS else tables.others).append((metric, value))
    return tables
