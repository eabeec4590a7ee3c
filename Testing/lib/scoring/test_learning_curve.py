import math

import numpy as np
import pytest
from scipy import stats

from CataractAILib.scoring.learning_curve import fit_learning_curve


def test_the_learning_curve_agrees_with_scipy_and_skips_gaps():
    values = [2.1, 3.0, None, 3.2, 4.1, 3.9]
    ordinals = np.array([1, 2, 4, 5, 6])
    curve = fit_learning_curve(values, (2, 5))
    line = stats.linregress(np.log(ordinals), [value for value in values if value])
    assert curve.fitted[2] == pytest.approx(line.intercept + line.slope * math.log(3), abs=1e-3)
    assert curve.change_low == pytest.approx((line.slope - stats.t.ppf(0.95, 3) * line.stderr) * math.log(6), abs=1e-3)
    assert curve.trend == "rising"
    assert min(curve.low) == 2


def test_the_learning_curve_claims_no_trend_from_noise_or_from_three_trials():
    trends = [fit_learning_curve(values).trend for values in np.random.default_rng(0).normal(size=(400, 6))]
    assert trends.count("unclear") / 400 == pytest.approx(0.9, abs=0.04)
    assert fit_learning_curve([2, 3, None, 5]) is None
