"""A Bayesian ordered probit over all criteria at once, fitted by Laplace approximation.

A criterion's latent ability is `design @ weights + offset`, plus a trial effect that the criteria share, plus unit
noise. The criterion's cuts divide it into levels. The parameter vector is the cuts, by criterion, then the weights.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag
from scipy.special import ndtr, ndtri

from CataractAILib.domain.rubric import Rubric

TRIAL_EFFECT_STD = 0.85
_ABILITY_STD = 1.6  # over a cohort: metrics, trial effect and noise together
# Prior standard deviations of the cuts, as (shared by the site's criteria, specific to one criterion).
_SHIFT_STD = (0.8, 0.4)
_RELATIVE_SPACING_STD = (0.25, 0.25)
_SINGLE_CUT_STD = (0.2, 0.15)
_MAX_ITERATION_COUNT = 50
_STEP_TOLERANCE = 1e-3
_UNBOUNDED_DISTANCE = 30.0  # replaces the infinite outer cuts


@dataclass(frozen=True)
class Design:
    """The predictors of a set of trials, and the independent normal priors of their weights."""

    predictors: np.ndarray  # (trials, criteria, weights)
    offsets: np.ndarray  # (trials, criteria)
    prior_mean: np.ndarray  # (weights,)
    prior_std: np.ndarray


@dataclass(frozen=True)
class OrdinalFit:
    """The normal approximation to the posterior of the parameter vector."""

    design: Design
    mean: np.ndarray
    covariance: np.ndarray

    def predict_ability(self, trial_indices: np.ndarray) -> np.ndarray:
        """Return the (trials, criteria) latent ability that the metrics imply."""
        weights = self.mean[-len(self.design.prior_mean) :]
        return np.asarray(self.design.predictors[trial_indices] @ weights + self.design.offsets[trial_indices])

    def predict_probabilities(self, trial_indices: np.ndarray) -> np.ndarray:
        """Return (trials, criteria, levels) probabilities, which include the parameters' uncertainty."""
        predictors = self.design.predictors[trial_indices]
        _, criterion_count, weight_count = predictors.shape
        cuts = self.mean[:-weight_count].reshape(criterion_count, -1)
        cut_variance = self.covariance.diagonal()[:-weight_count].reshape(cuts.shape)
        cross_covariance = self.covariance[:-weight_count, -weight_count:].reshape(*cuts.shape, weight_count)
        weight_covariance = self.covariance[-weight_count:, -weight_count:]
        ability_variance = (predictors @ weight_covariance * predictors).sum(axis=-1, keepdims=True)
        cross_term = np.einsum("tcw,ckw->tck", predictors, cross_covariance)
        variance = 1 + TRIAL_EFFECT_STD**2 + cut_variance + ability_variance - 2 * cross_term
        distances = cuts - self.predict_ability(trial_indices)[..., None]
        # The cuts around a level that no grade has used are not constrained to be ordered.
        cumulative = np.maximum.accumulate(ndtr(distances / np.sqrt(variance)), axis=-1)
        return np.diff(cumulative, prepend=0.0, append=1.0, axis=-1)


