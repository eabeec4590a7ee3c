import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from CataractAILib.forecasting.calibration import ForecastCalibration
from CataractAILib.inference.models import find_model
from CataractAITraining.forecasting.tracks.forecasts import forecast_track
from CataractAITraining.forecasting.tracks.metrics import measure_forecasts
from CataractAITraining.forecasting.tracks.network import train_network
from CataractAITraining.forecasting.tracks.oracle_baseline import (
    forecast_with_oracle,
    generate_oracle_examples,
    measure_oracle,
)
from CataractAITraining.forecasting.tracks.pretrained import (
    TrainingConfig,
    fine_tune,
    plan_training_trials,
    save_forecaster,
)
from CataractAITraining.forecasting.tracks.synthetic_tracks import generate_synthetic_track
from CataractAITraining.forecasting.tracks.track import build_examples
from CataractAITraining.simulator.cohort import plan_cohort

pytestmark = pytest.mark.slow

PLANS = plan_cohort(16, seed=5, people=16, steps="capsulorhexis")


@pytest.fixture(scope="module")
def tracks():
    return [generate_synthetic_track(plan) for plan in PLANS]


def test_training_learns_and_the_engine_gives_the_trained_networks_outputs(tracks, tmp_path):
    examples = [example for track in tracks[:4] for example in build_examples(track)]
    losses = []
    network = train_network(examples, step_count=20, on_step=lambda _, loss: losses.append(loss))
    assert losses[-1] < 0.8 * losses[0]
    fine_tune(network, examples, tracks[4:5], step_count=2)
    model = save_forecaster(network, tracks[5:7], tmp_path, {})
    assert model.covers_setup("simulator")
    for track in tracks[7:10]:
        (example,) = build_examples(track)
        streamed = forecast_track(model, track)
        rows = np.searchsorted(example.times, streamed.times[streamed.has_forecast] - 1e-6)
        assert streamed.logits[streamed.has_forecast] == pytest.approx(network.predict_logits(example)[rows], abs=1e-3)


def test_pretrained_model_outperforms_persistence_on_held_out_participants(tracks):
    model = find_model("forecaster")
    metrics = measure_forecasts(
        [forecast_track(model, track) for track in tracks], [ForecastCalibration.from_model(model, None)] * len(tracks)
    )
    assert metrics["auc"]["any"] > metrics["present_state_persists"]["auc"] + 0.08
    assert metrics["calibration_error"] < 0.05


def test_oracle_is_evaluated_on_the_requested_trials():
    config = TrainingConfig(imitated_trials=2, calibration_trials=2, steps=2)
    metrics = measure_oracle(PLANS[:2], config=config)
    assert metrics["errors"] == sum(len(plan.operate().errors) for plan in PLANS[:2])

    # Training is seeded, and calibration preserves the order of the logits.
    examples = [example for plan in plan_training_trials(config) for example in generate_oracle_examples(plan)]
    network = train_network(examples, config.steps)
    labels = []
    logits = []
    for plan in PLANS[:2]:
        trial = forecast_with_oracle(network, plan)
        is_scorable = trial.has_forecast & (trial.times <= trial.times[-1] - 2)
        labels.extend(trial.targets[is_scorable, 1, 0])
        logits.extend(trial.logits[is_scorable, 1, 0])
    assert metrics["auc"]["any"] == pytest.approx(roc_auc_score(labels, logits), abs=0.003)
