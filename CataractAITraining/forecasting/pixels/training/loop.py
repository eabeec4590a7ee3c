"""One stage of training, on one process or several: Adam with two learning rates, accumulation and early stopping."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs, InitProcessGroupKwargs
from torch import nn

from CataractAILib.core.progress import ProgressCallback, ignore_progress
from CataractAILib.errors import InputError
from CataractAITraining.forecasting.pixels.settings import PixelSettings
from CataractAITraining.forecasting.pixels.training.checkpoint import EpochRecord, load_checkpoint, save_checkpoint
from CataractAITraining.forecasting.pixels.training.tasks import Tensors, TrainingTask

CHECKPOINT_INTERVAL_S = 30.0
MAX_MICRO_BATCH_PIXELS = 8_000_000


class _MicroBatch(NamedTuple):
    snippet_indices: np.ndarray
    weight: float  # its fraction of this process's batch
    ends_step: bool


@cache
def get_accelerator() -> Accelerator:
    """Return the process's accelerator. Its timeout lets the other ranks wait while the first caches or validates."""
    handlers = [
        DistributedDataParallelKwargs(find_unused_parameters=True),
        InitProcessGroupKwargs(timeout=timedelta(days=1)),
    ]
    return Accelerator(cpu=not torch.cuda.is_available(), kwargs_handlers=handlers)


def compute_micro_batch_size(settings: PixelSettings) -> int:
    """Return the number of snippets in one forward pass."""
    size = settings.micro_batch or MAX_MICRO_BATCH_PIXELS // (settings.length * settings.image_size**2)
    return max(size, _get_min_batch_size(settings))


def create_optimizer(task: TrainingTask) -> torch.optim.Adam:
    """Return Adam with one learning rate for the spatial encoder and another for the remaining parameters."""
    settings = task.network.settings
    encoder_parameters = set(task.network.encoder.parameters())
    parameters = list(task.parameters())
    groups = [
        {"params": [tensor for tensor in parameters if tensor in encoder_parameters], "lr": settings.encoder_rate},
        {"params": [tensor for tensor in parameters if tensor not in encoder_parameters], "lr": settings.head_rate},
    ]
    return torch.optim.Adam([group for group in groups if group["params"]], fused=True)


def train_stage(
    task: TrainingTask,
    validate: Callable[[], float] | None,
    checkpoint_path: Path,
    *,
    progress: ProgressCallback = ignore_progress,
) -> list[EpochRecord]:
    """Train `task`, leave it with the weights of its best epoch, and return a record of each epoch.

    Args:
        task: The objective, which holds the network and its settings.
        validate: Returns the validation AUC. If None, the last epoch is the best.
        checkpoint_path: The checkpoint to resume from and to save to. Its stem is the stage's name.
        progress: Called in the main process after each epoch, with the fraction of this stage's maximum epochs.
    """
    accelerator = get_accelerator()
    settings = task.network.settings
    task.to(accelerator.device)
    optimizer = create_optimizer(task)
    state = load_checkpoint(checkpoint_path, task, optimizer)
    model = accelerator.prepare(task) if accelerator.num_processes > 1 else task
    last_save_time = time.monotonic()
    while not _is_finished(state.epochs, settings):
        epoch = len(state.epochs) + 1
        losses, busy_fraction = _train_epoch(model, task, optimizer, epoch)
        record = EpochRecord(stage=checkpoint_path.stem, epoch=epoch, losses=losses, busy=busy_fraction)
        if validate is not None:
            auc = torch.tensor(validate() if accelerator.is_main_process else 0.0, device=accelerator.device)
            record["validation_auc"] = float(accelerator.reduce(auc, "sum"))
        state.epochs.append(record)
        if _find_best_epoch(state.epochs) == epoch:
            state.best_weights = {name: value.clone() for name, value in task.state_dict().items()}
        if accelerator.is_main_process:
            progress(epoch / settings.epochs, _format_epoch(record))
            if time.monotonic() - last_save_time >= CHECKPOINT_INTERVAL_S:
                save_checkpoint(checkpoint_path, task, optimizer, state)
                last_save_time = time.monotonic()
    task.load_state_dict(state.best_weights)
    return state.epochs


