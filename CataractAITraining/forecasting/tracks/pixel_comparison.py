"""Comparison of the track-based and pixel-based forecasters on the same operations, and of their fusion."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
from scipy.special import logit

from CataractAILib.forecasting.pixel import PixelForecaster
from CataractAILib.forecasting.windows import compute_horizon_labels, is_window_observed
from CataractAILib.formats.trials_table import TrialRow
from CataractAILib.inference.models import Model, require_model
from CataractAILib.records import FrameRecord
from CataractAITraining.forecasting.pixels.data.splits import split_by_participant
from CataractAITraining.forecasting.pixels.pretrained import TRIAL_PLANS
from CataractAITraining.forecasting.tracks.detected_tracks import build_track
from CataractAITraining.forecasting.tracks.forecasts import forecast_track
from CataractAITraining.forecasting.tracks.network import train_network
from CataractAITraining.forecasting.tracks.pretrained import save_forecaster
from CataractAITraining.forecasting.tracks.synthetic_tracks import generate_synthetic_track
from CataractAITraining.forecasting.tracks.track import build_examples
from CataractAITraining.simulator.trial import SimulatedTrial
from CataractAITraining.statistics.auc import compute_auc, compute_bootstrap_interval

type TrackedTrial = tuple[SimulatedTrial, list[FrameRecord]]
# Each model's AUC and interval by its name, and under "fused_by_pixel_share" the fused AUC by the pixel model's weight.
type ForecasterComparison = dict[str, Mapping[str, float | None] | None]

_PIXEL_SIZE = (224, 126)  # the resolution of the pixel model's training videos
_VARIANT_COUNT = 4
_STEP_COUNT = 300
_PIXEL_WEIGHTS = (0.1, 0.25, 0.5)


def compare_with_pixels(pretrained_model: Model, test_trials: Sequence[TrackedTrial]) -> ForecasterComparison:
    """Compare the pretrained pixel model with the pretrained track model, and with one trained on its trials."""
    with tempfile.TemporaryDirectory() as directory:
        track_models = {
            "tracks_on_same_trials": _train_on_pixel_trials(Path(directory)),
            "track_starter": pretrained_model,
        }
        return compare_forecasters(track_models, require_model("pixel_forecaster"), test_trials)


def compare_forecasters(
    track_models: Mapping[str, Model], pixel_model: Model, test_trials: Sequence[TrackedTrial]
) -> ForecasterComparison:
    """Return AUCs at horizon 1 on the samples that all models forecast. The last track model is the one fused."""
    trial_rows = [
        _collect_logits(trial, records, list(track_models.values()), pixel_model) for trial, records in test_trials
    ]
    trial_indices = np.repeat(np.arange(len(test_trials)), [len(rows) for rows in trial_rows])
    labels, *model_logits = np.concatenate(trial_rows).T
    comparison: ForecasterComparison = {}
    for name, logits in zip([*track_models, "pixels"], model_logits, strict=True):
        estimate = compute_bootstrap_interval(labels, logits, trial_indices)
        comparison[name] = asdict(estimate) if estimate else None
    track_logits, pixel_logits = model_logits[-2:]
    comparison["fused_by_pixel_share"] = {
        str(weight): compute_auc(labels, (1 - weight) * track_logits + weight * pixel_logits)
        for weight in _PIXEL_WEIGHTS
    }
    return comparison


def _train_on_pixel_trials(output_directory: Path) -> Model:
    """Train on synthetic tracks of the pixel model's training split. No image of any render style is used."""
    plans = {plan.name: plan for plan in TRIAL_PLANS}
    split = split_by_participant([TrialRow(name, plan.participant) for name, plan in plans.items()])
    tracks = [
        generate_synthetic_track(plans[row.trial], variant)
        for row in split["train"]
        for variant in range(_VARIANT_COUNT)
    ]
    network = train_network([example for track in tracks for example in build_examples(track)], _STEP_COUNT)
    return save_forecaster(
        network, [generate_synthetic_track(plans[row.trial]) for row in split["validation"]], output_directory, {}
    )


def _collect_logits(
    trial: SimulatedTrial, records: list[FrameRecord], track_models: list[Model], pixel_model: Model
) -> np.ndarray:
    """Return a row for every second frame that all models forecast: the label, then each model's logit."""
    track = build_track(trial, records)
    sampled_records = records[::2]
    renderer = replace(trial, view=replace(trial.view, size=_PIXEL_SIZE)).create_renderer()
    forecaster = PixelForecaster(pixel_model)
    probabilities = []
    for record in sampled_records:
        risk = forecaster.update(record.time, renderer.render(trial.operation.compute_scene_at(record.time)), record)
        probabilities.append(risk["1"]["any"] if risk else np.nan)
    times = np.array([record.time for record in sampled_records])
    track_columns = [forecast_track(model, track).logits[::2, 1, 0] for model in track_models]
    rows = np.column_stack([compute_horizon_labels(track.errors, times, 1)[:, 0], *track_columns, logit(probabilities)])
    return np.asarray(rows[np.isfinite(rows).all(axis=1) & is_window_observed(times, 1, times[-1])])
