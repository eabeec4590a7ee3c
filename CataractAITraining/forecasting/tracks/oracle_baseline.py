"""The oracle baseline, an upper bound: the same network, given exact tracks and the simulator's hidden state."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from CataractAILib.core.jobs import map_jobs
from CataractAILib.forecasting.track_network import WARM_UP_SAMPLES
from CataractAILib.forecasting.track_sampler import RATE_HZ
from CataractAITraining.forecasting.tracks.auxiliary_targets import compute_auxiliary_targets
from CataractAITraining.forecasting.tracks.calibration import fit_calibration
from CataractAITraining.forecasting.tracks.forecasts import TrialForecasts
from CataractAITraining.forecasting.tracks.metrics import measure_forecasts
from CataractAITraining.forecasting.tracks.network import TrackLstm, train_network
from CataractAITraining.forecasting.tracks.pretrained import (
    TrainingConfig,
    plan_calibration_trials,
    plan_training_trials,
)
from CataractAITraining.forecasting.tracks.results import ForecastMetrics
from CataractAITraining.forecasting.tracks.synthetic_tracks import compute_true_observations
from CataractAITraining.forecasting.tracks.track import LabeledTrack, TrackExample, build_examples
from CataractAITraining.simulator.cohort import TrialPlan
from CataractAITraining.simulator.dynamics.signals import normalize
from CataractAITraining.simulator.dynamics.simulation import SimulationState
from CataractAITraining.simulator.operation import Operation

_ORACLE_CONFIG = TrainingConfig(imitated_trials=2400, steps=6000)


def measure_oracle(
    plans: Sequence[TrialPlan], jobs: int = 1, config: TrainingConfig = _ORACLE_CONFIG
) -> ForecastMetrics:
    """Train the oracle on the first of the pretrained forecaster's operations, and measure it on `plans`."""
    examples = [
        example
        for plan_examples in map_jobs(generate_oracle_examples, plan_training_trials(config), jobs)
        for example in plan_examples
    ]
    network = train_network(examples, config.steps)
    calibration = fit_calibration([forecast_with_oracle(network, plan) for plan in plan_calibration_trials(config)])
    return measure_forecasts([forecast_with_oracle(network, plan) for plan in plans], [calibration] * len(plans))


def generate_oracle_examples(plan: TrialPlan) -> list[TrackExample]:
    return _build_examples(plan, plan.operate())


def forecast_with_oracle(network: TrackLstm, plan: TrialPlan) -> TrialForecasts:
    operation = plan.operate()
    examples = _build_examples(plan, operation)
    logits = []
    for example in examples:
        has_forecast = example.has_tip & (np.arange(len(example.times)) >= WARM_UP_SAMPLES - 1)
        logits.append(np.where(has_forecast[:, None, None], network.predict_logits(example), np.nan))
    times = np.concatenate([example.times for example in examples])
    return TrialForecasts(plan.name, plan.participant, operation.errors, times, np.concatenate(logits))


def _build_examples(plan: TrialPlan, operation: Operation) -> list[TrackExample]:
    frames = compute_true_observations(operation, operation.compute_frame_times(RATE_HZ))
    surgeon = operation.surgeon
    traits = [surgeon.skill, surgeon.lean_deg / 5, surgeon.tilt_threshold_deg - 12, surgeon.tearing_mm_s]
    examples = []
    for example in build_examples(
        LabeledTrack(plan.name, plan.participant, frames, operation.errors, compute_auxiliary_targets(operation))
    ):
        hidden_features = [
            _compute_hidden_features(operation.get_state_at(time)) + traits for time in example.times.tolist()
        ]
        examples.append(replace(example, features=np.hstack([example.features, hidden_features], dtype=np.float32)))
    return examples


def _compute_hidden_features(state: SimulationState) -> list[float]:
    """Return the state that no track shows directly: the tear, the flap, the tension and the exact tilt."""
    tool = state.working_tool
    outward = normalize(state.tear_end)
    heading = state.tear_heading / outward
    reach = (tool.tip - state.tear_end) / outward if tool and tool.inside_eye else 0j
    return [
        max(-3.0, 3 * (abs(state.tear_end) - 2.6)),
        3 * heading.real,
        3 * normalize(reach).real,
        min(abs(reach), 3.0),
        state.flap_is_held,
        tool.jaw_opening if tool else 0.0,
        tool.height_mm if tool else 0.0,
        3 * (state.tension - 1.3),
        abs(state.swept_deg) / 180 - 1,
        abs(state.tilt_deg) / 4 - 2,
    ]
