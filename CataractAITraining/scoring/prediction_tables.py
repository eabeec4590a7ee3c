"""Writes the tables of `skill predict`."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from CataractAILib.core.constants import STEPS
from CataractAILib.core.tables import write_table
from CataractAILib.errors import InputError
from CataractAILib.scoring.economy import (
    ERROR_BY_METRIC,
    MIN_GRADED_TRIAL_COUNT,
    MIN_RANKED_TRIAL_COUNT,
    Ranking,
    find_comparable_trials,
    is_economy_metric,
    rank_trials,
    select_trials_to_grade,
)
from CataractAILib.scoring.score_prediction import ScorePrediction, predict_scores
from CataractAITraining.scoring.cohort import Cohort
from CataractAITraining.scoring.priors import filter_usable_metrics, resolve_metric
from CataractAITraining.scoring.table_rows import TableRow

_ESTIMATE_COLUMNS = ("predicted", "expected", "low", "high")
_OVERALL_SCOPE = "overall"


@dataclass(frozen=True)
class PredictionSummary:
    """What the command reports besides its tables."""

    messages: list[str]
    criterion_rows: list[TableRow]  # empty until there are estimates


def write_predictions(cohort: Cohort, metrics_path: Path, output_directory: Path) -> PredictionSummary:
    """Rank the trials of `cohort`, estimate their scores if enough are graded, and write the tables."""
    error_names = [name for name in cohort.metric_names if name in ERROR_BY_METRIC]
    cohort = cohort.select_metrics([*filter_usable_metrics(cohort.metric_names), *error_names])
    metrics = [resolve_metric(name) for name in cohort.metric_names]
    if not any(map(is_economy_metric, metrics)):
        raise InputError(
            f"{metrics_path}: has no column of time or motion, such as <tool>_path_length, <tool>_usage_time or "
            "duration_s"
        )
    rankings = {step or _OVERALL_SCOPE: rank_trials(metrics, cohort.values, step) for step in (None, *STEPS)}
    percentiles = rankings[_OVERALL_SCOPE].percentile
    is_comparable = find_comparable_trials(metrics, cohort.values)
    is_graded = ~np.isnan(cohort.ratings).all(axis=1)
    suggested = select_trials_to_grade(percentiles, is_graded, cohort.participants)
    prediction = predict_scores(
        metrics, cohort.values, cohort.rubric, scores=cohort.scores, grading_order=cohort.grading_order
    )
    criterion_rows = _build_criterion_rows(cohort, prediction) if prediction else []

    _write_rankings(cohort, rankings, output_directory)
    write_table(output_directory / "to_grade.csv", [{"trial": cohort.trials[index]} for index in suggested], ["trial"])
    has_enough_grades = is_graded.sum() >= MIN_GRADED_TRIAL_COUNT
    prediction_rows = _build_prediction_rows(cohort, prediction) if has_enough_grades else []
    for file_name, rows in {"predictions.csv": prediction_rows, "criteria.csv": criterion_rows}.items():
        if rows:
            write_table(output_directory / file_name, rows)
        else:  # an earlier run's table would contradict this run
            (output_directory / file_name).unlink(missing_ok=True)

    messages = [_describe_ranking(percentiles, int(is_comparable.sum()))]
    if suggested:
        messages.append(f"Grade these next: {', '.join(cohort.trials[index] for index in suggested)}")
    if prediction is None:
        missing_count = MIN_GRADED_TRIAL_COUNT - (is_graded & is_comparable).sum()
        messages.append(f"No estimates: they need {MIN_GRADED_TRIAL_COUNT} graded trials, so {missing_count} more.")
    return PredictionSummary(messages, criterion_rows)


def _describe_ranking(percentiles: np.ndarray, comparable_count: int) -> str:
    if ranked_count := (~np.isnan(percentiles)).sum():
        return f"Ranked {ranked_count} of {len(percentiles)} trials by economy of motion. A rank is not a score."
    if (missing_count := MIN_RANKED_TRIAL_COUNT - comparable_count) > 0:
        return f"No ranking: it needs {MIN_RANKED_TRIAL_COUNT} comparable trials, so {missing_count} more."
    return f"No ranking: fewer than {MIN_RANKED_TRIAL_COUNT} trials have a metric of time or motion that varies."


def _write_rankings(cohort: Cohort, rankings: dict[str, Ranking], output_directory: Path) -> None:
    overall = rankings[_OVERALL_SCOPE]
    rows = zip(cohort.trials, overall.index.round(4).tolist(), overall.percentile.round(1).tolist(), strict=True)
    columns = ["trial", "index", "percentile"]
    write_table(output_directory / "ranking.csv", (dict(zip(columns, row, strict=True)) for row in rows))

    bounds = ("percentile", "low", "high")
    detail_rows = (
        {"trial": trial, "scope": scope} | {name: round(float(getattr(ranking, name)[index]), 1) for name in bounds}
        for index, trial in enumerate(cohort.trials)
        for scope, ranking in rankings.items()
        if not np.isnan(ranking.index[index])
    )
    write_table(output_directory / "ranking_intervals.csv", detail_rows, ["trial", "scope", *bounds])


def _build_prediction_rows(cohort: Cohort, prediction: ScorePrediction | None) -> list[TableRow]:
    """Return a row for each trial and criterion. A grade replaces its estimate, and a withheld estimate is blank."""
    rows = []
    for cell, score in np.ndenumerate(cohort.scores):
        row: TableRow = {"trial": cohort.trials[cell[0]], "criterion": cohort.rubric.criteria[cell[1]].number}
        estimate: tuple[float | None, ...]
        if prediction is None or not prediction.is_shown[cell]:
            estimate = (None,) * len(_ESTIMATE_COLUMNS)
        elif np.isnan(score):
            estimates = prediction.estimates
            expected = round(float(estimates["expected"][cell]), 3)
            estimate = (
                int(estimates["score"][cell]),
                expected,
                int(estimates["low"][cell]),
                int(estimates["high"][cell]),
            )
        else:
            estimate = (int(score),) * len(_ESTIMATE_COLUMNS)
        rows.append(row | dict(zip(_ESTIMATE_COLUMNS, estimate, strict=True)))
    return rows


def _build_criterion_rows(cohort: Cohort, prediction: ScorePrediction) -> list[TableRow]:
    return [
        {"criterion": criterion.number}
        | {name: round(value, 3) if isinstance(value, float) else value for name, value in asdict(check).items()}
        for criterion, check in zip(cohort.rubric.criteria, prediction.checks, strict=True)
    ]
