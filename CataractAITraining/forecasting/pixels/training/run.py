"""One training run: the pretext task, if there is one, and then each stage of horizons."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch

from CataractAILib.core.progress import ProgressCallback, ignore_progress
from CataractAILib.errors import InputError
from CataractAILib.forecasting.pixel_view import View
from CataractAITraining.forecasting.pixels.data.cache import Clip
from CataractAITraining.forecasting.pixels.data.dataset import (
    LabeledClips,
    LabeledSnippetDataset,
    open_dataset,
    open_labeled_dataset,
)
from CataractAITraining.forecasting.pixels.fingerprints import NamedValues, compute_fingerprint, encode_errors
from CataractAITraining.forecasting.pixels.metrics import group_by_horizon, predict_by_horizon
from CataractAITraining.forecasting.pixels.model.encoders import SpatialEncoder
from CataractAITraining.forecasting.pixels.model.network import PixelNetwork
from CataractAITraining.forecasting.pixels.settings import SOURCE_VIEW, PixelSettings
from CataractAITraining.forecasting.pixels.training.checkpoint import EpochRecord
from CataractAITraining.forecasting.pixels.training.loop import get_accelerator, train_stage
from CataractAITraining.forecasting.pixels.training.pretext import PRETEXT_TASKS
from CataractAITraining.forecasting.pixels.training.tasks import ForecastingTask
from CataractAITraining.statistics.auc import compute_auc


@dataclass(frozen=True)
class TrainingData:
    """The labeled source clips of a run, and the unlabeled target clips that it adapts to."""

    train: LabeledClips
    validation: LabeledClips
    target: Sequence[Clip] = ()
    target_view: View = SOURCE_VIEW


def create_network(settings: PixelSettings, weights_path: Path | None) -> PixelNetwork:
    """Return a seeded network on the training device, with the encoder's weights from `weights_path` if given."""
    torch.manual_seed(settings.seed)
    network = PixelNetwork(settings)
    if weights_path is not None and isinstance(network.encoder, SpatialEncoder):
        network.encoder.load_pretrained(weights_path)
    return move_to_device(network)


def move_to_device(network: PixelNetwork) -> PixelNetwork:
    """Move `network` to the training device, with its encoder in channels-last layout."""
    device = get_accelerator().device
    network.encoder.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return network.to(device)


def open_evaluation_dataset(clips: LabeledClips, view: View, settings: PixelSettings) -> LabeledSnippetDataset:
    """Open `clips` on the training device, with snippets at the evaluation shift."""
    return open_labeled_dataset(clips, view, settings, settings.evaluation_shift, get_accelerator().device)


def train_network(
    network: PixelNetwork,
    data: TrainingData,
    checkpoint_directory: Path,
    *,
    progress: ProgressCallback = ignore_progress,
) -> list[EpochRecord]:
    """Train every stage, resuming from this run's checkpoints if there are any, and return a record of each epoch."""
    settings = network.settings
    device = get_accelerator().device
    source = open_labeled_dataset(data.train, SOURCE_VIEW, settings, settings.shift, device)
    validation = open_evaluation_dataset(data.validation, SOURCE_VIEW, settings)
    _ensure_both_outcomes(source, settings, "training")
    _ensure_both_outcomes(validation, settings, "validation")
    target = None
    if settings.uses_target:
        target = open_dataset(data.target, data.target_view, settings, settings.target_shift, device)

    run_directory = checkpoint_directory / compute_run_fingerprint(settings, data, _sum_weights(network))
    history = []
    if settings.pretext is not None and target is not None:
        torch.manual_seed(settings.seed)
        pretext_task = PRETEXT_TASKS[settings.pretext](network, source, target)
        history += train_stage(pretext_task, None, run_directory / "pretraining.safetensors", progress=progress)
    for horizons in settings.stages:
        task = ForecastingTask(network, source, target, horizons)
        validate = partial(compute_validation_auc, network, validation, horizons)
        checkpoint_path = run_directory / f"horizon {'+'.join(map(str, horizons))}.safetensors"
        history += train_stage(task, validate, checkpoint_path, progress=progress)
    return history


def compute_validation_auc(network: PixelNetwork, validation: LabeledSnippetDataset, horizons: Sequence[int]) -> float:
    """Return the AUC for any error, averaged over `horizons`."""
    by_horizon = predict_by_horizon(network, validation)
    aucs = [compute_auc(by_horizon[horizon].labels[:, 0], by_horizon[horizon].scores[:, 0]) for horizon in horizons]
    return float(np.mean([auc for auc in aucs if auc is not None]))


def compute_run_fingerprint(settings: PixelSettings, data: TrainingData, *extra_values: object) -> str:
    """Return a digest of every input of a run. A clip is identified by its file name, which is a digest of its own."""
    clip_sets = (data.train.clips, data.validation.clips, data.target)
    values = (
        NamedValues("Settings", asdict(settings)),
        [[clip.images_path.name for clip in clips] for clips in clip_sets],
        encode_errors(data.train.errors),
        encode_errors(data.validation.errors),
        NamedValues("View", asdict(data.target_view)),
        extra_values,
    )
    return compute_fingerprint(values, 16)


def _sum_weights(network: PixelNetwork) -> float:
    return float(torch.stack([parameter.detach().double().sum() for parameter in network.parameters()]).sum())


def _ensure_both_outcomes(dataset: LabeledSnippetDataset, settings: PixelSettings, split_title: str) -> None:
    """Raise `InputError` unless every horizon has both positive and negative labels."""
    dummy_scores = np.zeros((len(dataset.snippets), len(settings.horizons), 1))
    for horizon, predictions in group_by_horizon(dummy_scores, dataset, settings.horizons).items():
        if len(np.unique(predictions.labels[:, 0])) < 2:
            raise InputError(
                f"{dataset.frames.clips[0].trial.video}: the {split_title} videos, of which this is one, need moments "
                f"with and without an error {horizon} s ahead; add videos or edit the split"
            )
