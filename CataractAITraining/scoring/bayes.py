"""Bayesian linear regression with an informative prior, averaged over a grid of hyperparameters by their evidence."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import softmax

PARTICIPANT_VARIANCE_FRACTION = (
    0.25  # of the unexplained variance: one participant's trials are not independent evidence
)
_MEAN_MULTIPLIER_WEIGHTS = {1.0: 0.9998, 0.0: 0.0001, -1.0: 0.0001}  # the prior mean is right, irrelevant or reversed
_SCALE_WEIGHTS = {0.5: 0.4, 1.0: 0.45, 2.0: 0.12, 4.0: 0.03}  # by multiplier of the prior's standard deviation
_NOISE_VARIANCES = (0.05, 0.1, 0.2, 0.4, 0.8)  # for targets of variance 1 at most


@dataclass(frozen=True)
class Prior:
    """A Gaussian prior on the regression weights."""

    mean: np.ndarray  # (features,) or (batch, features)
    root: np.ndarray  # (features, any): the covariance is root @ root.T


def compute_posterior(design: np.ndarray, targets: np.ndarray, prior: Prior) -> tuple[np.ndarray, np.ndarray]:
    """Return the posterior mean weights (batch, features) and the effective degrees of freedom (batch,).

    `design` (trials, features) and `targets` (batch, trials) must have been passed through `whiten`.
    """
    left, singular, right = np.linalg.svd(design @ prior.root, full_matrices=False)

    scales, noises = np.array(list(product(_SCALE_WEIGHTS, _NOISE_VARIANCES))).T
    signal = np.outer(scales, singular) ** 2
    variance = signal + noises[:, None]
    log_determinant = np.log(variance).sum(axis=1) + (len(design) - 1 - len(singular)) * np.log(noises)
    log_constant = np.log([_SCALE_WEIGHTS[scale] for scale in scales]) - 0.5 * log_determinant
    projections = []
    log_evidence = []
    for multiplier, mixture_weight in _MEAN_MULTIPLIER_WEIGHTS.items():
        residuals = targets - multiplier * prior.mean @ design.T
        projection = residuals @ left
        orthogonal_sum = np.square(residuals).sum(axis=1) - np.square(projection).sum(axis=1)
        squared_distance = projection**2 @ (1 / variance).T + orthogonal_sum[:, None] / noises
        projections.append(projection)
        log_evidence.append(np.log(mixture_weight) + log_constant - 0.5 * squared_distance)

    posterior_weights = softmax(np.array(log_evidence), axis=(0, 2))
    gains = scales[:, None] ** 2 * singular / variance
    updates = ((posterior_weights @ gains) * np.array(projections)).sum(axis=0) @ right @ prior.root.T
    expected_multiplier = np.array(list(_MEAN_MULTIPLIER_WEIGHTS)) @ posterior_weights.sum(axis=2)
    weights = expected_multiplier[:, None] * prior.mean + updates
    degrees_of_freedom = posterior_weights.sum(axis=0) @ (signal / variance).sum(axis=1)
    return weights, degrees_of_freedom


def whiten(values: np.ndarray, participants: np.ndarray) -> np.ndarray:
    """Decorrelate the errors of each participant's trials in (..., trials) `values`, and remove the mean."""
    membership = participants[:, None] == np.unique(participants)
    trial_counts = membership @ membership.sum(axis=0)
    within_fraction = 1 - PARTICIPANT_VARIANCE_FRACTION
    mean_gain = np.sqrt(within_fraction / (within_fraction + PARTICIPANT_VARIANCE_FRACTION * trial_counts))
    participant_sums = values @ membership @ membership.T
    independent = (values - participant_sums * (1 - mean_gain) / trial_counts) / np.sqrt(within_fraction)
    intercept = (independent @ mean_gain)[..., None] * mean_gain / (mean_gain @ mean_gain)
    return np.asarray(independent - intercept)
