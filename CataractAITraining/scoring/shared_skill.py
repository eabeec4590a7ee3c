"""The default score model, designed for about 25 trials with imbalanced scores.

No metric is selected by its p-value. Each is a noisy measurement of a latent skill that the criteria share, with a
loading that is shrunk toward its prior direction. A regression then corrects for the metrics' correlation, and lets
each criterion deviate toward its own steps and tools. The priors lose weight as the number of trials grows.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from CataractAILib.metrics.catalog import Metric
from CataractAILib.scoring.metric_priors import compute_criterion_direction, compute_general_direction, fit_features
from CataractAILib.scoring.score_model import (
    Feature,
    compute_level_probabilities,
    compute_normal_scores,
    reconcile_normal_scores,
)
from CataractAITraining.scoring.bayes import PARTICIPANT_VARIANCE_FRACTION, Prior, compute_posterior, whiten
from CataractAITraining.scoring.cohort import Cohort, average_ignoring_nan, round_up
from CataractAITraining.scoring.level_frequencies import compute_polyserial_factor, estimate_level_frequencies
from CataractAITraining.scoring.priors import resolve_metric

PRIOR_LOADING = 0.5  # a metric's correlation with skill, before any grade is seen
PRIOR_STRENGTH = 7  # of the prior loading, in graded trials
SPEED_FACTOR_FRACTION = 0.35  # of the tool totals' common factor: personal speed or detector bias, and not skill
# Prior mean and standard deviation, in standard deviations of a score. The first is narrow because four participants
# barely constrain a slope, and a fold that lost it would rank its held-out participant by the others' mean.
GENERAL_SLOPE = (0.6, 0.04)
CRITERION_SLOPE = (0.15, 0.12)
# The prior standard deviation of all individual weights together, for shared skill and for one criterion.
GENERAL_PRIOR_STD = 0.15
CRITERION_PRIOR_STD = 0.15
UNKNOWN_DIRECTION_STD_FACTOR = 2.0  # relative to a metric whose direction is known
_MIN_SPREAD = 0.25
_SPREAD_PER_ERROR = 0.78  # part of the error is the rounding to integer scores, which the cuts account for


@dataclass(frozen=True)
class SharedSkillFit:
    """One fit for each of a batch of rating tables, since the permutation test needs hundreds."""

    features: list[Feature]
    columns: list[int]
    loadings: np.ndarray  # (batch, features)
    weights: np.ndarray  # (batch, criteria, features)
    cuts: np.ndarray  # (batch, criteria, levels - 1)
    spread: np.ndarray  # (batch, criteria)

    def predict_probabilities(self, values: np.ndarray) -> np.ndarray:
        """Return (batch, trials, criteria, levels) probabilities for a cohort's (trials, metrics) `values`."""
        normal_scores, is_measured = compute_normal_scores(self.features, values[:, self.columns])
        reconciled = reconcile_normal_scores(self.features, normal_scores, is_measured, self.loadings[:, None])
        ability = reconciled @ self.weights.swapaxes(1, 2)
        return compute_level_probabilities(ability, self.cuts[:, None], self.spread[:, None], ndtr)


