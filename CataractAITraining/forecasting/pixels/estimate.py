"""Estimates of a run's disk use and duration, extrapolated from a few frames and training steps on this computer."""

import math
import time
from collections.abc import Sequence
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Literal

import torch

from CataractAILib.core.progress import ProgressCallback
from CataractAILib.forecasting.windows import BASE_RATE_HZ
from CataractAILib.formats.trials_table import TrialRow
from CataractAILib.formats.video.reader import VideoReader
from CataractAITraining.forecasting.pixels.data.cache import SamplingConfig, compute_index_path, iter_encoded_samples
from CataractAITraining.forecasting.pixels.data.splits import TrialSplit
from CataractAITraining.forecasting.pixels.settings import PixelSettings
from CataractAITraining.forecasting.pixels.training.loop import compute_micro_batch_size, get_accelerator
from CataractAITraining.forecasting.pixels.training.run import create_network
from CataractAITraining.forecasting.pixels.workspace import TrainingWorkspace

type EstimateMode = Literal["first", "only", "skip"]  # estimate before the run, instead of it, or not at all
type CacheRequest = tuple[Sequence[TrialRow], SamplingConfig]

_PROBE_FRAME_COUNT = 10
_THINNED_FRACTION = 0.56  # of snippets that thinning keeps; in the paper, 41% of those have an error
_INFERENCE_COST = 1 / 3  # relative to a training step on the same frames


def report_estimate(
    cache_requests: Sequence[CacheRequest],
    runs: Sequence[PixelSettings],
    split: TrialSplit,
    workspace: TrainingWorkspace,
    progress: ProgressCallback,
) -> None:
    """Report through `progress` the cost of caching the requested clips, and that of training `runs` on `split`."""
    progress(0, _describe_cache(cache_requests, workspace.cache_directory, workspace.jobs))
    progress(0, _describe_training(runs, split))


def _describe_cache(requests: Sequence[CacheRequest], cache_directory: Path, jobs: int) -> str:
    """Describe the missing clips. An uncut operation counts in full, and eye detection is not included."""
    total_frames = 0.0
    jpeg_bytes = 0.0
    raw_bytes = 0.0
    duration_s = 0.0
    for trials, sampling in requests:
        missing_trials = [
            trial for trial in trials if not compute_index_path(trial, sampling, cache_directory).exists()
        ]
        if not missing_trials:
            continue
        frame_count = _compute_total_duration_s(missing_trials) * BASE_RATE_HZ / sampling.stride
        start_time = time.perf_counter()
        samples = iter_encoded_samples(missing_trials[0], sampling, (), (missing_trials[0].start or 0, math.inf))
        probe = list(islice(samples, _PROBE_FRAME_COUNT))
        probed_count = max(1, sum(tick_count for _, tick_count, _, _ in probe))
        duration_s += frame_count * (time.perf_counter() - start_time) / probed_count / jobs
        jpeg_bytes += frame_count * sum(len(jpeg) for *_, jpeg in probe) / probed_count
        raw_bytes += frame_count * sampling.size**2 * 3
        total_frames += frame_count
    return (
        f"Cache: up to {total_frames:,.0f} more frames, {jpeg_bytes / 1e6:,.0f} MB of disk "
        f"({raw_bytes / 1e6:,.0f} MB raw), about {_format_estimate(duration_s)}."
    )


def _describe_training(runs: Sequence[PixelSettings], split: TrialSplit) -> str:
    """Describe the duration of `runs`, assuming that they run serially and never stop early."""
    accelerator = get_accelerator()
    train_frames = _compute_total_duration_s(split["train"]) * BASE_RATE_HZ
    validation_frames = _compute_total_duration_s(split["validation"]) * BASE_RATE_HZ
    duration_s = 0.0
    for run in runs:
        snippet_count = min(_THINNED_FRACTION * train_frames / run.shift, run.snippets_per_epoch or math.inf)
        training_cost = snippet_count * (2 if run.uses_target else 1) / accelerator.num_processes
        validation_cost = _INFERENCE_COST * validation_frames / run.sample_stride / run.length
        epoch_count = (len(run.stages) + (run.pretext is not None)) * run.epochs
        snippet_s = run.length * _measure_seconds_per_frame(run.encoder, run.encoder_stage, run.image_size)
        duration_s += epoch_count * (training_cost + validation_cost) * snippet_s
    device_name = accelerator.device.type.upper()
    return f"Training: {len(runs)} run(s), up to about {_format_estimate(duration_s)} on {device_name}."


def _compute_total_duration_s(trials: Sequence[TrialRow]) -> float:
    return sum((trial.end or VideoReader(trial.required_video).duration or 0) - (trial.start or 0) for trial in trials)


@cache
def _measure_seconds_per_frame(encoder: str, encoder_stage: int | None, image_size: int) -> float:
    settings = PixelSettings(encoder=encoder, encoder_stage=encoder_stage, image_size=image_size, length=4)
    network = create_network(settings, None).train()
    device = get_accelerator().device
    batch_size = min(compute_micro_batch_size(settings), 64 if device.type == "cuda" else 2)
    snippets = torch.zeros(batch_size, settings.length, image_size, image_size, 3, dtype=torch.uint8, device=device)
    for _ in range(2):  # the first pass is a warm-up
        start_time = time.perf_counter()
        network(snippets).sum().backward()
        torch.zeros(1, device=device).item()  # synchronizes with a GPU
    return (time.perf_counter() - start_time) / (batch_size * settings.length)


def _format_estimate(duration_s: float) -> str:
    for unit, unit_s in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if duration_s >= 2 * unit_s:
            return f"{duration_s / unit_s:.0f} {unit}"
    return f"{math.ceil(duration_s)} seconds"
