import numpy as np
import pytest

from CataractAILib.domain.rubric import load_rubric
from CataractAITraining.scoring.leakage import find_derived_columns, is_named_as_grade
from CataractAITraining.scoring.synthetic import FAMILIES, generate_cohort

FUNCTIONS = {
    "copy": lambda grades: grades[:, 2],
    "sum": lambda grades: grades.sum(axis=1),
    "sum with two typos": lambda grades: grades.sum(axis=1) + (np.arange(len(grades)) < 2) * 7,
    "sum of three": lambda grades: grades[:, [0, 3, 5]].sum(axis=1),
    "rounded mean": lambda grades: grades.mean(axis=1).round(1),
    "whole mean": lambda grades: grades.mean(axis=1).round(),
    "percentage": lambda grades: (grades.sum(axis=1) * 2.5).round(),
    "weighted mean": lambda grades: (grades @ np.linspace(0.05, 0.2, 8)).round(2),
    "rank": lambda grades: (grades.sum(axis=1)[:, None] < grades.sum(axis=1)).sum(axis=1),
    "pass mark": lambda grades: grades.sum(axis=1) > np.median(grades.sum(axis=1)),
    "minimum": lambda grades: grades.min(axis=1),
    "geometric mean": lambda grades: (grades.prod(axis=1) ** (1 / 8)).round(3),
    "count of top grades": lambda grades: (grades == 5).sum(axis=1),
    "log of a subtotal": lambda grades: np.log(grades[:, :4].sum(axis=1)),
    "non-monotonic": lambda grades: np.sin(grades[:, 1] * 3),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_of_the_grades_is_found(cohort, name):
    values = np.column_stack([FUNCTIONS[name](cohort.ratings), cohort.values[:, 0]])
    values[-1, 0] = np.nan
    assert find_derived_columns(values, [cohort.ratings]).tolist() == [True, False]


@pytest.mark.parametrize("trials_per_participant", [2, 5, 20])
@pytest.mark.parametrize("seed", range(5))
def test_a_measurement_is_kept_however_well_it_correlates(seed, trials_per_participant):
    cohort = generate_cohort(FAMILIES["one shared skill"], seed, trials_per_participant=trials_per_participant)
    rng = np.random.default_rng(seed)
    total = cohort.ratings.sum(axis=1)
    close = total[:, None] + rng.normal(0, 0.1 * total.std(), (len(total), 10))  # r = 0.995
    counts = rng.poisson(np.exp((total.mean() - total) / total.std())[:, None], (len(total), 10))
    values = np.column_stack([cohort.values, close.round(2), counts, total == total.min(), np.zeros_like(total)])
    assert not find_derived_columns(values, [cohort.ratings, cohort.scores, *cohort.ratings_by_rater]).any()


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("grade_4", 3, True),
        ("estimate_14", 3, True),
        ("oscar_total", 80, True),
        ("total", 80, True),
        ("mean_score", 80, True),
        ("smith_score", 3, True),
        ("corneal_entry", 3, True),
        ("corneal_entry_s", 14, False),
        ("total_path_mm", 3, False),
        ("smoothness_score", 0.4, False),
        ("estimated_tilt_deg", 12, False),
    ],
)
def test_grades_are_recognized_by_name(name, value, expected):
    assert is_named_as_grade(name, np.array([value]), load_rubric()) is expected
