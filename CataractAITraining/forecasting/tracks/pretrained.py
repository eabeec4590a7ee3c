"""The pretrained track-based forecaster: trained on many synthetic tracks, then fine-tuned on detected ones."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from itertools import chain
from pathlib import Path

from CataractAILib.core.constants import HORIZONS_S, RISK_CLASSES, SIMULATOR_SETUP
from CataractAILib.core.files import write_json
from CataractAILib.core.jobs import map_jobs
from CataractAILib.core.progress import ProgressCallback, ignore_progress
from CataractAILib.forecasting.calibration import CALIBRATION_FILE
from CataractAILib.forecasting.track_network import NETWORK_FILE
from CataractAILib.forecasting.track_sampler import RATE_HZ
from CataractAILib.inference.models import Model, ensure_no_model, save_model
from CataractAITraining.forecasting.tracks.calibration import fit_calibration
from CataractAITraining.forecasting.tracks.detected_tracks import plan_rendered_trials, render_track
from CataractAITraining.forecasting.tracks.forecasts import forecast_track
from CataractAITraining.forecasting.tracks.network import TrackLstm, train_network
from CataractAITraining.forecasting.tracks.synthetic_tracks import generate_synthetic_track
from CataractAITraining.forecasting.tracks.track import LabeledTrack, TrackExample, build_examples
from CataractAITraining.simulator.cohort import TrialPlan, plan_cohort

_SYNTHETIC_SEED = 100
_RENDERED_SEED = 110
_CALIBRATION_SEED = 111
_RENDERED_FRACTION = 0.1  # of the crops in fine-tuning


@dataclass(frozen=True)
class TrainingConfig:
    """The size of the training. The field names are keys of the manifest's `training_data`."""

    imitated_trials: int = 6000
    rendered_trials: int = 12
    calibration_trials: int = 200
    steps: int = 12_000
    fine_tuning_steps: int = 100  # more steps overfit the few rendered trials


def build_track_forecaster(
    output_directory: Path,
    perception: Model,
    *,
    jobs: int = 1,
    config: TrainingConfig | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Model:
    """Train the forecaster for the detector `perception`, and save it to `output_directory`."""
    ensure_no_model(output_directory)
    config = config or TrainingConfig()
    progress(0, "Generating synthetic tracks")
    examples = list(chain.from_iterable(map_jobs(generate_synthetic_examples, plan_training_trials(config), jobs)))
    network = train_network(
        examples, config.steps, on_step=lambda step, _: progress(step / config.steps, "Training the track forecaster")
    )
    rendered_trials = plan_rendered_trials(_RENDERED_SEED, config.rendered_trials)
    rendered_tracks = map_jobs(partial(render_track, perception=perception), rendered_trials, jobs)
    held_out = map_jobs(generate_synthetic_track, plan_calibration_trials(config), jobs)
    fine_tune(network, examples, rendered_tracks, config.fine_tuning_steps)
    return save_forecaster(network, held_out, output_directory, asdict(config) | {"perception": perception.id})


def plan_training_trials(config: TrainingConfig) -> list[TrialPlan]:
    return plan_cohort(config.imitated_trials, _SYNTHETIC_SEED, config.imitated_trials, "capsulorhexis")


def plan_calibration_trials(config: TrainingConfig) -> list[TrialPlan]:
    return plan_cohort(config.calibration_trials, _CALIBRATION_SEED, config.calibration_trials, "capsulorhexis")


def generate_synthetic_examples(plan: TrialPlan) -> list[TrackExample]:
    return build_examples(generate_synthetic_track(plan))


def fine_tune(
    network: TrackLstm, synthetic_examples: list[TrackExample], rendered_tracks: Sequence[LabeledTrack], step_count: int
) -> None:
    """Continue training in place, with the rendered tracks repeated to `_RENDERED_FRACTION` of the examples."""
    detected_examples = [example for track in rendered_tracks for example in build_examples(track)]
    repeat_count = round(
        _RENDERED_FRACTION / (1 - _RENDERED_FRACTION) * len(synthetic_examples) / max(1, len(detected_examples))
    )
    train_network(
        synthetic_examples + detected_examples * max(1, repeat_count),
        step_count,
        seed=1,
        initial_network=network,
        learning_rate=7e-4,
    )


def save_forecaster(
    network: TrackLstm, held_out: Sequence[LabeledTrack], output_directory: Path, training_details: Mapping[str, object]
) -> Model:
    """Export `network`, and calibrate it for the simulator by running the exported model on `held_out`."""
    output_directory.mkdir(parents=True, exist_ok=True)
    network.export_onnx(output_directory / NETWORK_FILE)
    uncalibrated = save_model(output_directory, "forecaster", "tracks", [NETWORK_FILE], [], {})
    calibration = fit_calibration([forecast_track(uncalibrated, track) for track in held_out])
    write_json(output_directory / CALIBRATION_FILE, {SIMULATOR_SETUP: asdict(calibration)})
    details = {
        "licence": "Apache-2.0",
        "classes": RISK_CLASSES,
        "outputs": ["now", *(f"horizon {horizon} s" for horizon in HORIZONS_S)],
        "preprocessing": {"features": "track_features", "rate_hz": RATE_HZ},
        "training_data": {"source": "simulated capsulorhexes only", **training_details},
    }
    return save_model(
        output_directory, "forecaster", "tracks", [NETWORK_FILE, CALIBRATION_FILE], [SIMULATOR_SETUP], details
    )
