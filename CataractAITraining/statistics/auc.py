"""The AUC, its confidence intervals and paired tests. A result is None unless the labels contain both outcomes.

DeLong's method assumes independent snippets. Adjacent snippets of a video are correlated, so its intervals are too
narrow. The bootstrap resamples whole videos, and is the one to report.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import norm, rankdata
from sklearn.metrics import roc_auc_score

CONFIDENCE = 0.95
RESAMPLE_COUNT = 2000


@dataclass(frozen=True)
class AucEstimate:
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class AucDifference(AucEstimate):
    """The first model's AUC minus the second model's."""

    p_value: float  # two-sided


def compute_auc(labels: ArrayLike, scores: ArrayLike) -> float | None:
    """Return the area under the ROC curve, or None unless `labels` contains both outcomes."""
    is_positive = np.asarray(labels, dtype=bool)
    if is_positive.all() or not is_positive.any():
        return None
    return float(roc_auc_score(is_positive, np.asarray(scores, dtype=float)))


def compute_delong_interval(labels: ArrayLike, scores: ArrayLike) -> AucEstimate | None:
    """Return the AUC with DeLong's confidence interval, or None with fewer than two samples of either outcome."""
    is_positive = np.asarray(labels, dtype=bool)
    if min(is_positive.sum(), (~is_positive).sum()) < 2:
        return None
    value, standard_error = _summarize_placements(*_compute_placements(is_positive, scores))
    margin = _compute_normal_margin(standard_error)
    return AucEstimate(value, max(0.0, value - margin), min(1.0, value + margin))


def run_delong_test(labels: ArrayLike, first: ArrayLike, second: ArrayLike) -> AucDifference | None:
    """Compare two models' scores for the same snippets with DeLong's paired test."""
    is_positive = np.asarray(labels, dtype=bool)
    if min(is_positive.sum(), (~is_positive).sum()) < 2:
        return None
    first_result = _compute_placements(is_positive, first)
    second_result = _compute_placements(is_positive, second)
    value, standard_error = _summarize_placements(
        first_result[0] - second_result[0], first_result[1] - second_result[1]
    )
    p_value = float(2 * norm.sf(abs(value) / standard_error)) if standard_error else float(value == 0)
    return AucDifference(
        value, value - _compute_normal_margin(standard_error), value + _compute_normal_margin(standard_error), p_value
    )


def compute_bootstrap_interval(
    labels: ArrayLike, scores: ArrayLike, videos: ArrayLike, *, resample_count: int = RESAMPLE_COUNT, seed: int = 0
) -> AucEstimate | None:
    """Return the AUC with a percentile interval over resampled videos, or None with fewer than two videos.

    `videos` holds the identifier of each snippet's video.
    """
    value = compute_auc(labels, scores)
    resampled = _resample_aucs(labels, scores, videos, resample_count, seed)
    return None if value is None or not len(resampled) else AucEstimate(value, *_compute_percentiles(resampled))


def run_bootstrap_test(
    labels: ArrayLike,
    first: ArrayLike,
    second: ArrayLike,
    videos: ArrayLike,
    *,
    resample_count: int = RESAMPLE_COUNT,
    seed: int = 0,
) -> AucDifference | None:
    """Compare two models' scores for the same snippets, on the same resampled videos."""
    first_result = compute_auc(labels, first)
    second_result = compute_auc(labels, second)
    resampled = np.subtract(
        *(_resample_aucs(labels, scores, videos, resample_count, seed) for scores in (first, second))
    )
    if first_result is None or second_result is None or not len(resampled):
        return None
    tail = (min((resampled <= 0).sum(), (resampled >= 0).sum()) + 1) / (len(resampled) + 1)
    return AucDifference(first_result - second_result, *_compute_percentiles(resampled), float(min(1.0, 2 * tail)))


def _compute_placements(is_positive: np.ndarray, scores: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Return DeLong's placement values.

    That of a positive is the fraction of negatives with a lower score. That of a negative is the fraction of positives
    with a higher score. A tie counts as one half.
    """
    values = np.asarray(scores, dtype=float)
    ranks = rankdata(values)
    positive_placements = (ranks[is_positive] - rankdata(values[is_positive])) / (~is_positive).sum()
    negative_placements = 1 - (ranks[~is_positive] - rankdata(values[~is_positive])) / is_positive.sum()
    return positive_placements, negative_placements


def _summarize_placements(positive_placements: np.ndarray, negative_placements: np.ndarray) -> tuple[float, float]:
    """Return the mean placement value and its standard error."""
    return float(positive_placements.mean()), float(
        np.sqrt(
            positive_placements.var(ddof=1) / len(positive_placements)
            + negative_placements.var(ddof=1) / len(negative_placements)
        )
    )


def _compute_normal_margin(standard_error: float) -> float:
    return float(norm.ppf((1 + CONFIDENCE) / 2) * standard_error)


def _compute_percentiles(resampled: np.ndarray) -> tuple[float, float]:
    low, high = np.quantile(resampled, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return float(low), float(high)


def _resample_aucs(
    labels: ArrayLike, scores: ArrayLike, videos: ArrayLike, resample_count: int, seed: int
) -> np.ndarray:
    """Return the AUC of each resample of the videos that contains both outcomes.

    Concordant pairs are counted once for each pair of videos, so a resample is a weighted sum and needs no sort.
    """
    is_positive = np.asarray(labels, dtype=bool)
    values = np.asarray(scores, dtype=float)
    video_ids, video_indices = np.unique(np.asarray(videos), return_inverse=True)
    video_count = len(video_ids)
    if video_count < 2:
        return np.empty(0)

    positive_scores = values[is_positive]
    positive_videos = video_indices[is_positive]
    concordant_pairs = np.empty((video_count, video_count))  # (video of the positive, video of the negative)
    for video_index in range(video_count):
        negative_scores = np.sort(values[~is_positive & (video_indices == video_index)])
        lower_counts = np.searchsorted(negative_scores, positive_scores)
        lower_or_equal_counts = np.searchsorted(negative_scores, positive_scores, "right")
        pair_counts = (lower_counts + lower_or_equal_counts) / 2
        concordant_pairs[:, video_index] = np.bincount(positive_videos, pair_counts, minlength=video_count)

    rng = np.random.default_rng(seed)
    weights = rng.multinomial(video_count, np.full(video_count, 1 / video_count), resample_count).astype(float)
    positive_counts = weights @ np.bincount(positive_videos, minlength=video_count)
    negative_counts = weights @ np.bincount(video_indices[~is_positive], minlength=video_count)
    total_pairs = positive_counts * negative_counts
    total_concordant = ((weights @ concordant_pairs) * weights).sum(axis=1)
    return np.asarray(total_concordant[total_pairs > 0] / total_pairs[total_pairs > 0])
