"""The data of the tables and charts of stored trials."""

import math
from statistics import fmean

from CataractAILib.analysis.stored.exports import PERK_TUTOR_COLUMNS, build_perk_tutor_rows
from CataractAILib.analysis.stored.history import list_finished_trials
from CataractAILib.domain.rubric import load_rubric
from CataractAILib.domain.store_results import ChartColumns, LearningCurveChart, TrialCharts
from CataractAILib.errors import InputError
from CataractAILib.metrics.trial import get_metric_info
from CataractAILib.records import FrameRecord
from CataractAILib.scoring.learning_curve import MIN_TRIALS, fit_learning_curve
from CataractAILib.scoring.stored_results import get_results
from CataractAILib.store.trial_store import TrialStore

_SAMPLE_INTERVAL_S = 0.2
_TIME_SERIES_HEADINGS = ("Time (s)", "Eye from the centre of view", "Tip from the centre of the eye")
_RUBRIC_MEASURE_TITLES = {"score": "Mean ICO-OSCAR estimate", "grade": "Mean instructors' grade"}
_VALUE_HEADING = "Each trial"


def build_trial_charts(store: TrialStore, trial_id: str) -> TrialCharts:
    """Return a trial's metrics, and the offsets of its eye and tool tip over time."""
    metric_rows = build_perk_tutor_rows(store, trial_id)
    records = store.folder(trial_id).read_records()
    samples = {int(record.time / _SAMPLE_INTERVAL_S): _measure_offsets(record) for record in records}
    sample_columns = zip(*samples.values(), strict=True)
    return {
        "metrics": {heading: [row[heading] for row in metric_rows] for heading in PERK_TUTOR_COLUMNS},
        "time_series": dict(zip(_TIME_SERIES_HEADINGS, sample_columns, strict=True)),
    }


def build_learning_curve(
    store: TrialStore, trainee: str, *, setup: str | None = None, measure: str = "score"
) -> LearningCurveChart:
    """Return the trainee's value of `measure` in each trial, with its trend if there are enough trials.

    Grades are comparable across setups, but measurements are not, so those come from the latest setup that has one.

    Args:
        measure: "score", "grade" or the name of a metric.
    """
    trials = list_finished_trials(store, trainee=trainee, setup=setup)
    points = [(trial.setup, _read_measure(store, trial.id, measure)) for trial in trials]
    metric = get_metric_info(measure)
    title = _RUBRIC_MEASURE_TITLES.get(measure) or f"{metric.title} ({metric.unit})"
    measured_setups = [trial_setup for trial_setup, value in points if value is not None]
    if not measured_setups:
        raise InputError(f"None of this trainee's trials has a value for: {title}. Choose another measure.")
    latest_setup = measured_setups[-1]
    values = [value for trial_setup, value in points if measure == "grade" or trial_setup == latest_setup]
    levels = load_rubric().levels
    bounds = (min(levels), max(levels)) if measure in _RUBRIC_MEASURE_TITLES else (0, math.inf)
    columns: ChartColumns = {"Trial": list(range(1, len(values) + 1)), _VALUE_HEADING: values}
    if (curve := fit_learning_curve(values, bounds)) is None:
        summary = f"{title}: a trend needs {MIN_TRIALS} trials that have it."
    else:
        columns |= {"Trend": curve.fitted, "Lower 90% bound": curve.low, "Upper 90% bound": curve.high}
        change = f"{curve.change:+.2f} (90% interval {curve.change_low:+.2f} to {curve.change_high:+.2f})"
        summary = f"{title}: the trend is {curve.trend}. The change over {len(values)} trials is {change}."
    if len(values) < len(points):
        summary += f" Only the trials on {latest_setup or 'the unnamed setup'} are plotted."
    return {"title": title, "columns": columns, "point_columns": [_VALUE_HEADING], "summary": summary}


def _measure_offsets(record: FrameRecord) -> tuple[float, float | None, float | None]:
    """Return the time, the eye's distance from the image center and the nearest tip's from the eye's, in mm."""
    if record.eye is None:
        return record.time, None, None
    eye_offset_mm = math.hypot(*record.eye.to_mm(record.image_center))
    tip_offsets_mm = [math.hypot(*record.eye.to_mm(tool.tip)) for tool in record.tools]
    return record.time, eye_offset_mm, min(tip_offsets_mm, default=None)


def _read_measure(store: TrialStore, trial_id: str, measure: str) -> float | None:
    if measure == "grade":
        scores = [score for grade in store.grades.all(trial_id) for score in grade.scores.values()]
        return fmean(scores) if scores else None
    results = get_results(store.folder(trial_id).summary())
    if measure == "score":
        expected_scores = [estimate["expected"] for estimate in results["scores"].values() if estimate["score"]]
        return fmean(expected_scores) if expected_scores else None
    return results["metrics"].get(measure)
