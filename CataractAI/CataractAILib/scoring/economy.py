"""Ranks a setup's trials by economy of motion, with no grades, and selects the trials to grade."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import ndtri

from CataractAILib.core.constants import ERRORS, STEP_OF_TOOL
from CataractAILib.metrics.catalog import Metric
from CataractAILib.scoring.metric_priors import compute_general_direction, fit_features
from CataractAILib.scoring.score_model import INTERVAL_COVERAGE, compute_normal_scores, reconcile_normal_scores

MIN_RANKED_TRIAL_COUNT = 8
MIN_GRADED_TRIAL_COUNT = 5
ERROR_BY_METRIC = {f"{error}_errors": error for error in ERRORS}
_NON_MOTION_SUFFIXES = ("max_decentration_mm", "tilted_time_s", *ERROR_BY_METRIC)
_PRIOR_LOADING = 0.5  # a metric's assumed correlation with skill, for imputation
_PRIOR_RESIDUAL_VARIANCE = 1 - _PRIOR_LOADING**2
_PRIOR_DEGREES_OF_FREEDOM = 10
_REPEATED_PARTICIPANT_COST = 10.0  # in percentile points, for each graded trial of the same participant


@dataclass(frozen=True)
class NormalizedMetrics:
    """The metrics that vary in a cohort, as normal scores with missed detections imputed."""

    metrics: list[Metric]
    normal_scores: np.ndarray  # (trials, metrics)
    is_measured: np.ndarray  # (trials, metrics)


@dataclass(frozen=True)
class Ranking:
    """Arrays with one element per trial, NaN where the trial is not ranked. Higher is more economical."""

    index: np.ndarray  # a weighted mean of normal scores
    percentile: np.ndarray
    low: np.ndarray  # the bounds of the percentile's 90% interval
    high: np.ndarray


def is_economy_metric(metric: Metric) -> bool:
    """Return whether `metric` is a total of time or motion with a known direction."""
    return metric.kind == "total" and metric.better is not None and not metric.name.endswith(_NON_MOTION_SUFFIXES)


def find_comparable_trials(metrics: Sequence[Metric], values: np.ndarray) -> np.ndarray:
    """Return the mask of the rows of `values` (trials, metrics) that have a positive economy metric."""
    columns = [column for column, metric in enumerate(metrics) if is_economy_metric(metric)]
    return np.asarray((values[:, columns] > 0).any(axis=1))


def normalize_metrics(metrics: Sequence[Metric], values: np.ndarray) -> NormalizedMetrics:
    """Convert `values` (trials, metrics), with NaN for none, to normal scores among the comparable trials."""
    values = np.where(find_comparable_trials(metrics, values)[:, None], values, np.nan)
    features, columns = fit_features(metrics, values)
    varying_metrics = [metrics[column] for column in columns]
    normal_scores, is_measured = compute_normal_scores(features, values[:, columns])
    loadings = _PRIOR_LOADING * compute_general_direction(varying_metrics)
    reconciled = reconcile_normal_scores(features, normal_scores, is_measured, loadings)
    return NormalizedMetrics(varying_metrics, reconciled, is_measured)


def rank_trials(metrics: Sequence[Metric], values: np.ndarray, step: str | None = None) -> Ranking:
    """Rank the rows of `values` on `step`, or overall. Fewer than `MIN_RANKED_TRIAL_COUNT` trials are not ranked."""
    columns = [
        column
        for column, metric in enumerate(metrics)
        if is_economy_metric(metric) and step in (None, _get_step(metric))
    ]
    normalized = normalize_metrics([metrics[column] for column in columns], values[:, columns])
    is_ranked = normalized.is_measured.any(axis=1)
    if is_ranked.sum() < MIN_RANKED_TRIAL_COUNT:
        return Ranking(*np.full((4, len(values)), np.nan))

    weights = compute_general_direction(normalized.metrics)
    index = np.where(is_ranked, normalized.normal_scores @ weights / np.abs(weights).sum(), np.nan)
    margin = ndtri((1 + INTERVAL_COVERAGE) / 2) * _estimate_standard_errors(normalized, np.sign(weights))
    sorted_index = np.sort(index[is_ranked])
    return Ranking(
        index=index,
        percentile=_compute_percentiles(sorted_index, index),
        low=_compute_percentiles(sorted_index, index - margin),
        high=_compute_percentiles(sorted_index, index + margin),
    )


def select_trials_to_grade(percentiles: np.ndarray, is_graded: np.ndarray, participants: np.ndarray) -> list[int]:
    """Return the indices of the ungraded trials that spread the grades most evenly over `percentiles`.

    They complete the first `MIN_GRADED_TRIAL_COUNT` grades, or else add as many again. Of trials with similar
    percentiles, one by a participant with fewer grades is preferred.
    """
    is_ranked = ~np.isnan(percentiles)
    graded_percentiles = percentiles[is_graded & is_ranked]
    is_candidate = is_ranked & ~is_graded
    missing_count = MIN_GRADED_TRIAL_COUNT - len(graded_percentiles)
    selection_count = min(missing_count if missing_count > 0 else MIN_GRADED_TRIAL_COUNT, int(is_candidate.sum()))
    if not selection_count:
        return []
    target_count = len(graded_percentiles) + selection_count
    targets = 100 * (np.arange(target_count) + 0.5) / target_count
    _, covered_targets = linear_sum_assignment(np.square(graded_percentiles[:, None] - targets))

    grade_counts = np.bincount(participants, weights=is_graded)
    selected = []
    for target in np.delete(targets, covered_targets):
        costs = np.abs(percentiles - target) + _REPEATED_PARTICIPANT_COST * grade_counts[participants]
        trial_index = int(np.where(is_candidate, costs, np.inf).argmin())
        is_candidate[trial_index] = False
        grade_counts[participants[trial_index]] += 1
        selected.append(trial_index)
    return selected


def _get_step(metric: Metric) -> str | None:
    return metric.step or STEP_OF_TOOL.get(metric.tool or "")


def _estimate_standard_errors(normalized: NormalizedMetrics, signs: np.ndarray) -> np.ndarray:
    """Return each index's standard error. The metrics of one tool or step count as one measurement."""
    _, groups = np.unique([metric.tool or metric.step or "" for metric in normalized.metrics], return_inverse=True)
    membership = np.eye(groups.max() + 1)[groups]
    metric_counts = normalized.is_measured @ membership
    signed_scores = normalized.normal_scores * signs * normalized.is_measured
    group_scores = signed_scores @ membership / metric_counts.clip(min=1)
    has_group = metric_counts > 0
    group_counts = has_group.sum(axis=1).clip(min=1)
    trial_means = group_scores.sum(axis=1) / group_counts
    residual_sum = np.square((group_scores - trial_means[:, None]) * has_group).sum()
    degrees_of_freedom = (group_counts - 1).sum() + _PRIOR_DEGREES_OF_FREEDOM
    variance = (residual_sum + _PRIOR_DEGREES_OF_FREEDOM * _PRIOR_RESIDUAL_VARIANCE) / degrees_of_freedom
    return np.asarray(np.sqrt(variance / group_counts))


def _compute_percentiles(sorted_index: np.ndarray, index: np.ndarray) -> np.ndarray:
    mid_ranks = (np.searchsorted(sorted_index, index, "left") + np.searchsorted(sorted_index, index, "right")) / 2
    return np.where(np.isnan(index), np.nan, 100 * mid_ranks / len(sorted_index))
