"""Adaptation of a forecaster to a setup's unlabeled videos, while it continues to train on labeled source videos."""

from collections.abc import Sequence
from pathlib import Path

from CataractAILib.core.progress import ProgressCallback, ignore_progress
from CataractAILib.errors import InputError
from CataractAILib.forecasting.pixel_view import View
from CataractAILib.formats.trials_table import TrialRow
from CataractAILib.inference.models import Model, ensure_no_model
from CataractAITraining.forecasting.pixels.data.collection import read_collection, select_labeled_trials
from CataractAITraining.forecasting.pixels.data.frames import compute_reference_histogram
from CataractAITraining.forecasting.pixels.estimate import (
    EstimateMode,
    report_estimate,
)
from CataractAITraining.forecasting.pixels.model.onnx_files import get_training_digests, load_network
from CataractAITraining.forecasting.pixels.pretrained import load_or_simulate_trials
from CataractAITraining.forecasting.pixels.settings import SOURCE_VIEW, PixelSettings
from CataractAITraining.forecasting.pixels.train import (
    ExportedForecaster,
    TrainingResult,
    finalize_model,
    list_setups,
    summarize_training_data,
)
from CataractAITraining.forecasting.pixels.training.loop import get_accelerator
from CataractAITraining.forecasting.pixels.training.run import TrainingData, move_to_device, train_network
from CataractAITraining.forecasting.pixels.workspace import TrainingWorkspace


def adapt_forecaster(
    model: Model,
    target_trials: Sequence[TrialRow],
    settings: PixelSettings,
    workspace: TrainingWorkspace,
    *,
    setup: str,
    source_path: Path | None = None,
    mask: bool = True,
    match_histogram: bool = False,
    estimate: EstimateMode = "first",
    progress: ProgressCallback = ignore_progress,
) -> ExportedForecaster | None:
    """Adapt `model` and export the result. Early stopping and calibration use only the source videos.

    Args:
        model: The forecaster to start from.
        target_trials: The videos to adapt to. Their labels are never read.
        settings: The model's own settings, with the adaptation method and the length of training changed.
        workspace: The output and cache directories.
        setup: The name of the setup that the adapted model covers.
        source_path: A labeled collection. If None, the pretrained model's trials are simulated.
        mask: Whether to black out the target images outside the ocular border.
        match_histogram: Whether to match the target images' histogram to the source's.
        estimate: Whether to report the estimated disk use and duration first, only or not at all.
        progress: Receives the estimate and each epoch's results.

    Returns:
        None if `estimate` is "only", and in every process but the first under `torchrun`.
    """
    ensure_no_model(workspace.model_directory)
    setups = list_setups(target_trials, lambda _: setup)
    if not setup.strip():
        raise InputError("--setup needs the name of your rig")
    accelerator = get_accelerator()
    network = move_to_device(load_network(model, settings))
    sampling = workspace.create_sampling(SOURCE_VIEW.crop, settings.image_size, settings.sample_stride)
    target_sampling = workspace.create_sampling(
        settings.target_crop, settings.image_size, settings.target_sample_stride
    )
    with accelerator.main_process_first():
        if source_path is None:
            directory = workspace.output_directory / "simulated"
            source_trials = load_or_simulate_trials(directory, settings, workspace.jobs, progress=progress)
        else:
            source_trials = select_labeled_trials(read_collection(source_path, workspace.encoding))
        split = workspace.split_source(source_trials, settings.protocol)
        if estimate != "skip" and accelerator.is_main_process:
            cache_requests = [(source_trials, sampling), (target_trials, target_sampling)]
            report_estimate(cache_requests, [settings] if settings.uses_target else [], split, workspace, progress)
        if estimate == "only":
            return None
        target_clips = workspace.load_clips(target_trials, target_sampling) if settings.uses_target else []
        splits = workspace.load_labeled_splits(split, sampling)

    histogram = compute_reference_histogram(splits["train"].clips) if match_histogram else None
    view = View(settings.target_crop, mask, histogram)
    data = TrainingData(splits["train"], splits["validation"], target_clips, view)
    history = []
    if settings.uses_target:
        history = train_network(network, data, workspace.checkpoint_directory, progress=progress)
    if not accelerator.is_main_process:
        return None

    summary = summarize_training_data(data)
    summary["adapted_from"] = model.id
    summary["unlabelled_videos"] = len(target_clips)
    summary["video_digests"] = sorted({*summary["video_digests"], *get_training_digests(model)})
    return finalize_model(
        TrainingResult(network, history), splits, workspace, view=view, setups=setups, summary=summary
    )