def fit_ordinal_regression(design: Design, rubric: Rubric, scores: np.ndarray, trial_indices: np.ndarray) -> OrdinalFit:
    """Fit to the rows `trial_indices` of the integer `scores` (trials, criteria), which are NaN where not assessed."""
    cut_mean, cut_covariance = _build_cut_prior(rubric)
    prior_mean = np.concatenate([cut_mean, design.prior_mean])
    prior_precision = block_diag(np.linalg.inv(cut_covariance), np.diag(design.prior_std**-2.0))

    is_assessed = ~np.isnan(scores[trial_indices])
    levels = np.nan_to_num(scores[trial_indices] - min(rubric.levels)).astype(int)
    upper_jacobian, has_upper = _build_jacobian(design.predictors[trial_indices], levels, len(rubric.levels) - 1)
    lower_jacobian, has_lower = _build_jacobian(design.predictors[trial_indices], levels - 1, len(rubric.levels) - 1)
    jacobian = np.stack([upper_jacobian, lower_jacobian], axis=2)  # (trials, criteria, bounds, parameters)
    flat_jacobian = jacobian.reshape(-1, len(prior_mean))
    is_bounded = np.stack([has_upper, has_lower], axis=2) & is_assessed[..., None]

    def compute_bounds(parameters: np.ndarray, trial_effects: np.ndarray) -> np.ndarray:
        bounds = jacobian @ parameters - (design.offsets[trial_indices] + trial_effects[:, None])[..., None]
        return np.where(is_bounded, bounds, [_UNBOUNDED_DISTANCE, -_UNBOUNDED_DISTANCE])

    parameters = prior_mean
    trial_effects = np.zeros(len(trial_indices))
    for _ in range(_MAX_ITERATION_COUNT):
        gradients, curvatures = _differentiate_log_likelihood(compute_bounds(parameters, trial_effects))
        weighted_jacobian = curvatures @ jacobian
        gradient = gradients.ravel() @ flat_jacobian - prior_precision @ (parameters - prior_mean)
        precision = prior_precision + flat_jacobian.T @ weighted_jacobian.reshape(flat_jacobian.shape)

        # The trial effects' block of the Hessian is diagonal, so a Schur complement eliminates them.
        effect_gradient = -gradients.sum(axis=(1, 2)) - trial_effects / TRIAL_EFFECT_STD**2
        effect_precision = curvatures.sum(axis=(1, 2, 3)) + TRIAL_EFFECT_STD**-2
        coupling = -weighted_jacobian.sum(axis=(1, 2))
        scaled_coupling = coupling / effect_precision[:, None]
        precision -= coupling.T @ scaled_coupling
        step = np.linalg.solve(precision, gradient - effect_gradient @ scaled_coupling)
        effect_step = (effect_gradient - coupling @ step) / effect_precision

        # Backtrack while the step would give an observed level no probability.
        for step_size in 0.5 ** np.arange(20):
            bounds = compute_bounds(parameters + step_size * step, trial_effects + step_size * effect_step)
            if (bounds[..., 0] > bounds[..., 1]).all():
                break
        parameters = parameters + step_size * step
        trial_effects = trial_effects + step_size * effect_step
        if np.abs(step).max() < _STEP_TOLERANCE:
            break
    return OrdinalFit(design, parameters, np.linalg.inv(precision))


def _build_cut_prior(rubric: Rubric) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and covariance of all cuts, centered on the rubric's usual level frequencies."""
    cuts = _ABILITY_STD * ndtri(np.cumsum(rubric.usual_shares)[:-1] / sum(rubric.usual_shares))
    centered = cuts - cuts.mean()
    shared, specific = (
        shift**2 + spacing**2 * np.outer(centered, centered) + single**2 * np.eye(len(cuts))
        for shift, spacing, single in zip(_SHIFT_STD, _RELATIVE_SPACING_STD, _SINGLE_CUT_STD, strict=True)
    )
    count = len(rubric.criteria)
    return np.tile(cuts, count), np.kron(np.ones((count, count)), shared) + np.kron(np.eye(count), specific)


def _build_jacobian(predictors: np.ndarray, cut_indices: np.ndarray, cut_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the derivative of cut minus ability by the parameters, and the mask of the `cut_indices` that exist."""
    criterion_count = predictors.shape[1]
    columns = cut_count * np.arange(criterion_count) + cut_indices.clip(0, cut_count - 1)
    indicators = np.eye(criterion_count * cut_count)[columns]
    return np.concatenate([indicators, -predictors], axis=-1), (cut_indices >= 0) & (cut_indices < cut_count)


def _differentiate_log_likelihood(bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the gradient and negative Hessian of log(Φ(upper) − Φ(lower)), for `bounds` of shape (..., 2)."""
    signs = np.array([1.0, -1.0])
    upper = bounds[..., :1]
    lower = bounds[..., 1:]
    # Reflection into the left tail avoids cancellation.
    probability = np.where(lower > 0, ndtr(-lower) - ndtr(-upper), ndtr(upper) - ndtr(lower))
    densities = np.exp(-(bounds**2) / 2) / np.sqrt(2 * np.pi)
    gradients = signs * densities / probability.clip(min=np.finfo(float).tiny)
    curvatures = gradients[..., :, None] * gradients[..., None, :] + (bounds * gradients)[..., None] * np.eye(2)
    return gradients, curvatures
