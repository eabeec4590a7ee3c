"""The seeded training loop of the heatmap network, resumable from its checkpoint."""

import time
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from timm.utils import ModelEmaV3

from CataractAILib.core.files import write_atomically
from CataractAILib.core.progress import ProgressCallback
from CataractAITraining.detection.heatmap.augmentation import augment_batch
from CataractAITraining.detection.heatmap.data_loader import TrainingImageDataset, generate_pooled_batches
from CataractAITraining.detection.heatmap.losses import compute_losses
from CataractAITraining.detection.heatmap.network import HeatmapNetwork
from CataractAITraining.precision import has_bfloat16

_CHECKPOINT_INTERVAL_S = 45
_WARMUP_FRACTION = 0.03
_BACKBONE_LEARNING_RATE_FACTOR = 0.5


@dataclass(frozen=True)
class TrainingSchedule:
    """The hyperparameters of a training run."""

    steps: int
    batch_size: int
    learning_rate: float
    uses_per_image: int = 1
    pool_size: int = 256
    is_fine_tuning: bool = False  # freezes the first layers and the batch-norm statistics


def train_network(
    network: HeatmapNetwork,
    dataset: TrainingImageDataset,
    schedule: TrainingSchedule,
    checkpoint: Path,
    *,
    progress: ProgressCallback | None = None,
) -> int:
    """Train `network` in place, and return the total step count, including the steps before `checkpoint`.

    On return, `network` is on the CPU and holds the exponential moving average of its weights.
    """
    step = _load_checkpoint(network, checkpoint)
    torch.manual_seed(dataset.seed + step)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    network.train(not schedule.is_fine_tuning)
    for layer in (network.backbone.conv1, network.backbone.bn1, network.backbone.layer1):
        layer.requires_grad_(not schedule.is_fine_tuning)
    average = ModelEmaV3(network, decay=1 - min(0.5, 30 / schedule.steps), use_warmup=True, warmup_power=0.8)
    optimizer = _create_optimizer(network)
    backbone_group, decoder_group = optimizer.param_groups
    batches = generate_pooled_batches(
        replace(dataset, seed=dataset.seed + step),
        batch_size=schedule.batch_size,
        uses_per_image=schedule.uses_per_image,
        pool_size=schedule.pool_size,
        device=device,
    )
    checkpoint_time = time.monotonic()
    while (fraction := step / schedule.steps) < 1:
        warmup = (fraction + 1e-3) / _WARMUP_FRACTION
        decay = 0.02 + 1.6 * (1 - fraction)
        learning_rate = schedule.learning_rate * min(warmup, 1, decay)
        backbone_group["lr"] = learning_rate * _BACKBONE_LEARNING_RATE_FACTOR
        decoder_group["lr"] = learning_rate
        batch = augment_batch(next(batches), step)
        with torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device)):
            output = network(batch["image"])
        loss = torch.stack(list(compute_losses(output, batch).values())).sum()
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 5)
        optimizer.step()
        average.update(network, step)
        step += 1
        if progress is not None:
            progress(fraction, f"Training on {device}")
        if time.monotonic() - checkpoint_time > _CHECKPOINT_INTERVAL_S:
            checkpoint_time = time.monotonic()
            _save_checkpoint(network, step, checkpoint)
    network.load_state_dict(average.module.state_dict())
    network.cpu().eval()
    _save_checkpoint(network, step, checkpoint)
    return step


def _create_optimizer(network: HeatmapNetwork) -> torch.optim.Optimizer:
    decoder = [weight for name, weight in network.named_parameters() if not name.startswith("backbone.")]
    groups = [{"params": list(network.backbone.parameters())}, {"params": decoder}]
    return torch.optim.AdamW(groups, weight_decay=0.02, fused=True)


def _save_checkpoint(network: HeatmapNetwork, step: int, checkpoint: Path) -> None:
    with write_atomically(checkpoint) as temporary_path:
        weights = {name: weight.contiguous() for name, weight in network.state_dict().items()}
        save_file({**weights, "step": torch.tensor(step)}, temporary_path)


def _load_checkpoint(network: HeatmapNetwork, checkpoint: Path) -> int:
    """Load `checkpoint` into `network` and return its step, or return 0 if it does not exist."""
    if not checkpoint.exists():
        return 0
    weights = load_file(checkpoint)
    step = int(weights.pop("step"))
    network.load_state_dict(weights)
    return step
