"""Fits a trainee's trend over successive trials, with its confidence interval."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from CataractAILib.scoring.score_model import INTERVAL_COVERAGE

MIN_TRIALS = 4


@dataclass(frozen=True)
class LearningCurve:
    """A fitted trend. Each list has a value per trial; `low` and `high` are the curve's 90% confidence band."""

    fitted: list[float]
    low: list[float]
    high: list[float]
    change: float  # from the first trial to the last
    change_low: float
    change_high: float

    @property
    def trend(self) -> str:
        if self.change_low > 0:
            return "rising"
        return "falling" if self.change_high < 0 else "unclear"


def fit_learning_curve(
    values: Sequence[float | None], bounds: tuple[float, float] = (-np.inf, np.inf)
) -> LearningCurve | None:
    """Fit a line to `values` against the logarithm of the trial's ordinal, so that improvement slows with practice.

    Args:
        values: One trainee's expected scores, or one metric, oldest first, with None where a trial has no value.
        bounds: The limits to which the curve is clipped, such as a rubric's scale.

    Returns:
        The curve, or None with fewer than `MIN_TRIALS` values.
    """
    from scipy.special import stdtrit

    observed = np.array(values, dtype=float)
    is_valid = ~np.isnan(observed)
    if is_valid.sum() < MIN_TRIALS:
        return None
    log_ordinals = np.log1p(np.arange(len(observed)))
    design = np.column_stack([np.ones(len(observed)), log_ordinals])
    coefficients = np.linalg.lstsq(design[is_valid], observed[is_valid])[0]
    fitted = design @ coefficients
    degrees_of_freedom = is_valid.sum() - 2
    residual_variance = np.square(observed - fitted)[is_valid].sum() / degrees_of_freedom
    covariance = residual_variance * np.linalg.inv(design[is_valid].T @ design[is_valid])
    critical_t = stdtrit(degrees_of_freedom, (1 + INTERVAL_COVERAGE) / 2)

    fitted_variances = ((design @ covariance) * design).sum(axis=1)
    margins = critical_t * np.sqrt(fitted_variances)
    slope = coefficients[1]
    slope_margin = critical_t * np.sqrt(covariance[1, 1])
    return LearningCurve(
        fitted=np.clip(fitted, *bounds).round(4).tolist(),
        low=np.clip(fitted - margins, *bounds).round(4).tolist(),
        high=np.clip(fitted + margins, *bounds).round(4).tolist(),
        change=round(float(slope * log_ordinals[-1]), 4),
        change_low=round(float((slope - slope_margin) * log_ordinals[-1]), 4),
        change_high=round(float((slope + slope_margin) * log_ordinals[-1]), 4),
    )