def fit_shared_skill(cohort: Cohort, is_training: np.ndarray, ratings: np.ndarray) -> SharedSkillFit:
    """Fit on the trials in the mask `is_training`. `ratings` is (batch, trials, criteria)."""
    features, columns = fit_features(list(map(resolve_metric, cohort.metric_names)), cohort.values[is_training])
    metrics = [resolve_metric(feature.name) for feature in features]
    design, is_measured = compute_normal_scores(features, cohort.values[is_training][:, columns])
    participants = cohort.participants[is_training]
    ratings = np.ascontiguousarray(ratings[:, is_training].swapaxes(1, 2))  # (batch, criteria, trials)
    targets = _standardize(ratings)
    skill = np.nan_to_num(average_ignoring_nan(targets, axis=1))
    whitened_design = whiten(design.T, participants).T

    prior_direction = compute_general_direction(metrics)
    whitened_skill = whiten(np.nan_to_num(_standardize(skill)), participants)
    loadings = _estimate_loadings(whitened_design, is_measured, whitened_skill, prior_direction)
    general_mean = GENERAL_SLOPE[0] * _normalize_direction(_remove_speed_factor(loadings, features), design)
    prior = _build_prior(
        metrics, general_mean, GENERAL_SLOPE[1] * _normalize_direction(prior_direction, design), GENERAL_PRIOR_STD
    )
    shared_weights, shared_dof = compute_posterior(whitened_design, whiten(skill, participants), prior)

    directions = np.array([compute_criterion_direction(metrics, criterion) for criterion in cohort.rubric.criteria])
    directions = _normalize_direction(directions, design)
    weights = []
    errors = []
    for criterion_index, direction in enumerate(directions - directions.mean(axis=0)):
        prior = _build_prior(
            metrics, CRITERION_SLOPE[0] * direction, CRITERION_SLOPE[1] * direction, CRITERION_PRIOR_STD
        )
        deviation = np.where(
            np.isnan(targets[:, criterion_index]), design @ prior.mean, targets[:, criterion_index] - skill
        )
        criterion_weights, dof = compute_posterior(whitened_design, whiten(deviation, participants), prior)
        weights.append(shared_weights + criterion_weights)
        residuals = targets[:, criterion_index] - weights[-1] @ design.T
        errors.append(_estimate_error(residuals, shared_dof + dof, participants))
    frequencies = estimate_level_frequencies(round_up(ratings), cohort.rubric)
    cuts = ndtri(frequencies.cumsum(axis=-1)[..., :-1])
    gain = compute_polyserial_factor(frequencies, cuts) * ~np.isnan(targets).all(axis=2)
    spread = _SPREAD_PER_ERROR * np.sqrt(np.stack(errors, axis=1)).clip(min=_MIN_SPREAD)
    return SharedSkillFit(features, columns, loadings, gain[..., None] * np.stack(weights, axis=1), cuts, spread)


def _estimate_loadings(
    design: np.ndarray, is_measured: np.ndarray, skill: np.ndarray, prior_direction: np.ndarray
) -> np.ndarray:
    """Return each metric's univariate slope on skill, which few trials constrain better than a joint regression."""
    effective_trial_count = np.square(skill).sum(axis=1, keepdims=True) * is_measured.mean(axis=0)
    return np.asarray(
        (skill @ design + PRIOR_STRENGTH * PRIOR_LOADING * prior_direction) / (effective_trial_count + PRIOR_STRENGTH)
    )


def _remove_speed_factor(loadings: np.ndarray, features: list[Feature]) -> np.ndarray:
    is_total = np.array([feature.may_be_partial for feature in features], dtype=bool)
    return np.asarray(
        loadings - SPEED_FACTOR_FRACTION * np.outer(loadings @ is_total / max(is_total.sum(), 1), is_total)
    )


def _standardize(ratings: np.ndarray) -> np.ndarray:
    """Standardize along the last axis. A constant row carries no information on skill, and becomes NaN."""
    centered = ratings - average_ignoring_nan(ratings, axis=-1)[..., None]
    deviation = np.sqrt(average_ignoring_nan(centered**2, axis=-1))[..., None]
    return np.asarray(centered / np.where(deviation > 1e-9, deviation, np.nan))


def _normalize_direction(direction: np.ndarray, design: np.ndarray) -> np.ndarray:
    """Scale `direction` so that its projection has unit variance, or less if its metrics cancel or are sparse."""
    size = np.maximum((direction @ design.T).std(axis=-1), np.linalg.norm(direction, axis=-1))
    return np.asarray(direction / np.where(size > 0, size, 1)[..., None])


def _build_prior(metrics: list[Metric], mean: np.ndarray, slope_root: np.ndarray, std: float) -> Prior:
    std_factors = np.array([1.0 if metric.better else UNKNOWN_DIRECTION_STD_FACTOR for metric in metrics])
    return Prior(mean, np.column_stack([slope_root, np.diag(std * std_factors / np.sqrt(max(len(metrics), 1)))]))


def _estimate_error(residuals: np.ndarray, dof: np.ndarray, participants: np.ndarray) -> np.ndarray:
    """Return the expected squared error for a new participant: the training error, corrected for optimism."""
    optimism = 1 + 2 * (dof + 1) / len(participants) + PARTICIPANT_VARIANCE_FRACTION / len(np.unique(participants))
    return np.asarray(np.nan_to_num(average_ignoring_nan(residuals**2, axis=1), nan=1.0) * optimism)
