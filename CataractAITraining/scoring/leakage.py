"""Finds the columns of a metrics table that hold grades, or a function of them, and would predict themselves.

The tests by value ask for an exact relation, up to the column's rounding, that chance could not give. A measurement
has noise of its own, so it fails them however well it correlates.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import chdtri, gammaln

from CataractAILib.domain.rubric import Rubric
from CataractAITraining.scoring.criterion_headings import match_heading

_GRADE_WORD = re.compile(r"grade[sdr]?|grading|ratings?|raters?|oscar|osacss|osats|grs|rubric")
_SCORE_WORD = re.compile(r"scores?|estimate[sd]?|predicted|expert|criterion|criteria|marks?|points")
_AGGREGATE_WORD = re.compile(r"totals?|subtotal|sum|mean|average|avg|median|overall|global|final|percent(age)?|pct")
_MAX_FALSE_POSITIVE_RATE = 1e-5  # that an unrelated column passes one test
_MAX_UNEXPLAINED_FRACTION = 0.02  # of a column's variance, at the upper end of its 99.9% interval
_MIN_COPIED_FRACTION = 0.8  # a copy may have typing errors, or predate a few corrected grades
_MIN_UNTIED_ROWS = 20
_MAX_DECIMALS = 6
_MAX_LEVELS = 10
_MAX_SAMPLE_ROWS = 400


def is_named_as_grade(name: str, values: np.ndarray, rubric: Rubric) -> bool:
    """Classify by the column key `name`. An ambiguous one, such as `eye_rolling`, also needs `values` on the scale."""
    tokens = re.findall(r"[^\W\d_]+", name)
    if any(map(_GRADE_WORD.fullmatch, tokens)):
        return True
    if tokens and all(_SCORE_WORD.fullmatch(token) or _AGGREGATE_WORD.fullmatch(token) for token in tokens):
        return True
    nonzero_values = values[np.isfinite(values) & (values != 0)]
    if not np.all((nonzero_values >= min(rubric.levels)) & (nonzero_values <= max(rubric.levels))):
        return False
    match = match_heading(name, rubric)
    return match.index is not None or match.conflict is not None or any(map(_SCORE_WORD.fullmatch, tokens))


def find_derived_columns(values: np.ndarray, grade_tables: Sequence[np.ndarray]) -> np.ndarray:
    """Return a mask of the columns of `values` (trials, metrics) that are functions of one of `grade_tables`.

    Each grade table is (trials, criteria), with NaN where not assessed.
    """
    is_derived = np.zeros(values.shape[1], dtype=bool)
    for grades in grade_tables:
        is_usable = np.isfinite(values) & np.isfinite(grades).any(axis=1, keepdims=True)
        columns_by_mask = defaultdict(list)
        for column in np.flatnonzero(~is_derived):
            columns_by_mask[is_usable[:, column].tobytes()].append(column)
        for columns in columns_by_mask.values():
            rows = np.flatnonzero(is_usable[:, columns[0]])[:_MAX_SAMPLE_ROWS]
            if len(rows) >= 3:
                is_derived[columns] = _test_columns(values[np.ix_(rows, columns)], grades[rows])
    return is_derived


def _test_columns(values: np.ndarray, grades: np.ndarray) -> np.ndarray:
    grades = grades[:, np.isfinite(grades).any(axis=0)]
    filled = np.nan_to_num(grades)
    summaries = np.column_stack(list(_summarize_grades(grades))).round(9)
    half_step = _find_rounding_step(values) / 2
    counts = [np.unique(column, return_counts=True)[1] for column in values.T]
    level_count = np.array([len(value_counts) for value_counts in counts])
    collision_probability = np.array([np.square(value_counts / len(values)).sum() for value_counts in counts])
    order_probability = np.exp([gammaln(value_counts + 1).sum() - gammaln(len(values) + 1) for value_counts in counts])

    is_derived = _is_function_of(values, np.sort(filled, axis=1), collision_probability)
    for summary in summaries.T:
        is_derived |= _is_copy_of(values, summary, half_step)
        is_derived |= _is_function_of(values, summary[:, None], collision_probability)
        is_derived |= _is_monotonic_in(values, summary) & (order_probability < _MAX_FALSE_POSITIVE_RATE)
    level_counts = (filled[:, :, None] == np.unique(filled)[:_MAX_LEVELS]).sum(axis=1)
    for design in (filled, level_counts, *(summary[:, None] for summary in summaries.T)):
        is_derived |= _is_linear_in(values, design, half_step) & (level_count > 2)
    with np.errstate(all="ignore"):
        for invert in (np.log, np.exp, np.square, np.sqrt, np.reciprocal):
            error = np.abs(invert(values + half_step) - invert(values))
            for design in (filled, level_counts):
                is_derived |= _is_linear_in(invert(values), design, error) & (level_count > 2)
    return np.asarray(is_derived & (level_count > 1))


def _summarize_grades(grades: np.ndarray) -> Iterator[np.ndarray]:
    yield from np.nan_to_num(grades).T
    for aggregate in (np.nansum, np.nanmean, np.nanmedian, np.nanmin, np.nanmax):
        yield aggregate(grades, axis=1)


def _find_rounding_step(values: np.ndarray) -> np.ndarray:
    steps = np.full(values.shape[1], 10.0**-_MAX_DECIMALS)
    for decimals in reversed(range(_MAX_DECIMALS)):
        steps[(np.abs(values - values.round(decimals)) < 1e-9).all(axis=0)] = 10.0**-decimals
    return steps


def _is_copy_of(values: np.ndarray, summary: np.ndarray, half_step: np.ndarray) -> np.ndarray:
    """Test for equality in every row, or in most rows both at and away from the commonest value."""
    differences = values - summary[:, None]
    tolerance = np.where(half_step < 0.5, half_step, 0) + 1e-9
    is_equal = np.abs(differences) <= tolerance
    levels, counts = np.unique(summary, return_counts=True)
    is_uncommon = summary != levels[counts.argmax()]
    if is_uncommon.sum() < 8:
        return np.asarray(is_equal.all(axis=0))
    return np.asarray(np.minimum(is_equal.mean(axis=0), is_equal[is_uncommon].mean(axis=0)) >= _MIN_COPIED_FRACTION)


def _is_function_of(values: np.ndarray, keys: np.ndarray, collision_probability: np.ndarray) -> np.ndarray:
    """Test that rows with equal `keys` have equal values, in more rows than chance allows."""
    _, first_rows, groups = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    group_rows = first_rows[groups.ravel()]
    group_values = values[group_rows]
    differences = np.abs(values - group_values)
    is_consistent = (differences < 1e-9).all(axis=0)
    return np.asarray(
        is_consistent & (collision_probability ** (len(values) - len(first_rows)) < _MAX_FALSE_POSITIVE_RATE)
    )


def _is_monotonic_in(values: np.ndarray, summary: np.ndarray) -> np.ndarray:
    """Test for the same order and ties. Among few rows with no ties, a good measurement can have that order too."""
    if len(summary) < _MIN_UNTIED_ROWS and len(summary) - len(np.unique(summary)) < 3:
        return np.zeros(values.shape[1], dtype=bool)
    order = np.argsort(summary)
    steps = np.diff(values[order], axis=0)
    keeps_ties = (np.abs(steps[np.diff(summary[order]) == 0]) < 1e-9).all(axis=0)
    return np.asarray(keeps_ties & ((steps > -1e-9).all(axis=0) | (steps < 1e-9).all(axis=0)))


def _is_linear_in(values: np.ndarray, design: np.ndarray, rounding_error: np.ndarray) -> np.ndarray:
    """Test that a least-squares fit leaves no more than `rounding_error`, and almost none of the variance."""
    is_finite = (np.abs(values) < 1e100).all(axis=0)
    centered = np.where(is_finite, values, 0)
    centered = centered - centered.mean(axis=0)
    design = design - design.mean(axis=0)
    coefficients, _, rank, _ = np.linalg.lstsq(design, centered, rcond=1e-9)
    degrees_of_freedom = len(values) - rank - 1
    if degrees_of_freedom < 3:
        return np.zeros(values.shape[1], dtype=bool)
    residual_sum = np.square(centered - design @ coefficients).sum(axis=0)
    typical_error = np.median(np.broadcast_to(rounding_error, values.shape), axis=0)
    is_within_rounding = np.sqrt(residual_sum / len(values)) <= typical_error
    # A fit can pass through any `rank` outliers, so the largest deviations are no evidence.
    typical_variance = np.sort(np.square(centered - np.median(centered, axis=0)), axis=0)[: -rank - 1].mean(axis=0)
    is_explained = residual_sum / chdtri(degrees_of_freedom, 0.999) < _MAX_UNEXPLAINED_FRACTION * typical_variance
    return np.asarray(is_finite & is_within_rounding & is_explained)
