"""Evaluation of an exported forecaster on labeled videos, alone or against a baseline model."""

from collections.abc import Iterator, Sequence

import numpy as np

from CataractAILib.core.constants import RISK_CLASSES
from CataractAILib.core.files import ensure_absent
from CataractAILib.core.progress import ProgressCallback, ignore_progress
from CataractAILib.core.tables import write_table
from CataractAILib.errors import InputError
from CataractAILib.formats.trials_table import TrialRow
from CataractAILib.inference.models import Model
from CataractAITraining.forecasting.pixels.data.collection import (
    compute_content_digest,
    select_labeled_trials,
)
from CataractAITraining.forecasting.pixels.metrics import (
    HorizonPredictions,
    compare_scores,
    compute_auc_rows,
    predict_by_horizon,
)
from CataractAITraining.forecasting.pixels.model.onnx_files import get_training_digests, load_network, read_view
from CataractAITraining.forecasting.pixels.results import AucRow
from CataractAITraining.forecasting.pixels.training.run import move_to_device, open_evaluation_dataset
from CataractAITraining.forecasting.pixels.workspace import TrainingWorkspace

type _Predictions = dict[int, HorizonPredictions]  # by horizon


def evaluate_forecaster(
    model: Model,
    trials: Sequence[TrialRow],
    workspace: TrainingWorkspace,
    *,
    baseline: Model | None = None,
    progress: ProgressCallback = ignore_progress,
) -> list[AucRow]:
    """Write auc.csv, predictions.csv and, given a `baseline`, comparison.csv. Return the rows of auc.csv.

    Videos that either model was trained on are left out, and their count is reported through `progress`.
    """
    output_directory = workspace.output_directory
    ensure_absent(output_directory / "auc.csv", content="results")
    training_digests = {*get_training_digests(model), *(get_training_digests(baseline) if baseline else ())}
    trials = select_labeled_trials(trials)
    held_out = [trial for trial in trials if compute_content_digest(trial.required_video) not in training_digests]
    if not held_out:
        raise InputError(f"{trials[0].video}: the model was trained on it, and on every other labeled video here")
    if len(held_out) < len(trials):
        progress(0, f"Left out {len(trials) - len(held_out)} videos whose labels were used in training.")
    predictions = _predict_trials(model, held_out, workspace)
    if baseline is not None:
        baseline_predictions = _predict_trials(baseline, held_out, workspace)
        write_table(output_directory / "comparison.csv", _iter_comparison_rows(predictions, baseline_predictions))
    write_table(output_directory / "predictions.csv", _iter_prediction_rows(predictions, held_out))
    auc_rows = compute_auc_rows(predictions)
    write_table(output_directory / "auc.csv", auc_rows)
    return auc_rows


def _predict_trials(model: Model, trials: Sequence[TrialRow], workspace: TrainingWorkspace) -> _Predictions:
    network = move_to_device(load_network(model))
    view = read_view(model)
    settings = network.settings
    sampling = workspace.create_sampling(view.crop, settings.image_size, settings.sample_stride)
    clips = workspace.load_labeled_splits({"test": list(trials)}, sampling)["test"]
    return predict_by_horizon(network, open_evaluation_dataset(clips, view, settings))


def _iter_comparison_rows(candidates: _Predictions, baselines: _Predictions) -> Iterator[dict[str, object]]:
    """Yield a row for each shared horizon and class, over the snippets that both models have a prediction for."""
    for horizon, candidate in candidates.items():
        if (baseline := baselines.get(horizon)) is None:
            continue
        # A complex number packs a snippet's clip index and time into one sortable key.
        _, candidate_rows, baseline_rows = np.intersect1d(
            candidate.clip + 1j * candidate.times, baseline.clip + 1j * baseline.times, return_indices=True
        )
        for column, name in enumerate(RISK_CLASSES):
            comparison = compare_scores(
                candidate.labels[candidate_rows, column],
                candidate.scores[candidate_rows, column],
                baseline.scores[baseline_rows, column],
                candidate.clip[candidate_rows],
            )
            yield {"horizon": horizon, "class": name, "snippets": len(candidate_rows), **comparison}


def _iter_prediction_rows(by_horizon: _Predictions, trials: Sequence[TrialRow]) -> Iterator[dict[str, object]]:
    for horizon, predictions in by_horizon.items():
        snippets = zip(predictions.clip, predictions.times, predictions.scores, predictions.labels, strict=True)
        for clip_index, time, scores, labels in snippets:
            yield {
                "trial": trials[clip_index].trial,
                "time": float(time),
                "horizon": horizon,
                **{name: round(float(score), 5) for name, score in zip(RISK_CLASSES, scores, strict=True)},
                **{f"{name}_happened": int(label) for name, label in zip(RISK_CLASSES, labels, strict=True)},
            }
