"""Estimates how often a cohort's raters give each level of each criterion, from few trials."""

import numpy as np
from scipy.special import gammaln, softmax

from CataractAILib.domain.rubric import Rubric

# Mixture weights by prior strength, in graded trials: the prior mean is either close to the truth or far from it.
_RUBRIC_PRIOR_MIXTURE = {16.0: 0.9, 1.0: 0.1}  # the rubric's frequencies, as a prior for the cohort's
_POOLED_PRIOR_MIXTURE = {60.0: 0.9, 8.0: 0.1}  # the frequencies over all criteria, as a prior for one criterion's


def estimate_level_frequencies(scores: np.ndarray, rubric: Rubric) -> np.ndarray:
    """Return (batch, criteria, levels) frequencies from (batch, criteria, trials) integer `scores`.

    A criterion with a constant score is not pooled with the others, so that level keeps most of the frequency.
    """
    counts = np.stack([(scores == level).sum(axis=2) for level in rubric.levels], axis=-1)
    default_frequencies = np.array(rubric.usual_shares) / sum(rubric.usual_shares)
    used_level_count = (counts > 0).sum(axis=-1, keepdims=True)
    is_varied = used_level_count > 1
    pooled = (counts * is_varied).sum(axis=1, keepdims=True) / is_varied.sum(axis=1, keepdims=True).clip(min=1)
    frequencies = _shrink_to_prior(
        counts, _shrink_to_prior(pooled, default_frequencies, _RUBRIC_PRIOR_MIXTURE), _POOLED_PRIOR_MIXTURE
    )
    return np.where(used_level_count == 1, _shrink_to_prior(counts, default_frequencies, {1.0: 1.0}), frequencies)


def compute_polyserial_factor(frequencies: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """Return the ratio of a metric's correlation with latent ability to that with the discretized scores."""
    level_indices = np.arange(frequencies.shape[-1])
    deviation = np.sqrt(frequencies @ level_indices**2 - (frequencies @ level_indices) ** 2)
    densities = np.exp(-(cuts**2) / 2) / np.sqrt(2 * np.pi)
    return np.asarray(deviation / densities.sum(axis=-1))


def _shrink_to_prior(counts: np.ndarray, prior_mean: np.ndarray, mixture: dict[float, float]) -> np.ndarray:
    """Return the posterior mean under a mixture of Dirichlet priors, so that counts can overrule `prior_mean`."""
    total = counts.sum(axis=-1, keepdims=True)
    means = []
    log_evidence = []
    for prior_strength, mixture_weight in mixture.items():
        means.append((prior_strength * prior_mean + counts) / (prior_strength + total))
        log_likelihood = (gammaln(prior_strength * prior_mean + counts) - gammaln(prior_strength * prior_mean)).sum(
            axis=-1, keepdims=True
        )
        log_evidence.append(
            np.log(mixture_weight) + gammaln(prior_strength) - gammaln(prior_strength + total) + log_likelihood
        )
    return np.asarray((softmax(np.array(log_evidence), axis=0) * np.array(means)).sum(axis=0))
