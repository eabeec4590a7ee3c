"""Measures the ranking and the estimates of `skill predict` on the synthetic cohort families."""

import numpy as np
import pandas as pd
from scipy.stats import spearmanr

from CataractAILib.scoring.economy import rank_trials, select_trials_to_grade
from CataractAILib.scoring.score_prediction import predict_scores
from CataractAITraining.scoring.priors import resolve_metric
from CataractAITraining.scoring.synthetic import FAMILIES, PURE_NOISE, CohortFamily, generate_cohort

FIRST_TEST_SEED = 20_000  # the model was developed on seeds under 1,000
GRADE_COUNTS = (5, 25)
_PARTICIPANT_COUNT = 10


def measure_predictions(cohort_count: int = 20, first_seed: int = FIRST_TEST_SEED) -> pd.DataFrame:
    """Return the means over `cohort_count` cohorts for each family, and over all families with a signal."""
    means = {}
    for family_index, (name, family) in enumerate((FAMILIES | PURE_NOISE).items()):
        seeds = first_seed + family_index * cohort_count + np.arange(cohort_count)
        means[name] = pd.DataFrame([evaluate_cohort(family, int(seed)) for seed in seeds]).mean()
    table = pd.DataFrame(means).T
    table.loc["all with a signal"] = table.loc[list(FAMILIES)].mean()
    return table


def evaluate_cohort(family: CohortFamily, seed: int) -> dict[str, float]:
    """Grade the suggested trials of 50, five at a time, and test on the 25 that are never graded.

    Errors and coverage include the estimates of withdrawn criteria.
    """
    cohort = generate_cohort(family, seed, participant_count=_PARTICIPANT_COUNT)
    metrics = [resolve_metric(name) for name in cohort.metric_names]
    ranking = rank_trials(metrics, cohort.values)
    order: list[int] = []
    is_graded = np.zeros(len(cohort.trials), dtype=bool)
    while len(order) < max(GRADE_COUNTS):
        order += select_trials_to_grade(ranking.percentile, is_graded, cohort.participants)
        is_graded[order] = True

    results = {"spearman": spearmanr(ranking.index, cohort.ratings.mean(axis=1), nan_policy="omit").statistic}
    test_scores = cohort.scores[~is_graded]
    for count in GRADE_COUNTS:
        prediction = predict_scores(
            metrics, cohort.values, cohort.rubric, scores=cohort.scores, grading_order=order[:count]
        )
        assert prediction is not None
        estimates = prediction.estimates
        low = estimates["low"][~is_graded]
        high = estimates["high"][~is_graded]
        constants = np.median(cohort.scores[order[:count]], axis=0)
        results |= {
            f"mae_{count}": np.abs(estimates["score"][~is_graded] - test_scores).mean(),
            f"constant_{count}": np.abs(constants - test_scores).mean(),
            f"coverage_{count}": ((low <= test_scores) & (test_scores <= high)).mean(),
            f"levels_{count}": (high - low + 1).mean(),
            f"withdrawn_{count}": np.mean([check.withheld is not None for check in prediction.checks]),
        }
    return results
