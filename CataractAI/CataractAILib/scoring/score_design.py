"""Builds the ordinal regression's predictors and priors from a cohort's metrics."""

from collections.abc import Sequence

import numpy as np

from CataractAILib.core.constants import CAPSULORHEXIS
from CataractAILib.domain.rubric import Criterion, Rubric
from CataractAILib.metrics.catalog import Metric
from CataractAILib.scoring.economy import ERROR_BY_METRIC, normalize_metrics
from CataractAILib.scoring.metric_priors import compute_criterion_direction, compute_general_direction
from CataractAILib.scoring.ordinal_regression import Design

# Prior (mean, standard deviation) of weights, in standard deviations of a criterion's noise.
_SHARED_SLOPE = (0.9, 0.2)  # on the metrics' general direction
_CRITERION_SLOPE = (0.0, 0.15)  # a criterion's deviation from that
_RELEVANCE_SLOPE = (0.2, 0.15)  # on the metrics of the criterion's own steps and tools
_FREE_WEIGHT_STD = 0.45  # of all the metrics' individual weights together
_MAX_COMPONENT_COUNT = 30
# The loss of ability per doubling of one plus the error count. It is fixed, so that no grades can reverse its sign.
_ERROR_PENALTIES = {"smoothness": 0.25, "red_reflex": 0.25, "radial_extension": 0.5, "tear": 1.0}


def build_design(metrics: Sequence[Metric], values: np.ndarray, rubric: Rubric) -> Design:
    """Build the design for `values` (trials, metrics), which are NaN for none. It does not depend on any grade."""
    columns = [column for column, metric in enumerate(metrics) if metric.name not in ERROR_BY_METRIC]
    normalized = normalize_metrics([metrics[column] for column in columns], values[:, columns])
    is_comparable = normalized.is_measured.any(axis=1)
    normal_scores = normalized.normal_scores

    def project(directions: np.ndarray) -> np.ndarray:
        """Scale each row's projection to unit variance, or less if its metrics cancel."""
        projections = normal_scores @ directions.T
        variance = np.square(projections).sum(axis=0) / max(is_comparable.sum(), 1)
        scale = np.sqrt(np.maximum(variance, np.square(directions).sum(axis=1)))
        return np.asarray(projections / np.where(scale > 0, scale, 1))

    general = project(compute_general_direction(normalized.metrics)[None])
    directions = np.array([compute_criterion_direction(normalized.metrics, criterion) for criterion in rubric.criteria])
    relevant = project(directions)
    relevant -= relevant.mean(axis=1, keepdims=True)
    _, _, axes = np.linalg.svd(normal_scores, full_matrices=False)
    components = normal_scores @ axes[:_MAX_COMPONENT_COUNT].T / np.sqrt(max(len(normalized.metrics), 1))

    identity = np.eye(len(rubric.criteria))
    blocks = [
        (general[:, None], _SHARED_SLOPE),
        (general[:, None] * identity, _CRITERION_SLOPE),
        (relevant[:, None] * identity, _RELEVANCE_SLOPE),
        (components[:, None], (0.0, _FREE_WEIGHT_STD)),
    ]
    predictors = [np.broadcast_to(block, (len(values), len(identity), block.shape[-1])) for block, _ in blocks]
    priors = np.array([prior for block, prior in blocks for _ in range(block.shape[-1])])
    offsets = _compute_error_offsets(metrics, values, rubric)
    return Design(np.concatenate(predictors, axis=-1), offsets, prior_mean=priors[:, 0], prior_std=priors[:, 1])


def _compute_error_offsets(metrics: Sequence[Metric], values: np.ndarray, rubric: Rubric) -> np.ndarray:
    offsets = np.zeros((len(values), len(rubric.criteria)))
    for column, metric in enumerate(metrics):
        if error := ERROR_BY_METRIC.get(metric.name):
            counts = np.nan_to_num(values[:, column]).clip(min=0)
            is_affected = [_is_affected(criterion, metric.name) for criterion in rubric.criteria]
            offsets -= _ERROR_PENALTIES[error] * np.outer(np.log2(1 + counts), is_affected)
    return offsets


def _is_affected(criterion: Criterion, error_metric: str) -> bool:
    if error_metric in criterion.measurements:
        return True
    if ERROR_BY_METRIC[error_metric] == "red_reflex":
        return "tilted_time_s" in criterion.measurements
    return CAPSULORHEXIS in criterion.steps
