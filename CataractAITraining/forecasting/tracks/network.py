"""The track-based forecaster's network, a small LSTM over the engine's features, and its training."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, smooth_l1_loss

from CataractAILib.core.constants import RISK_CLASSES
from CataractAILib.forecasting.track_network import OUTPUT_ROW_COUNT
from CataractAITraining.forecasting.tracks.auxiliary_targets import AUXILIARY_TARGET_COUNT
from CataractAITraining.forecasting.tracks.track import TrackExample
from CataractAITraining.precision import has_bfloat16

_WIDTH = 96
_BATCH_SIZE = 16
_CROP_SAMPLES = 300
_INITIAL_LOGIT = -3.5
_AUXILIARY_WEIGHT = 1.0


class TrackLstm(nn.Module):
    """An LSTM with one head for the risks and one for the auxiliary targets, which only training uses."""

    def __init__(self, feature_count: int) -> None:
        super().__init__()
        self.feature_count = feature_count
        self.encoder = nn.Sequential(nn.Linear(feature_count, _WIDTH), nn.SiLU())
        self.memory = nn.LSTM(_WIDTH, _WIDTH)  # on a CPU, torch trains this several times faster than a GRU
        self.mixer = nn.Sequential(nn.Linear(2 * _WIDTH, _WIDTH), nn.SiLU())
        self.risks = nn.Linear(_WIDTH, OUTPUT_ROW_COUNT * len(RISK_CLASSES))
        self.hints = nn.Linear(_WIDTH, AUXILIARY_TARGET_COUNT)
        nn.init.constant_(self.risks.bias, _INITIAL_LOGIT)

    def forward(self, features: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Map (samples, batch, features) to logits of (samples, batch, output rows, risk classes), and the state."""
        summary, new_state = self._encode_sequence(features, state)
        return self.risks(summary).reshape(*features.shape[:2], OUTPUT_ROW_COUNT, len(RISK_CLASSES)), new_state

    def compute_loss(self, features: Tensor, targets: Tensor, has_tip: Tensor, auxiliary_targets: Tensor) -> Tensor:
        with torch.autocast("cpu", torch.bfloat16, enabled=has_bfloat16(features.device)):
            summary = self._encode_sequence(features, None)[0].float()
        weights = torch.ones(OUTPUT_ROW_COUNT, len(RISK_CLASSES))
        weights[1:3] = 3.0  # the horizons that raise alerts matter most
        risk_losses = binary_cross_entropy_with_logits(
            self.risks(summary), targets.flatten(2), weights.flatten(), reduction="none"
        )
        auxiliary_losses = smooth_l1_loss(self.hints(summary), auxiliary_targets, reduction="none")
        losses = risk_losses.mean(dim=-1) + _AUXILIARY_WEIGHT * auxiliary_losses.mean(dim=-1)
        return (losses * has_tip).sum() / has_tip.sum().clamp(min=1)

    def _encode_sequence(self, features: Tensor, state: Tensor | None) -> tuple[Tensor, Tensor]:
        encoded = self.encoder(features)
        lstm_output, new_state = self.memory(encoded, None if state is None else (state[:1], state[1:]))
        return self.mixer(torch.cat([encoded, lstm_output], dim=-1)), torch.cat(new_state)

    @torch.no_grad()
    def predict_logits(self, example: TrackExample) -> np.ndarray:
        return np.asarray(self(torch.from_numpy(example.features)[:, None])[0][:, 0].numpy())

    def export_onnx(self, path: Path) -> None:
        """Export a single time step, as the engine runs it."""
        step = (torch.zeros(1, 1, self.feature_count), torch.zeros(2, 1, _WIDTH))
        inputs = ["features", "state"]
        outputs = ["logits", "new_state"]
        with warnings.catch_warnings(
            action="ignore"
        ):  # warnings about batch sizes above 1, which the engine never uses
            torch.onnx.export(self.eval(), step, path, input_names=inputs, output_names=outputs, dynamo=False)


def train_network(
    examples: Sequence[TrackExample],
    step_count: int,
    *,
    seed: int = 0,
    initial_network: TrackLstm | None = None,
    learning_rate: float = 6e-3,
    on_step: Callable[[int, float], None] = lambda step, loss: None,
) -> TrackLstm:
    """Train on random crops. Each starts with a zero state, so the network learns to start mid-capsulorhexis."""
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    network = initial_network or TrackLstm(examples[0].features.shape[1])
    optimizer = torch.optim.AdamW(network.parameters(), learning_rate, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, learning_rate, total_steps=step_count, pct_start=0.07)
    lengths = np.array([len(example.times) for example in examples])
    for step in range(step_count):
        example_indices = rng.choice(len(examples), _BATCH_SIZE, p=lengths / lengths.sum()).tolist()
        loss = network.compute_loss(*_sample_crops([examples[index] for index in example_indices], rng))
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 0.5)
        optimizer.step()
        schedule.step()
        on_step(step, loss.item())
    return network


def _sample_crops(examples: Sequence[TrackExample], rng: np.random.Generator) -> tuple[Tensor, ...]:
    # Starts are drawn beyond both ends and then clipped, so that a trial's first and last seconds are not undersampled.
    max_starts = np.array([max(0, len(example.times) - _CROP_SAMPLES) for example in examples])
    starts = np.clip(rng.integers(-_CROP_SAMPLES // 2, max_starts + _CROP_SAMPLES // 2), 0, max_starts)
    crops = [
        [
            torch.from_numpy(array[start : start + _CROP_SAMPLES])
            for array in (example.features, example.targets, example.has_tip, example.auxiliary_targets)
        ]
        for example, start in zip(examples, starts, strict=True)
    ]
    return tuple(nn.utils.rnn.pad_sequence(list(tensors)).float() for tensors in zip(*crops, strict=True))
