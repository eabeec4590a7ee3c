import numpy as np
import pytest
from scipy import stats

from CataractAITraining.statistics import agreement as statistics


def test_spearman_and_its_p_value_agree_with_scipy_given_ties_and_blanks():
    rng = np.random.default_rng(0)
    scores = rng.integers(2, 6, 25).astype(float)
    values = rng.lognormal(size=(4, 25)).round(1)
    scores[3] = values[1, 7] = np.nan
    for metric_values, rho in zip(values, statistics.compute_spearman(values, scores), strict=True):
        expected = stats.spearmanr(metric_values, scores, nan_policy="omit")
        assert rho == pytest.approx(expected.statistic)
        assert statistics.compute_correlation_p(rho, (~np.isnan(metric_values + scores)).sum()) == pytest.approx(
            expected.pvalue
        )
    assert np.isnan(statistics.compute_spearman(np.ones(25), scores))


def test_icc_agrees_with_the_worked_example_of_shrout_and_fleiss():
    ratings = np.array([[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]], float)
    assert statistics.compute_icc(ratings) == pytest.approx(0.29, abs=0.005)
    assert np.isnan(statistics.compute_icc(ratings[:, :1]))


def test_false_discovery_rates_agree_with_scipy_over_the_tests_made():
    rates = statistics.adjust_p_values(np.array([0.01, np.nan, 0.04, 0.03, 0.5]))
    assert np.delete(rates, 1) == pytest.approx(stats.false_discovery_control([0.01, 0.04, 0.03, 0.5]))


@pytest.mark.slow
def test_steigers_test_keeps_its_size_where_fishers_does_not():
    covariance = [[1, 0.5, 0.5], [0.5, 1, 0.8], [0.5, 0.8, 1]]
    samples = np.random.default_rng(0).multivariate_normal(np.zeros(3), covariance, (1500, 60))
    pairs = [np.corrcoef(sample.T)[np.triu_indices(3, 1)] for sample in samples]
    assert np.mean([statistics.compute_steiger_p(*r, 60) < 0.05 for r in pairs]) == pytest.approx(0.05, abs=0.015)
    assert np.mean([statistics.compute_fisher_z_p(*r[:2], 60) < 0.05 for r in pairs]) < 0.01


def test_fisher_test_matches_the_critical_value():
    assert statistics.compute_fisher_z_p(np.tanh(0.9), np.tanh(0.9 - 1.96 * 0.2), 53) == pytest.approx(0.05, abs=1e-4)


def test_kappa_weights_include_unused_levels():
    assert statistics.compute_quadratic_kappa(np.array([2, 3, 5]), np.array([2, 5, 5]), [2, 3, 4, 5]) == pytest.approx(
        2 / 3
    )


def test_permutation_keeps_each_participants_scores_together():
    participants = np.array([0, 1, 2, 0, 1, 2, 0, 2, 2])
    order = statistics.permute_participants(participants, np.random.default_rng(3))
    donors = [set(participants[order[participants == participant]]) for participant in range(3)]
    assert sorted(map(list, donors)) == [[0], [1], [2]]
    assert donors != [{0}, {1}, {2}]
