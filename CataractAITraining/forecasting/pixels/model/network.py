"""The network of the paper's section 3.2.1, in the two parts that the engine runs: a frame encoder and a head.

The attribute names of the modules are tensor names in stored models and checkpoints.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import nn

from CataractAILib.core.constants import HORIZONS_S, RISK_CLASSES
from CataractAITraining.forecasting.pixels.model import x3d
from CataractAITraining.forecasting.pixels.model.encoders import Normalize, SpatialEncoder
from CataractAITraining.forecasting.pixels.model.temporal import TEMPORAL_ENCODERS
from CataractAITraining.forecasting.pixels.settings import X3D_M, PixelSettings

_HORIZON_WIDTH = 32
_CLASS_COUNT = len(RISK_CLASSES)
_INITIAL_LOGIT = -2.0  # errors are rare, and this bias avoids large initial gradients in the encoder


class ForecasterOutput(NamedTuple):
    """The head's intermediate and final outputs. TR, CC and FP are the paper's names."""

    steps: torch.Tensor  # (snippets, length, width)
    representation: torch.Tensor  # TR: (snippets, width)
    current: torch.Tensor  # CC, logits: (snippets, length, classes)
    pooled: torch.Tensor  # CC after attention, logits: (snippets, classes)
    context: torch.Tensor  # TR+: (snippets, horizons, context width)
    future: torch.Tensor  # FP, logits: (snippets, horizons, classes)


class ForecastHead(nn.Module):
    """The temporal encoder and the classifiers of current and future errors."""

    def __init__(self, temporal: nn.Module, width: int, settings: PixelSettings) -> None:
        super().__init__()
        self.temporal = temporal
        self.width = width
        self._horizons = settings.horizons
        self.classify_current = _build_mlp(width, settings.width, _CLASS_COUNT, _INITIAL_LOGIT)
        self.attention = nn.Linear(width, _CLASS_COUNT, bias=False)
        is_blind = settings.strategy == "sequential_blind"
        self.embed_horizon = None if is_blind else _build_mlp(1, _HORIZON_WIDTH, _HORIZON_WIDTH)
        self.context_width = width + _CLASS_COUNT + (0 if is_blind else _HORIZON_WIDTH)
        self.classify_future = _build_mlp(self.context_width, settings.width, _CLASS_COUNT, _INITIAL_LOGIT)
        self.seconds = nn.Buffer(torch.tensor(HORIZONS_S, dtype=torch.float32), persistent=False)
        # Platt scaling, fitted after training.
        self.slope = nn.Buffer(torch.ones(len(settings.horizons), _CLASS_COUNT))
        self.intercept = nn.Buffer(torch.zeros(len(settings.horizons), _CLASS_COUNT))

    def compute_outputs(self, features: torch.Tensor, horizons: Sequence[int]) -> ForecasterOutput:
        steps = self.temporal(features)
        representation = steps.mean(dim=1) if isinstance(self.temporal, x3d.X3dM) else steps[:, -1]
        current = self.classify_current(steps)
        pooled = (self.attention(steps).softmax(dim=1) * current).sum(dim=1)
        context = torch.cat([representation, pooled.sigmoid()], dim=1)[:, None].expand(-1, len(horizons), -1)
        if self.embed_horizon is not None:
            seconds = torch.stack([self.seconds[HORIZONS_S.index(horizon)] for horizon in horizons])
            embedded = self.embed_horizon(seconds[:, None] - HORIZONS_S[len(HORIZONS_S) // 2])
            context = torch.cat([context, embedded.expand(len(context), -1, -1)], dim=2)
        return ForecasterOutput(steps, representation, current, pooled, context, self.classify_future(context))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        """Return calibrated probabilities, as (snippets, trained horizons, classes)."""
        return (self.compute_outputs(features, self._horizons).future * self.slope + self.intercept).sigmoid()


class PixelNetwork(nn.Module):
    """The spatial encoder followed by the head."""

    def __init__(self, settings: PixelSettings) -> None:
        super().__init__()
        self.settings = settings
        self.encoder: Normalize | SpatialEncoder
        if settings.encoder == X3D_M:
            self.encoder = Normalize(x3d.MEAN, x3d.DEVIATION)
            self.head = ForecastHead(x3d.X3dM(settings.bfloat16), x3d.WIDTH, settings)
        else:
            self.encoder = SpatialEncoder(settings)
            temporal = TEMPORAL_ENCODERS[settings.temporal](self.encoder.feature_count, settings.width, settings.length)
            self.head = ForecastHead(temporal, settings.width, settings)

    def compute_outputs(self, snippets: torch.Tensor, horizons: Sequence[int]) -> ForecasterOutput:
        """Return the uncalibrated outputs for uint8 `snippets` of shape (snippets, length, size, size, 3)."""
        return self.head.compute_outputs(self._encode_snippets(snippets), horizons)

    def forward(self, snippets: torch.Tensor) -> torch.Tensor:
        return self.head(self._encode_snippets(snippets))

    def _encode_snippets(self, snippets: torch.Tensor) -> torch.Tensor:
        return self.encoder(snippets.flatten(0, 1)).unflatten(0, snippets.shape[:2])


def _build_mlp(input_width: int, hidden_width: int, output_width: int, bias: float = 0.0) -> nn.Sequential:
    output_layer = nn.Linear(hidden_width, output_width)
    nn.init.constant_(output_layer.bias, bias)
    return nn.Sequential(nn.Linear(input_width, hidden_width), nn.ReLU(), output_layer)
