"""One run of a study: training, evaluation, and storage of the AUCs and the overall scores. No weights are kept."""

import shutil
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TypedDict, cast

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from CataractAILib.core.files import read_versioned_json, write_atomically, write_json
from CataractAILib.core.progress import ProgressCallback, ignore_progress
from CataractAILib.forecasting.pixel_view import View
from CataractAITraining.forecasting.pixels.data.dataset import LabeledClips
from CataractAITraining.forecasting.pixels.metrics import (
    compute_auc_rows,
    predict_by_horizon,
)
from CataractAITraining.forecasting.pixels.model.network import PixelNetwork
from CataractAITraining.forecasting.pixels.results import AucRow
from CataractAITraining.forecasting.pixels.settings import PixelSettings
from CataractAITraining.forecasting.pixels.training.checkpoint import EpochRecord
from CataractAITraining.forecasting.pixels.training.loop import get_accelerator
from CataractAITraining.forecasting.pixels.training.run import (
    TrainingData,
    create_network,
    open_evaluation_dataset,
    train_network,
)

_RUN_FORMAT = 1


@dataclass(frozen=True)
class StudyRun:
    """The inputs of one run, and the path of its result."""

    settings: PixelSettings
    weights_path: Path | None
    data: TrainingData
    evaluation_sets: dict[str, tuple[LabeledClips, View]]  # opened only after training
    result_path: Path  # JSON, written last; the scores are in the .npz file of the same stem


class InferenceCost(TypedDict):
    """The size of a network and the cost of one forecast."""

    parameters_m: float
    gmacs_per_frame: float
    forecast_ms: float
    device: str


class RunResult(TypedDict):
    """The content of a run's result file."""

    format: int
    settings: dict[str, object]  # the fields of `PixelSettings`
    cost: InferenceCost
    epochs: list[EpochRecord]
    auc: dict[str, list[AucRow]]  # by evaluation set


def execute_run(run: StudyRun, progress: ProgressCallback = ignore_progress) -> None:
    """Train and evaluate `run`, write its result, and delete its checkpoints."""
    checkpoint_directory = run.result_path.with_suffix(".checkpoints")
    network = create_network(run.settings, run.weights_path)
    history = train_network(network, run.data, checkpoint_directory, progress=progress)
    auc_rows = {}
    arrays: dict[str, np.ndarray] = {}
    for name, (clips, view) in run.evaluation_sets.items():
        by_horizon = predict_by_horizon(network, open_evaluation_dataset(clips, view, run.settings))
        auc_rows[name] = compute_auc_rows(by_horizon)
        for horizon, predictions in by_horizon.items():
            arrays[f"{name}/{horizon}/clip"] = predictions.clip
            arrays[f"{name}/{horizon}/label"] = predictions.labels[:, 0]
            arrays[f"{name}/{horizon}/score"] = predictions.scores[:, 0]
    with write_atomically(run.result_path.with_suffix(".npz")) as temporary_path:
        np.savez_compressed(temporary_path, allow_pickle=False, **arrays)
    result = RunResult(
        format=_RUN_FORMAT, settings=asdict(run.settings), cost=measure_cost(network), epochs=history, auc=auc_rows
    )
    write_json(run.result_path, result)
    shutil.rmtree(checkpoint_directory, ignore_errors=True)


def read_run_result(result_path: Path) -> RunResult:
    return cast(RunResult, read_versioned_json(result_path, _RUN_FORMAT))


def read_run_scores(result_path: Path, set_name: str, horizon: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each snippet's label, score and clip index, for any error at `horizon`."""
    with np.load(result_path.with_suffix(".npz")) as arrays:
        prefix = f"{set_name}/{horizon}"
        return arrays[f"{prefix}/label"], arrays[f"{prefix}/score"], arrays[f"{prefix}/clip"]


@torch.no_grad()
def measure_cost(network: PixelNetwork) -> InferenceCost:
    """Measure one forecast as the paper makes it, with every frame of the snippet encoded."""
    settings = network.settings
    device = get_accelerator().device
    snippet = torch.zeros(1, settings.length, settings.image_size, settings.image_size, 3, dtype=torch.uint8)
    with FlopCounterMode(display=False) as counter:
        network.eval()(snippet.to(device))
    start_time = time.perf_counter()
    network(snippet.to(device)).cpu()
    return {
        "parameters_m": round(sum(parameter.numel() for parameter in network.parameters()) / 1e6, 2),
        "gmacs_per_frame": round(counter.get_total_flops() / 2e9 / settings.length, 3),
        "forecast_ms": round(1000 * (time.perf_counter() - start_time), 1),
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU",
    }
