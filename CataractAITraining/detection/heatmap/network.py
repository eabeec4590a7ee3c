"""The heatmap network: an ImageNet backbone with a light decoder, sized for 100 frames per second on one core."""

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from CataractAILib.perception import output_channels as maps

BACKBONE = "resnet18.a1_in1k"
INPUT_MEAN = 0.45
INPUT_STD = 0.225
_DECODER_CHANNELS = (32, 64, 128)  # of the decoder, at strides 4, 8 and 16; the ResNet's last stage is too slow


def _create_conv_block(
    input_channels: int, output_channels: int, kernel_size: int = 1, groups: int = 1
) -> nn.Sequential:
    convolution = nn.Conv2d(
        input_channels, output_channels, kernel_size, padding=kernel_size // 2, groups=groups, bias=False
    )
    return nn.Sequential(convolution, nn.BatchNorm2d(output_channels), nn.ReLU(inplace=True))


def _create_separable_block(width: int, kernel_size: int) -> nn.Sequential:
    return nn.Sequential(_create_conv_block(width, width, kernel_size, groups=width), _create_conv_block(width, width))


class HeatmapNetwork(nn.Module):
    """A feature pyramid over ResNet-18. Its attribute names are the tensor names in stored weights."""

    def __init__(self, *, pretrained: bool = False) -> None:
        super().__init__()
        self.backbone = timm.create_model(BACKBONE, pretrained, features_only=True, out_indices=(1, 2, 3))
        channels = self.backbone.feature_info.channels()
        self.laterals = nn.ModuleList(
            _create_conv_block(*pair) for pair in zip(channels, _DECODER_CHANNELS, strict=True)
        )
        self.narrowings = nn.ModuleList(
            _create_conv_block(*pair) for pair in zip(_DECODER_CHANNELS[1:], _DECODER_CHANNELS, strict=False)
        )
        self.mixers = nn.ModuleList(
            _create_separable_block(width, 5 if level else 3) for level, width in enumerate(_DECODER_CHANNELS[:-1])
        )
        # Distinguishing a tool from a speculum requires a receptive field that spans the frame.
        self.context = nn.ModuleList(_create_separable_block(_DECODER_CHANNELS[-1], 7) for _ in range(2))
        self.summary = nn.Sequential(
            nn.AdaptiveAvgPool2d(1), nn.Conv2d(_DECODER_CHANNELS[-1], _DECODER_CHANNELS[-1], 1)
        )
        self.namer = nn.Conv2d(_DECODER_CHANNELS[1], maps.CHANNEL_COUNT - maps.NAME.start, 1)
        self.head = nn.Sequential(
            _create_conv_block(_DECODER_CHANNELS[0], 32, 3), last := nn.Conv2d(32, maps.NAME.start, 1)
        )
        with torch.no_grad():
            assert last.bias is not None
            last.bias[maps.TIP] = last.bias[maps.TOOL] = last.bias[
                maps.GLINT
            ] = -4  # a low prior for the sparse classes

    def forward(self, image: Tensor) -> Tensor:
        """Map (n, 3, height, width) images in [0, 1] to the channels that `perception.output_channels` defines."""
        return self.decode(self.backbone((image - INPUT_MEAN) / INPUT_STD))

    def decode(self, features: list[Tensor]) -> Tensor:
        levels = [lateral(feature) for lateral, feature in zip(self.laterals, features, strict=True)]
        merged = levels.pop()
        for block in self.context:
            merged = merged + block(merged)
        merged = merged + self.summary(merged)
        for level in reversed(range(len(levels))):
            coarser = merged
            merged = levels[level] + _upsample(self.narrowings[level](coarser))
            merged = merged + self.mixers[level](merged)
        return torch.cat([self.head(merged), _upsample(self.namer(coarser))], dim=1)


def _upsample(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0, mode="nearest")
