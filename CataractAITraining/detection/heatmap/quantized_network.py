"""An equivalent form of `HeatmapNetwork` that is faster when quantized to 8 bits."""

from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn import functional

from CataractAITraining.detection.heatmap.network import INPUT_MEAN, INPUT_STD, HeatmapNetwork

_PADDING_BYTE = round(255 * INPUT_MEAN)  # the first convolution's zero padding, as an input byte


class QuantizableNetwork(nn.Module):
    """A `HeatmapNetwork` for uint8 input of shape (1, height, width, 3).

    8-bit kernels require channel counts in multiples of four. The ResNet's 7×7 convolution of stride 2 over three
    channels therefore becomes a 4×4 convolution over 2×2 pixel blocks, which takes half the time. The input
    normalization is folded into its weights.
    """

    def __init__(self, network: HeatmapNetwork) -> None:
        super().__init__()
        self.network = deepcopy(network)
        weight = functional.pad(network.backbone.conv1.weight.detach(), (1, 0, 1, 0)) / INPUT_STD
        stem = nn.Conv2d(12, len(weight), 4)
        stem.weight = nn.Parameter(_unshuffle_pixels(weight.permute(0, 2, 3, 1)) / 255)
        stem.bias = nn.Parameter(-INPUT_MEAN * weight.sum(dim=(1, 2, 3)))
        self.network.backbone.conv1 = stem

    def forward(self, rgb: Tensor) -> Tensor:
        padded = functional.pad(rgb, (0, 0, 4, 2, 4, 2), value=_PADDING_BYTE)
        return self.network.decode(self.network.backbone(_unshuffle_pixels(padded).float()))


def _unshuffle_pixels(images: Tensor) -> Tensor:
    """Rearrange (n, height, width, 3) to (n, 12, height / 2, width / 2), in the cheapest channel order."""
    count, height, width, _ = images.shape
    row_pairs = images.reshape(count, height // 2, 2, width * 3).transpose(2, 3)
    return torch.permute(row_pairs.reshape(count, height // 2, width // 2, 12), (0, 3, 1, 2))
