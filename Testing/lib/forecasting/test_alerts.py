import numpy as np
import pytest

from CataractAILib.forecasting.alerts import AlertRule, describe_cause
from CataractAILib.forecasting.calibration import ForecastCalibration
from CataractAILib.forecasting.observation import to_clock_hour
from CataractAILib.forecasting.risk_levels import get_risk_levels
from CataractAILib.forecasting.track_features import HISTORY_LENGTH
from CataractAILib.forecasting.track_sampler import DIMMING, TIP


def run_rule(probabilities):
    rule = AlertRule(0.5)
    rule.update(-10, 0.01)
    return [rule.update(index / 10, probability) for index, probability in enumerate(probabilities)]


def test_an_alert_does_not_flicker_around_its_threshold():
    assert run_rule([0.49, *[0.51, 0.45] * 10, 0.2]) == [False, *[True] * 20, False]


def test_the_first_two_seconds_of_forecasts_raise_no_alert():
    rule = AlertRule(0.5)
    assert [rule.update(time, 0.9 * (time >= 3)) for time in range(6)] == [False] * 5 + [True]


def test_a_brief_peak_gives_an_alert_long_enough_to_read():
    assert sum(run_rule([0.9] + [0.0] * 30)) == 10


def test_sustained_risk_gives_a_new_alert_every_four_seconds():
    assert np.flatnonzero(np.diff([False, *run_rule([0.9] * 100)] * np.array(1)) > 0).tolist() == [0, 40, 80]


@pytest.mark.parametrize(("max_rate", "threshold"), [(0, np.inf), (0.5, 0.8), (2, 0.5), (2.9, 0.5), (100, 0.1)])
def test_the_threshold_is_the_lowest_within_the_false_alert_rate(max_rate, threshold):
    rates = [(0.8, 0.0), (0.5, 2.0), (0.3, 3.0), (0.1, 2.5)]
    assert ForecastCalibration([], [], rates).select_threshold(max_rate) == threshold


@pytest.mark.parametrize(("direction", "hour"), [(-1j, 12), (1, 3), (1j, 6), (-1, 9), (0.87 - 0.5j, 2)])
def test_clock_hours_are_relative_to_the_image(direction, hour):
    assert to_clock_hour(direction) == hour


def test_a_cause_describes_the_motion_and_position_of_the_tip():
    window = np.zeros((DIMMING + 1, HISTORY_LENGTH), complex)
    window[TIP] = np.linspace(2.4, 3.1, HISTORY_LENGTH) * (0.87 - 0.5j)
    assert describe_cause("radial_extension", window) == "tear heading outward at 2 o'clock"
    assert describe_cause("smoothness", window[:, ::-1]) == "tip swinging inward at 2 o'clock"


def test_levels_rise_with_the_probability():
    assert [get_risk_levels({"1": {"any": probability}})["any"] for probability in (0.02, 0.2, 0.9)] == [
        "low",
        "raised",
        "high",
    ]


def test_calibration_is_platt_scaling_and_any_error_is_at_least_as_likely_as_each():
    calibration = ForecastCalibration([[1, 2, 1]], [[0, 0, np.log(2)]], [])
    probabilities = calibration.compute_probabilities(np.log([[1, 3, 1 / 8]]))
    assert probabilities[0] == pytest.approx([0.9, 0.9, 0.2])
