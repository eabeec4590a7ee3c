"""The score model of Hisey et al.: metrics chosen by their correlation with a criterion, then ordinal regression."""

from collections.abc import Sequence

import numpy as np

from CataractAILib.metrics.bounding_box import LENS
from CataractAITraining.scoring.cohort import Cohort
from CataractAITraining.scoring.priors import resolve_metric
from CataractAITraining.statistics.agreement import compute_correlation_p, compute_spearman

SIGNIFICANCE = 0.05
MAX_METRICS = 5


def compute_correlations(values: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return Spearman's rho and its p-value for each column of (trials, metrics) `values` against `scores`."""
    rho = compute_spearman(values.T, scores)
    return rho, compute_correlation_p(rho, (~np.isnan(values.T + scores)).sum(axis=1))


def select_metrics(names: Sequence[str], values: np.ndarray, scores: np.ndarray) -> list[int]:
    """Select up to five significant tool metrics, or else the strongest, and the strongest significant lens metric."""
    rho, p = compute_correlations(values, scores)
    ranked_columns = [int(column) for column in np.argsort(-np.abs(rho), kind="stable") if not np.isnan(rho[column])]
    lens_columns = [column for column in ranked_columns if resolve_metric(names[column]).tool == LENS]
    tool_columns = [column for column in ranked_columns if column not in lens_columns]
    selected = [column for column in tool_columns if p[column] < SIGNIFICANCE][:MAX_METRICS] or tool_columns[:1]
    return selected + [column for column in lens_columns if p[column] < SIGNIFICANCE][:1] or lens_columns[:1]


def predict_paper_probabilities(cohort: Cohort, held_out: np.ndarray, *, select_on_all: bool) -> np.ndarray:
    """Return (held-out trials, criteria, levels) probabilities.

    With `select_on_all`, as in the paper, the held-out trials take part in the selection of metrics.
    """
    levels = list(cohort.rubric.levels)
    probabilities = np.zeros((held_out.sum(), len(cohort.rubric.criteria), len(levels)))
    for criterion_index, scores in enumerate(cohort.scores.T):
        train = ~held_out & ~np.isnan(scores)
        training_levels, ranks = np.unique(scores[train], return_inverse=True)  # mord needs levels with no gaps
        is_selection_trial = np.ones_like(train) if select_on_all else train
        columns = select_metrics(cohort.metric_names, cohort.values[is_selection_trial], scores[is_selection_trial])
        values = cohort.values[:, columns]
        values = values[:, ~np.isnan(values[train]).all(axis=0)]
        if not train.any():
            probabilities[:, criterion_index] = np.array(cohort.rubric.usual_shares) / sum(cohort.rubric.usual_shares)
        elif len(training_levels) == 1 or not values.size:
            probabilities[:, criterion_index, training_levels.astype(int) - levels[0]] = np.bincount(ranks) / len(ranks)
        else:
            probabilities[:, criterion_index, training_levels.astype(int) - levels[0]] = _fit_and_predict(
                values[train], ranks, values[held_out]
            )
    return probabilities


def _fit_and_predict(train: np.ndarray, ranks: np.ndarray, test: np.ndarray) -> np.ndarray:
    import mord

    mean = np.nanmean(train, axis=0)
    deviation = np.nanstd(train, axis=0)
    train, test = (np.nan_to_num((values - mean) / np.where(deviation > 0, deviation, 1)) for values in (train, test))
    return np.asarray(mord.LogisticAT(alpha=1.0).fit(train, ranks).predict_proba(test))
