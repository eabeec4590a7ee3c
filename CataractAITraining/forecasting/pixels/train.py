"""Training of a forecaster on a labeled collection, with evaluation on the test split and export."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from CataractAILib.core.progress import ProgressCallback, ignore_progress
from CataractAILib.core.tables import write_table
from CataractAILib.forecasting.pixel_view import View
from CataractAILib.formats.trials_table import TrialRow
from CataractAILib.formats.video.reader import VideoReader
from CataractAILib.inference.models import Model, ensure_no_model
from CataractAILib.pipeline import resolve_setup_name
from CataractAITraining.forecasting.pixels.data.collection import (
    compute_content_digest,
    select_labeled_trials,
)
from CataractAITraining.forecasting.pixels.data.dataset import LabeledClips
from CataractAITraining.forecasting.pixels.estimate import (
    EstimateMode,
    report_estimate,
)
from CataractAITraining.forecasting.pixels.metrics import (
    compute_auc_rows,
    predict_by_horizon,
)
from CataractAITraining.forecasting.pixels.model.encoders import find_weights
from CataractAITraining.forecasting.pixels.model.network import PixelNetwork
from CataractAITraining.forecasting.pixels.model.onnx_files import export_model, round_to_half
from CataractAITraining.forecasting.pixels.results import AucRow, HeldOutResults, PixelModelDetails, TrainingDataSummary
from CataractAITraining.forecasting.pixels.settings import PAPER_RUN_COUNT, SOURCE_VIEW, PixelSettings
from CataractAITraining.forecasting.pixels.training.calibration import calibrate_network
from CataractAITraining.forecasting.pixels.training.checkpoint import EpochRecord
from CataractAITraining.forecasting.pixels.training.loop import get_accelerator
from CataractAITraining.forecasting.pixels.training.run import (
    TrainingData,
    create_network,
    open_evaluation_dataset,
    train_network,
)
from CataractAITraining.forecasting.pixels.workspace import TrainingWorkspace


@dataclass(frozen=True)
class TrainingResult:
    """A trained network, and the record of its epochs."""

    network: PixelNetwork
    history: list[EpochRecord]


@dataclass(frozen=True)
class ExportedForecaster:
    """A saved model, and its AUCs on the test split."""

    model: Model
    auc_rows: list[AucRow]


def train_forecaster(
    trials: Sequence[TrialRow],
    settings: PixelSettings,
    workspace: TrainingWorkspace,
    *,
    setup: str | None = None,
    estimate: EstimateMode = "first",
    half: bool = False,
    progress: ProgressCallback = ignore_progress,
) -> ExportedForecaster | None:
    """Train a forecaster and export it to the workspace's model directory.

    Args:
        trials: The collection. Trials without labels are left out.
        settings: The run's settings. The paper's protocol keeps the best of several seeds.
        workspace: The output and cache directories.
        setup: The setup of the trials that do not name one.
        estimate: Whether to report the estimated disk use and duration first, only or not at all.
        half: Whether to store the large tensors in 16 bits.
        progress: Receives the estimate and each epoch's results.

    Returns:
        None if `estimate` is "only", and in every process but the first under `torchrun`.
    """
    ensure_no_model(workspace.model_directory)
    accelerator = get_accelerator()
    trials = select_labeled_trials(trials)
    run_count = PAPER_RUN_COUNT if settings.protocol == "paper" else 1
    runs = [replace(settings, seed=settings.seed + offset) for offset in range(run_count)]
    sampling = workspace.create_sampling(SOURCE_VIEW.crop, settings.image_size, settings.sample_stride)
    with accelerator.main_process_first():
        split = workspace.split_source(trials, settings.protocol)
        setups = list_setups(split["train"], lambda trial: trial.setup or setup)
        if estimate != "skip" and accelerator.is_main_process:
            report_estimate([(trials, sampling)], runs, split, workspace, progress)
        if estimate == "only":
            return None
        weights_path = find_weights(settings.encoder, workspace.weights)
        splits = workspace.load_labeled_splits(split, sampling)
    data = TrainingData(splits["train"], splits["validation"])

    def train_run(run: PixelSettings) -> TrainingResult:
        network = create_network(run, weights_path)
        return TrainingResult(network, train_network(network, data, workspace.checkpoint_directory, progress=progress))

    best_result = max(map(train_run, runs), key=_get_final_validation_auc)
    if not accelerator.is_main_process:
        return None
    summary: TrainingDataSummary = {
        "encoder_weights": "pretrained" if weights_path else "random",
        **summarize_training_data(data),
    }
    return finalize_model(best_result, splits, workspace, view=SOURCE_VIEW, setups=setups, summary=summary, half=half)


def finalize_model(
    result: TrainingResult,
    splits: Mapping[str, LabeledClips],
    workspace: TrainingWorkspace,
    *,
    view: View,
    setups: Sequence[str],
    summary: TrainingDataSummary,
    half: bool = False,
) -> ExportedForecaster:
    """Calibrate on the validation split, evaluate on the test split, export the model and delete the checkpoints."""
    network = result.network
    if half:
        round_to_half(network)
    calibrate_network(network, open_evaluation_dataset(splits["validation"], SOURCE_VIEW, network.settings))
    test_dataset = open_evaluation_dataset(splits["test"], SOURCE_VIEW, network.settings)
    auc_rows = compute_auc_rows(predict_by_horizon(network, test_dataset))
    write_table(workspace.output_directory / "auc.csv", auc_rows)
    write_table(workspace.output_directory / "epochs.csv", map(_flatten_epoch, result.history))
    results = HeldOutResults(
        on="held-out videos of the labelled collection", videos=len(splits["test"].clips), auc=auc_rows
    )
    details = PixelModelDetails(training_data=summary, results=results)
    model = export_model(network, workspace.model_directory, view=view, setups=setups, details=details, half=half)
    shutil.rmtree(workspace.checkpoint_directory, ignore_errors=True)
    return ExportedForecaster(model, auc_rows)


def summarize_training_data(data: TrainingData) -> TrainingDataSummary:
    """Return the size of the training split, and the digests of the training and validation videos."""
    clips = [*data.train.clips, *data.validation.clips]
    return {
        "videos": len(data.train.clips),
        "minutes": round(sum(float(clip.times[-1] - clip.times[0]) for clip in data.train.clips) / 60, 1),
        "people": len({clip.trial.participant for clip in data.train.clips} - {None}),
        "video_digests": sorted({compute_content_digest(clip.trial.required_video) for clip in clips}),
    }


def list_setups(trials: Sequence[TrialRow], get_name: Callable[[TrialRow], str | None]) -> list[str]:
    """Return the distinct setups of `trials`: the user's name for each from `get_name`, or else the video's own."""
    setups = {
        resolve_setup_name(get_name(trial), VideoReader(trial.required_video).setup, trial.video) for trial in trials
    }
    return sorted(filter(None, setups))


def _flatten_epoch(record: EpochRecord) -> dict[str, object]:
    """Return a row of epochs.csv, which has a column for each loss term."""
    return {key: value for key, value in record.items() if key != "losses"} | record["losses"]


def _get_final_validation_auc(result: TrainingResult) -> float:
    last_stage = result.history[-1]["stage"]
    return max(record["validation_auc"] for record in result.history if record["stage"] == last_stage)
