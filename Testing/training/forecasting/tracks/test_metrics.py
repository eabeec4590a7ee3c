import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

from CataractAILib.forecasting.calibration import ForecastCalibration
from CataractAILib.forecasting.track_network import OUTPUT_ROW_COUNT
from CataractAILib.records import Interval
from CataractAITraining.forecasting.tracks.alert_metrics import measure_alerts
from CataractAITraining.forecasting.tracks.calibration import fit_calibration
from CataractAITraining.forecasting.tracks.forecasts import TrialForecasts
from CataractAITraining.forecasting.tracks.metrics import compute_calibration_error, measure_forecasts
from CataractAITraining.forecasting.tracks.track import compute_targets

TIMES = np.arange(601) / 10
IDENTITY_CALIBRATION = ForecastCalibration(
    np.ones((OUTPUT_ROW_COUNT, 5)).tolist(), np.zeros((OUTPUT_ROW_COUNT, 5)).tolist(), [(0.5, 0.0)]
)


def make_forecasts(errors, logits=None):
    return TrialForecasts(
        "trial", "participant", errors, TIMES, np.zeros((len(TIMES), OUTPUT_ROW_COUNT, 5)) if logits is None else logits
    )


def make_overconfident_forecasts(seed):
    """Return forecasts whose true log-odds are (logit - 1) / 3, from two unit normals 1.5 apart and the error prior."""
    rng = np.random.default_rng(seed)
    errors = [Interval("red_reflex", start, start + 1) for start in (10 + seed % 3, 30, 50)]
    targets = compute_targets(TIMES, errors)
    log_odds = 1.5 * rng.normal(1.5 * targets - 0.75) + logit(targets.mean(axis=0).clip(1e-6))
    return make_forecasts(errors, 3 * log_odds + 1)


def test_alerts_count_as_useful_late_or_false_by_when_they_start():
    errors = [Interval("red_reflex", 10, 12), Interval("smoothness", 30, 30), Interval("smoothness", 50, 50)]
    useful = 7.0
    late = 29.5
    during = 11.0
    too_early = 44.0
    is_on = np.any([(start <= TIMES) & (start + 0.95 > TIMES) for start in (useful, late, during, too_early)], axis=0)
    metrics = measure_alerts([make_forecasts(errors)], [is_on])
    assert metrics["recall"] == pytest.approx(1 / 3)
    assert metrics["recall_by_error"] == {"smoothness": 0, "red_reflex": 1, "radial_extension": None, "tear": None}
    assert (metrics["median_lead_s"], metrics["false_alerts_per_minute"]) == pytest.approx((3, 1))
    assert metrics["share_of_error_free_time_on"] == pytest.approx(2.9 / 57.7, abs=0.002)


def test_a_point_error_is_a_target_just_after_it_and_in_each_horizons_own_window():
    targets = compute_targets(TIMES, [Interval("tear", 20, 20)])[..., 0]
    assert [tuple(TIMES[targets[:, row]][[0, -1]]) for row in (0, 1, 5)] == [(20, 20.7), (18, 18.9), (14, 14.9)]


def test_calibration_error_weighs_each_bin_by_its_size():
    labels = np.array([0, 0, 0, 1, 1])
    probabilities = np.array([0.05, 0.05, 0.05, 0.05, 1.0])
    assert compute_calibration_error(labels, probabilities) == pytest.approx(4 / 5 * 0.2)


def test_auc_excludes_samples_without_a_forecast_or_label():
    trial = make_overconfident_forecasts(0)
    trial.logits[:50] = np.nan
    is_scorable = (TIMES >= 5) & (TIMES <= 58)
    expected = roc_auc_score(trial.targets[is_scorable, 1, 2], expit(trial.logits[is_scorable, 1, 2]))
    assert measure_forecasts([trial], [IDENTITY_CALIBRATION])["auc"]["red_reflex"] == pytest.approx(expected, abs=0.001)


@pytest.mark.slow
def test_calibration_corrects_overconfidence_and_limits_held_out_false_alerts():
    calibration = fit_calibration([make_overconfident_forecasts(seed) for seed in range(15)])
    assert calibration.slopes[1][2] == pytest.approx(1 / 3, abs=0.04)
    assert calibration.intercepts[1][2] == pytest.approx(-1 / 3, abs=0.15)
    held_out = [make_overconfident_forecasts(seed) for seed in range(15, 30)]
    assert 0.4 < measure_forecasts(held_out, [calibration] * 15, 1.0)["alerts"]["false_alerts_per_minute"] < 1.5
