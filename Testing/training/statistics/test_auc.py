import numpy as np
import pytest
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

from CataractAITraining.statistics import auc as statistics

RNG = np.random.default_rng(0)
LABELS = RNG.random(120) < 0.3
FIRST = (LABELS + RNG.normal(size=120)).round(1)  # rounded, so that there are ties
SECOND = (FIRST + RNG.normal(size=120)).round(1)
VIDEOS = np.repeat(np.arange(8), 15)


def compute_delong_covariance(*models):
    """Compute the sums of DeLong et al. directly, over every pair of a positive and a negative."""
    wins = np.array([(np.sign(scores[LABELS, None] - scores[~LABELS]) + 1) / 2 for scores in models])
    return np.cov(wins.mean(axis=2)) / LABELS.sum() + np.cov(wins.mean(axis=1)) / (~LABELS).sum()


def test_auc_and_delong_interval_match_pairwise_computation():
    value = (np.sign(FIRST[LABELS, None] - FIRST[~LABELS]).mean() + 1) / 2
    margin = 1.959964 * np.sqrt(compute_delong_covariance(FIRST))
    interval = statistics.compute_delong_interval(LABELS, FIRST)
    assert statistics.compute_auc(LABELS, FIRST) == pytest.approx(value)
    assert (interval.low, interval.high) == pytest.approx((value - margin, value + margin))


def test_delong_test_accounts_for_correlated_models():
    difference = roc_auc_score(LABELS, FIRST) - roc_auc_score(LABELS, SECOND)
    z = difference / np.sqrt([1, -1] @ compute_delong_covariance(FIRST, SECOND) @ [1, -1])
    result = statistics.run_delong_test(LABELS, FIRST, SECOND)
    assert (result.value, result.p_value) == pytest.approx((difference, 2 * norm.sf(abs(z))))


def test_bootstrap_equals_explicit_resampling_of_videos():
    counts = np.random.default_rng(3).multinomial(8, np.full(8, 1 / 8), 100)
    resampled_aucs = [roc_auc_score(LABELS, FIRST, sample_weight=weights[VIDEOS]) for weights in counts]
    interval = statistics.compute_bootstrap_interval(LABELS, FIRST, VIDEOS, resample_count=100, seed=3)
    assert (interval.low, interval.high) == pytest.approx(tuple(np.quantile(resampled_aucs, [0.025, 0.975])))


def test_duplicate_snippets_narrow_only_the_delong_interval():
    labels, scores, videos = (np.repeat(values, 16) for values in (LABELS, FIRST, VIDEOS))
    once = statistics.compute_delong_interval(LABELS, FIRST)
    repeated = statistics.compute_delong_interval(labels, scores)
    assert repeated.high - repeated.low == pytest.approx((once.high - once.low) / 4, rel=0.05)
    by_video = statistics.compute_bootstrap_interval(LABELS, FIRST, VIDEOS)
    assert statistics.compute_bootstrap_interval(labels, scores, videos).low == pytest.approx(by_video.low)


def test_bootstrap_test_distinguishes_better_from_identical_scores():
    assert statistics.run_bootstrap_test(LABELS, FIRST, FIRST, VIDEOS).p_value == 1
    assert statistics.run_bootstrap_test(LABELS, LABELS, SECOND, VIDEOS).p_value < 0.01


def test_one_outcome_or_one_video_gives_none():
    assert statistics.compute_auc([0, 0], [0.1, 0.2]) is None
    assert statistics.compute_delong_interval([0, 0, 1], [0.1, 0.2, 0.3]) is None
    assert statistics.compute_bootstrap_interval(LABELS, FIRST, np.zeros(120)) is None
