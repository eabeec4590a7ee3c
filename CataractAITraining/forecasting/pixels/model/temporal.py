"""Causal temporal encoders, which map (snippets, length, features) to (snippets, length, width)."""

import math

import torch
from torch import nn


class Lstm(nn.Module):
    """A two-layer LSTM."""

    def __init__(self, features: int, width: int, _length: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(features, width, num_layers=2, batch_first=True)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.lstm(features)[0]


class CausalCnn(nn.Module):
    """WaveNet's gated layers, with dilations that double until the receptive field covers the snippet."""

    def __init__(self, features: int, width: int, length: int) -> None:
        super().__init__()
        self.project = nn.Linear(features, width)
        dilations = [2**level for level in range(max(1, math.ceil(math.log2(length))))]
        self.layers = nn.ModuleList(
            nn.Sequential(nn.ZeroPad1d((dilation, 0)), nn.Conv1d(width, 2 * width, 2, dilation=dilation))
            for dilation in dilations
        )

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        steps = self.project(features).transpose(1, 2)
        for layer in self.layers:
            signal, gate = layer(steps).chunk(2, dim=1)
            steps = steps + signal.tanh() * gate.sigmoid()
        return steps.transpose(1, 2)


class Transformer(nn.Module):
    """Three pre-norm transformer layers with learned positions and a causal mask."""

    def __init__(self, features: int, width: int, length: int) -> None:
        super().__init__()
        self.project = nn.Linear(features, width)
        self.position = nn.Parameter(0.02 * torch.randn(length, width))
        self.mask = nn.Buffer(nn.Transformer.generate_square_subsequent_mask(length), persistent=False)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(width, 8, 4 * width, batch_first=True, norm_first=True) for _ in range(3)
        )
        self.norm = nn.LayerNorm(width)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        steps = self.project(features) + self.position
        for layer in self.layers:
            steps = layer(steps, self.mask, is_causal=True)
        return self.norm(steps)


TEMPORAL_ENCODERS = {"lstm": Lstm, "cnn": CausalCnn, "transformer": Transformer}
