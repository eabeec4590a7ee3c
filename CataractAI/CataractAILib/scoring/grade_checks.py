"""Tests each grade against the estimate from the earlier grades, and withdraws the criteria that fail."""

from dataclasses import dataclass

import numpy as np

from CataractAILib.domain.rubric import Rubric
from CataractAILib.scoring.economy import MIN_GRADED_TRIAL_COUNT
from CataractAILib.scoring.ordinal_regression import Design, fit_ordinal_regression
from CataractAILib.scoring.score_model import summarize_probabilities

MIN_CRITERION_GRADE_COUNT = 3
_REFIT_DIVISOR = 15  # after n grades, the next n // 15 are tested on one fit, which bounds the run time
_USEFUL_CORRELATION = 0.48  # of ability with a criterion's scores; the alternative hypothesis is 0
_POOLED_VARIANCE_RATIO = 0.6  # of the mean correlation over criteria, to one criterion's
_MAX_POOLED_EVIDENCE = 2.5  # a log likelihood ratio; the bound lets a criterion's own grades overrule the others'
_WITHDRAWAL_EVIDENCE = -np.log(10)
_MIN_TESTED_COUNT = 15  # for the comparison of errors
_EXCESS_ERROR_Z = 2.0


@dataclass(frozen=True)
class CriterionCheck:
    """The running accuracy of one criterion's estimates."""

    grade_count: int
    tested_count: int  # the grades that followed the first `MIN_GRADED_TRIAL_COUNT` trials
    mae: float | None
    constant_mae: float | None  # of the median of the earlier grades
    withheld: str | None  # why its estimates may not be shown


def check_criteria(design: Design, rubric: Rubric, scores: np.ndarray, order: np.ndarray) -> list[CriterionCheck]:
    """Replay the rows `order` of `scores` (trials, criteria), and return a check for each criterion."""
    grades = scores[order]
    abilities = np.empty(grades.shape)
    estimates = np.full(grades.shape, np.nan)
    constants = np.full(grades.shape, np.nan)
    start = 0
    while start < len(order):
        stop = start + max(start // _REFIT_DIVISOR, 1)
        fit = fit_ordinal_regression(design, rubric, scores, order[:start])
        abilities[start:stop] = fit.predict_ability(order[start:stop])
        if start >= MIN_GRADED_TRIAL_COUNT:
            probabilities = fit.predict_probabilities(order[start:stop])
            estimates[start:stop] = summarize_probabilities(probabilities, list(rubric.levels))["score"]
            constants[start:stop] = [_compute_median_level(column) for column in grades[:start].T]
        start = stop

    evidence = np.array([_compute_evidence(*columns) for columns in zip(abilities.T, grades.T, strict=True)])
    varying_count = max(sum(_has_variation(column) for column in grades.T), 1)
    varying_sum = sum(value for value, column in zip(evidence, grades.T, strict=True) if _has_variation(column))
    pooled_evidence = varying_sum / varying_count / _POOLED_VARIANCE_RATIO
    evidence += np.clip(pooled_evidence, -_MAX_POOLED_EVIDENCE, _MAX_POOLED_EVIDENCE)
    return [
        _check_criterion(grades[:, column], estimates[:, column], constants[:, column], evidence[column])
        for column in range(len(rubric.criteria))
    ]


def _compute_median_level(grades: np.ndarray) -> float:
    grades = grades[~np.isnan(grades)]
    return float(np.ceil(np.median(grades))) if len(grades) else np.nan


def _has_variation(values: np.ndarray) -> bool:
    return len(np.unique(values[~np.isnan(values)].round(9))) > 1


def _compute_evidence(abilities: np.ndarray, grades: np.ndarray) -> float:
    """Return the log likelihood ratio of `_USEFUL_CORRELATION` to no correlation, by a normal approximation."""
    is_assessed = ~np.isnan(grades)
    correlation = 0.0
    if _has_variation(grades) and _has_variation(abilities[is_assessed]):
        correlation = np.corrcoef(abilities[is_assessed], grades[is_assessed])[0, 1]
    precision = max(int(is_assessed.sum()) - 3, 0)
    return float(precision * _USEFUL_CORRELATION * (correlation - _USEFUL_CORRELATION / 2))


def _check_criterion(
    grades: np.ndarray, estimates: np.ndarray, constants: np.ndarray, evidence: float
) -> CriterionCheck:
    grade_count = int((~np.isnan(grades)).sum())
    is_tested = ~np.isnan(grades - constants)
    errors = np.abs(grades - estimates)[is_tested]
    constant_errors = np.abs(grades - constants)[is_tested]
    withheld = None
    if grade_count < MIN_CRITERION_GRADE_COUNT:
        withheld = f"It has {grade_count} of the {MIN_CRITERION_GRADE_COUNT} grades that it needs."
    elif evidence < _WITHDRAWAL_EVIDENCE:
        withheld = f"Withdrawn: its {grade_count} grades do not follow the metrics."
    elif _is_significantly_positive(errors - constant_errors):
        withheld = f"Withdrawn: a constant guess was more accurate on {len(errors)} grades."
    return CriterionCheck(
        grade_count=grade_count,
        tested_count=len(errors),
        mae=float(errors.mean()) if len(errors) else None,
        constant_mae=float(constant_errors.mean()) if len(errors) else None,
        withheld=withheld,
    )


def _is_significantly_positive(differences: np.ndarray) -> bool:
    if len(differences) < _MIN_TESTED_COUNT:
        return False
    return bool(differences.mean() > _EXCESS_ERROR_Z * differences.std(ddof=1) / np.sqrt(len(differences)))
