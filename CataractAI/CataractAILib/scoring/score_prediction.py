"""Estimates the scores of a setup's trials from any number of its grades."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from CataractAILib.domain.rubric import Rubric
from CataractAILib.metrics.catalog import Metric
from CataractAILib.scoring.economy import MIN_GRADED_TRIAL_COUNT, find_comparable_trials
from CataractAILib.scoring.grade_checks import CriterionCheck, check_criteria
from CataractAILib.scoring.ordinal_regression import fit_ordinal_regression
from CataractAILib.scoring.score_design import build_design
from CataractAILib.scoring.score_model import LevelSummary, summarize_probabilities


@dataclass(frozen=True)
class ScorePrediction:
    """The estimates of a cohort, and which of them may be shown."""

    estimates: LevelSummary  # (trials, criteria) arrays, including those that may not be shown
    is_shown: np.ndarray  # (trials, criteria)
    checks: list[CriterionCheck]  # by criterion


def predict_scores(
    metrics: Sequence[Metric], values: np.ndarray, rubric: Rubric, *, scores: np.ndarray, grading_order: Sequence[int]
) -> ScorePrediction | None:
    """Estimate every trial's scores, or return None with fewer than `MIN_GRADED_TRIAL_COUNT` usable graded trials.

    Args:
        metrics: The definition of each column of `values`.
        values: The (trials, metrics) measurements of one setup, NaN for none.
        rubric: The scale and criteria of `scores`.
        scores: The (trials, criteria) integer scores, NaN where not assessed.
        grading_order: The indices of the graded trials, earliest first. Other rows of `scores` are not read.
    """
    is_comparable = find_comparable_trials(metrics, values)
    order = np.array([index for index in grading_order if is_comparable[index]], dtype=int)
    if len(order) < MIN_GRADED_TRIAL_COUNT:
        return None
    design = build_design(metrics, values, rubric)
    checks = check_criteria(design, rubric, scores, order)
    probabilities = fit_ordinal_regression(design, rubric, scores, order).predict_probabilities(np.arange(len(values)))
    is_shown = np.outer(is_comparable, [check.withheld is None for check in checks])
    return ScorePrediction(summarize_probabilities(probabilities, list(rubric.levels)), is_shown, checks)
