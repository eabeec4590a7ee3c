"""Measures of agreement between scores, their significance tests, and resampling by participant."""

import numpy as np
from scipy import stats

FALSE_DISCOVERY_RATE = 0.1


def compute_spearman(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return Spearman's correlation along the last axis, ignoring pairs with a NaN. A constant input gives NaN."""
    is_missing = np.isnan(first) | np.isnan(second)
    count = (~is_missing).sum(axis=-1, keepdims=True)
    x, y = (
        np.where(is_missing, 0, stats.rankdata(np.where(is_missing, np.inf, side), axis=-1) - (count + 1) / 2)
        for side in (first, second)
    )
    scale = np.sqrt((x * x).sum(axis=-1) * (y * y).sum(axis=-1))
    return np.asarray((x * y).sum(axis=-1) / np.where(scale > 0, scale, np.nan))


def compute_correlation_p(rho: np.ndarray, count: np.ndarray | int) -> np.ndarray:
    """Return the two-sided p-value by SciPy's t approximation. Like the paper, it assumes independent trials."""
    degrees_of_freedom = np.maximum(np.asarray(count) - 2, 1)
    return np.asarray(
        2 * stats.t.sf(np.abs(rho) * np.sqrt(degrees_of_freedom / np.maximum(1 - rho**2, 1e-300)), degrees_of_freedom)
    )


def adjust_p_values(p_values: np.ndarray) -> np.ndarray:
    """Return the Benjamini-Hochberg adjusted p-values. NaN entries stay NaN and do not count as tests."""
    from statsmodels.stats.multitest import multipletests

    adjusted = np.full(p_values.shape, np.nan)
    is_tested = ~np.isnan(p_values)
    if is_tested.any():
        adjusted[is_tested] = multipletests(p_values[is_tested], method="fdr_bh")[1]
    return adjusted


def compute_quadratic_kappa(expert: np.ndarray, predicted: np.ndarray, levels: list[int]) -> float:
    """Return Cohen's kappa with quadratic weights over `levels`, or NaN if only one score occurs."""
    from sklearn.metrics import cohen_kappa_score

    if len(np.union1d(expert, predicted)) < 2:
        return np.nan
    return float(cohen_kappa_score(expert.astype(int), predicted.astype(int), labels=levels, weights="quadratic"))


def compute_icc(ratings: np.ndarray) -> float:
    """Return ICC(2,1) of Shrout and Fleiss for (targets, raters), using the targets that every rater assessed."""
    ratings = ratings[:, ~np.isnan(ratings).all(axis=0)]
    ratings = ratings[~np.isnan(ratings).any(axis=1)]
    targets, raters = ratings.shape
    if min(targets, raters) < 2 or np.ptp(ratings) == 0:
        return np.nan
    between_targets = raters * ratings.mean(axis=1).var(ddof=1)
    between_raters = targets * ratings.mean(axis=0).var(ddof=1)
    residuals = ratings - ratings.mean(axis=0) - ratings.mean(axis=1, keepdims=True) + ratings.mean()
    error = np.square(residuals).sum() / ((targets - 1) * (raters - 1))
    total = between_targets + (raters - 1) * error + raters * (between_raters - error) / targets
    return float((between_targets - error) / total) if total > 0 else np.nan


def compute_fisher_z_p(first: float, second: float, count: int) -> float:
    """Return the p-value of the paper's test, which assumes independent correlations although they share scores."""
    return float(
        2 * stats.norm.sf(abs(_compute_fisher_z(first) - _compute_fisher_z(second)) * np.sqrt(max(count - 3, 0) / 2))
    )


def compute_steiger_p(first: float, second: float, between: float, count: int) -> float:
    """Return the p-value of Steiger's (1980) test of two correlations that share one variable.

    `between` is the correlation between the two predictions.
    """
    mean_squared = ((first + second) / 2) ** 2
    covariance = (between * (1 - 2 * mean_squared) - mean_squared * (1 - 2 * mean_squared - between**2) / 2) / max(
        1 - mean_squared, 1e-9
    ) ** 2
    z = (_compute_fisher_z(first) - _compute_fisher_z(second)) * np.sqrt(
        max(count - 3, 0) / np.maximum(2 - 2 * covariance, 1e-9)
    )
    return float(2 * stats.norm.sf(abs(z)))


def resample_participants(participants: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the trial indices of a bootstrap sample: as many participants, drawn with replacement."""
    unique_participants = np.unique(participants)
    return np.concatenate(
        [
            np.flatnonzero(participants == participant)
            for participant in rng.choice(unique_participants, len(unique_participants))
        ]
    )


def permute_participants(participants: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return for each trial the index of the trial whose scores it takes, in a permutation by participant.

    Participants exchange scores, which are shuffled within each participant. One participant's trials are correlated
    in both metrics and scores, so permuting trials freely would make that correlation significant. If two participants
    have different trial counts, scores are repeated or dropped.
    """
    groups = [np.flatnonzero(participants == participant) for participant in np.unique(participants)]
    order = np.empty(len(participants), int)
    for trial_indices, donor_index in zip(groups, rng.permutation(len(groups)), strict=True):
        order[trial_indices] = np.resize(rng.permutation(groups[donor_index]), len(trial_indices))
    return order


def _compute_fisher_z(rho: float) -> float:
    return float(np.arctanh(np.clip(rho, -0.999999, 0.999999)))
