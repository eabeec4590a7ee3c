"""Platt scaling: a logistic regression that maps a model's logits to calibrated probabilities."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

MIN_SLOPE = 0.05  # positive, so that scaling preserves the order of the scores and hence the AUC


def fit_platt_scaling(
    logits: np.ndarray,
    targets: np.ndarray,
    *,
    max_slope: float | None = None,
    slope_penalty: float = 0.0,
    intercept_penalty: float = 0.0,
) -> tuple[float, float]:
    """Return the slope and intercept that minimize the cross-entropy of `sigmoid(slope * logits + intercept)`.

    Args:
        logits: The uncalibrated logit of each sample.
        targets: The label of each sample, or a soft target between 0 and 1.
        max_slope: The upper bound of the slope. Its lower bound is `MIN_SLOPE`.
        slope_penalty: The L2 penalty on the slope's distance from 1.
        intercept_penalty: The L2 penalty on the intercept's distance from 0.
    """
    design_matrix = np.column_stack([logits, np.ones(len(logits))])
    identity = np.array([1.0, 0.0])
    penalties = np.array([slope_penalty, intercept_penalty])

    def compute_loss_and_gradient(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        scaled_logits = design_matrix @ parameters
        deviation = parameters - identity
        cross_entropy = (np.logaddexp(0, scaled_logits) - targets * scaled_logits).sum()
        gradient = (expit(scaled_logits) - targets) @ design_matrix + penalties * deviation
        return cross_entropy + penalties @ deviation**2 / 2, gradient

    bounds = [(MIN_SLOPE, max_slope), (None, None)]
    slope, intercept = minimize(compute_loss_and_gradient, identity, jac=True, bounds=bounds).x
    return float(slope), float(intercept)


def smooth_labels(labels: np.ndarray) -> np.ndarray:
    """Return Platt's soft targets for boolean `labels`, which keep the fit finite for a class that never occurs."""
    positive_count = labels.sum()
    negative_count = len(labels) - positive_count
    return np.where(labels, (positive_count + 1) / (positive_count + 2), 1 / (negative_count + 2))
