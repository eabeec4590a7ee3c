import numpy as np
import pytest
from scipy.special import expit

from CataractAITraining.statistics.platt import MIN_SLOPE, fit_platt_scaling, smooth_labels

RNG = np.random.default_rng(0)
LOGITS = RNG.normal(-2, 1.5, 20_000)
LABELS = RNG.random(20_000) < expit(LOGITS)


def test_fit_removes_the_prior_shift_of_thinning():
    assert fit_platt_scaling(LOGITS + np.log(3), smooth_labels(LABELS)) == pytest.approx((1, -np.log(3)), abs=0.08)


def test_slope_is_clamped_to_its_bounds():
    assert fit_platt_scaling(-LOGITS, LABELS)[0] == MIN_SLOPE
    assert fit_platt_scaling(LOGITS / 10, LABELS, max_slope=3.0)[0] == 3.0


def test_large_penalties_give_the_identity():
    parameters = fit_platt_scaling(3 * LOGITS + 1, LABELS, slope_penalty=1e8, intercept_penalty=1e8)
    assert parameters == pytest.approx((1, 0), abs=1e-3)


def test_class_that_never_occurs_gets_a_finite_intercept():
    _, intercept = fit_platt_scaling(np.zeros(98), smooth_labels(np.zeros(98, bool)))
    assert expit(intercept) == pytest.approx(1 / 100, rel=0.01)
