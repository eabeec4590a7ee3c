"""A trainee's progress, as small charts in a box 100 wide and 50 high."""

from collections.abc import Sequence
from dataclasses import dataclass

from CataractAILib.domain.summary import TrialSummary
from CataractAILib.metrics.trial import get_metric_info
from CataractAILib.records import Point
from CataractAILib.scoring.learning_curve import fit_learning_curve
from CataractAILib.scoring.stored_results import get_results

_METRICS = ("capsulorhexis_duration_s", "capsulorhexis_tip_path_mm", "decentration_mm")


@dataclass(frozen=True)
class ProgressChart:
    """One measure over a trainee's trials. `low` and `high` are the axis limits; points are in chart coordinates."""

    title: str
    unit: str
    low: float
    high: float
    trials: list[Point]
    curve: list[Point]
    band: list[Point]  # the outline of the curve's 90% interval
    trend: str


def build_progress_charts(summary: TrialSummary, history: Sequence[TrialSummary]) -> list[ProgressChart]:
    """Chart `summary` after the `history` on its setup. The mean score covers the criteria scored in `summary`."""
    trials = [*(get_results(previous) for previous in history if previous["setup"] == summary["setup"]), summary]
    criteria = [number for number, score in summary["scores"].items() if score["score"] is not None]
    charts = []
    if criteria:
        levels = [int(level) for level in summary["scores"][criteria[0]]["probabilities"]]
        means = [_compute_mean_score(trial, criteria) for trial in trials]
        charts.append(_build_chart("Mean estimate", "", means, min(levels), max(levels), "rising"))
    for name in _METRICS:
        values = [trial["metrics"].get(name) for trial in trials]
        metric = get_metric_info(name)
        top = 1.15 * max(filter(None, values), default=1)
        charts.append(_build_chart(metric.title, metric.unit, values, 0, top, "falling"))
    return [chart for chart in charts if len(chart.trials) > 1]


def _compute_mean_score(trial: TrialSummary, criteria: Sequence[str]) -> float | None:
    """Return the mean expected score over `criteria`, or None if `trial` lacks one of them."""
    estimates = [trial["scores"][number] for number in criteria if number in trial["scores"]]
    expected_scores = [estimate["expected"] for estimate in estimates if "expected" in estimate]
    return sum(expected_scores) / len(criteria) if len(expected_scores) == len(criteria) else None


def _build_chart(
    title: str, unit: str, values: Sequence[float | None], low: float, high: float, improving_trend: str
) -> ProgressChart:
    def to_chart_points(series: Sequence[float | None]) -> list[Point]:
        return [
            (100 * (index + 0.5) / len(series), 50 * (high - value) / (high - low))
            for index, value in enumerate(series)
            if value is not None
        ]

    curve = fit_learning_curve(values, (low, high)) if len(values) > 1 else None
    if curve is None:
        return ProgressChart(title, unit, low, high, to_chart_points(values), [], [], "too few trials for a trend")
    band = to_chart_points(curve.low) + to_chart_points(curve.high)[::-1]
    trend = {"unclear": "no clear trend yet", improving_trend: "improving"}.get(curve.trend, "getting worse")
    return ProgressChart(title, unit, low, high, to_chart_points(values), to_chart_points(curve.fitted), band, trend)