def _get_min_batch_size(settings: PixelSettings) -> int:
    return 2 if settings.alignment else 1  # a covariance needs two samples


def _find_best_epoch(records: Sequence[EpochRecord]) -> int:
    return max(records, key=lambda record: record.get("validation_auc", record["epoch"]))["epoch"]


def _is_finished(records: Sequence[EpochRecord], settings: PixelSettings) -> bool:
    if not records:
        return False
    return len(records) >= settings.epochs or len(records) - _find_best_epoch(records) >= settings.patience


def _train_epoch(
    model: nn.Module, task: TrainingTask, optimizer: torch.optim.Optimizer, epoch: int
) -> tuple[dict[str, float], float]:
    """Return the mean of each loss term, and the fraction of the time that was not spent waiting for data.

    The random seeds derive from `epoch`, so a resumed run equals an uninterrupted one.
    """
    accelerator = get_accelerator()
    rng = np.random.default_rng([task.network.settings.seed, epoch, accelerator.process_index])
    torch.manual_seed(int(rng.integers(2**31)))
    model.train()
    loss_totals: dict[str, torch.Tensor | float] = defaultdict(float)
    step_count = 0
    total_wait_s = 0.0
    start_time = time.perf_counter()
    for micro_batch, tensors, wait_s in _prefetch_batches(task, _iter_micro_batches(task, epoch), rng):
        with nullcontext() if micro_batch.ends_step else accelerator.no_sync(model):
            terms = model(tensors)
            accelerator.backward(micro_batch.weight * sum(terms.values()))
        for name, term in terms.items():
            loss_totals[name] += micro_batch.weight * term.detach()
        if micro_batch.ends_step:
            optimizer.step()
            optimizer.zero_grad()
            step_count += 1
        total_wait_s += wait_s
    losses = {name: float(total) / step_count for name, total in loss_totals.items()}
    if not all(map(math.isfinite, losses.values())):
        raise InputError(f"training diverged in epoch {epoch}; lower the learning rates")
    return losses, 1 - total_wait_s / (time.perf_counter() - start_time)


def _iter_micro_batches(task: TrainingTask, epoch: int) -> Iterator[_MicroBatch]:
    """Yield this process's micro-batches for one epoch. Every process shuffles the snippets identically."""
    accelerator = get_accelerator()
    settings = task.network.settings
    min_batch_size = _get_min_batch_size(settings)
    batch_size = max(min_batch_size, settings.batch_size // accelerator.num_processes)
    order = np.random.default_rng([settings.seed, epoch]).permutation(task.snippet_count)[: settings.snippets_per_epoch]
    step_count = math.ceil(len(order) / (batch_size * accelerator.num_processes))
    micro_batch_count = min(math.ceil(batch_size / compute_micro_batch_size(settings)), batch_size // min_batch_size)
    batches = np.resize(order, (step_count, accelerator.num_processes, batch_size))[:, accelerator.process_index]
    for batch in batches:
        for index, snippet_indices in enumerate(np.array_split(batch, micro_batch_count)):
            yield _MicroBatch(snippet_indices, len(snippet_indices) / batch_size, index == micro_batch_count - 1)


def _prefetch_batches(
    task: TrainingTask, micro_batches: Iterator[_MicroBatch], rng: np.random.Generator
) -> Iterator[tuple[_MicroBatch, Tensors, float]]:
    """Yield each micro-batch with its tensors and the seconds spent waiting for them, while a thread loads the next."""

    def load_next() -> tuple[_MicroBatch, Tensors] | None:
        micro_batch = next(micro_batches, None)
        return None if micro_batch is None else (micro_batch, task.load_batch(micro_batch.snippet_indices, rng))

    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(load_next)
        while True:
            request_time = time.perf_counter()
            if (loaded := future.result()) is None:
                return
            future = executor.submit(load_next)
            yield *loaded, time.perf_counter() - request_time


def _format_epoch(record: EpochRecord) -> str:
    losses = ", ".join(f"{name} {value:.3g}" for name, value in record["losses"].items())
    auc = f"; validation AUC {record['validation_auc']:.3f}" if "validation_auc" in record else ""
    return f"{record['stage']}, epoch {record['epoch']}: loss terms {losses}{auc}; model busy {record['busy']:.0%}"
