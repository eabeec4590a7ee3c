"""X3D-M (Feichtenhofer 2020), a 3-D network that reads a whole snippet and needs no temporal encoder."""

import torch
from timm.layers import make_divisible
from torch import nn

from CataractAITraining.forecasting.pixels.model.encoders import autocast_bfloat16

MEAN = (0.45,) * 3
DEVIATION = (0.225,) * 3
WIDTH = 2048
_STAGES = ((24, 3), (48, 5), (96, 11), (192, 7))  # channels, blocks
_EXPANSION = 2.25


class X3dM(nn.Module):
    """Maps (snippets, length, 3, size, size) to (snippets, length, 2048), without temporal downsampling."""

    def __init__(self, bfloat16: bool = False) -> None:
        super().__init__()
        self._bfloat16 = bfloat16
        channels = _STAGES[0][0]
        layers: list[nn.Module] = [
            nn.Conv3d(3, channels, (1, 3, 3), (1, 2, 2), (0, 1, 1), bias=False),
            nn.Conv3d(channels, channels, (5, 1, 1), padding=(2, 0, 0), groups=channels, bias=False),
            nn.BatchNorm3d(channels),
            nn.ReLU(),
        ]
        for output_channels, depth in _STAGES:
            for block_index in range(depth):
                layers.append(
                    _Block(
                        channels,
                        output_channels,
                        stride=1 if block_index else 2,
                        has_squeeze_excite=block_index % 2 == 0,
                    )
                )
                channels = output_channels
        inner_channels = int(channels * _EXPANSION)
        self.trunk = nn.Sequential(*layers, *_build_pointwise_layers(channels, inner_channels), nn.ReLU())
        self.widen = nn.Sequential(nn.Linear(inner_channels, WIDTH, bias=False), nn.ReLU())

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        with autocast_bfloat16(frames, self._bfloat16, self.training):
            steps = self.trunk(frames.transpose(1, 2).contiguous()).mean(dim=(3, 4))
        return self.widen(steps.transpose(1, 2).float())


class _Block(nn.Module):
    def __init__(self, input_channels: int, output_channels: int, *, stride: int, has_squeeze_excite: bool) -> None:
        super().__init__()
        inner_channels = int(output_channels * _EXPANSION)
        self.branch = nn.Sequential(
            *_build_pointwise_layers(input_channels, inner_channels),
            nn.ReLU(),
            nn.Conv3d(inner_channels, inner_channels, 3, (1, stride, stride), 1, groups=inner_channels, bias=False),
            nn.BatchNorm3d(inner_channels),
            _SqueezeExcite(inner_channels) if has_squeeze_excite else nn.Identity(),
            nn.SiLU(),
            *_build_pointwise_layers(inner_channels, output_channels),
        )
        self.shortcut = (
            nn.Sequential(*_build_pointwise_layers(input_channels, output_channels, stride))
            if stride > 1
            else nn.Identity()
        )

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return torch.relu(self.branch(features) + self.shortcut(features))


class _SqueezeExcite(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        reduced_channels = make_divisible(channels / 16, 8)
        self.gate = nn.Sequential(
            nn.Conv3d(channels, reduced_channels, 1), nn.ReLU(), nn.Conv3d(reduced_channels, channels, 1)
        )

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return features * self.gate(features.mean(dim=(2, 3, 4), keepdim=True)).sigmoid()


def _build_pointwise_layers(input_channels: int, output_channels: int, stride: int = 1) -> tuple[nn.Module, nn.Module]:
    return nn.Conv3d(input_channels, output_channels, 1, (1, stride, stride), bias=False), nn.BatchNorm3d(
        output_channels
    )
