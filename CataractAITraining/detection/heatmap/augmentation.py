"""Flips and color jitter, applied to a batch on the training device."""

import torch
from torch import Tensor

type Batch = dict[str, Tensor]
_MASK_KEYS = ("eye", "cover", "owner")
_POINT_KEYS = ("tips", "glint")


def augment_batch(batch: Batch, step: int) -> Batch:
    """Return `batch` with an augmented `image`. `step` cycles through the eight dihedral transforms."""
    batch = {**batch, "image": batch["rgb"].permute(0, 3, 1, 2)}
    image_keys = ("image", *_MASK_KEYS)
    for axis in (0, 1):
        if step >> axis & 1:
            batch |= {key: batch[key].flip(-1 - axis) for key in image_keys}
            for key in _POINT_KEYS:
                batch[key][..., axis] = batch["image"].shape[-1 - axis] - batch[key][..., axis]
    if step >> 2 & 1:
        batch |= {key: batch[key].transpose(-1, -2) for key in image_keys}
        batch |= {key: batch[key].flip(-1) for key in _POINT_KEYS}
    batch["image"] = _jitter_colors(batch["image"].contiguous(memory_format=torch.channels_last) / 255)
    return batch


def _jitter_colors(image: Tensor) -> Tensor:
    def sample_normal(std: float, channels: int = 1) -> Tensor:
        return torch.randn(len(image), channels, 1, 1, device=image.device) * std * strength

    strength = torch.rand(len(image), 1, 1, 1, device=image.device) * 1.5
    gray = image.mean(dim=1, keepdim=True)
    color = image - gray
    color = color + sample_normal(0.2) * (color.roll(1, dims=1) - color.roll(-1, dims=1))  # hue rotation
    saturation = sample_normal(0.4).exp() * (strength > 0.05)  # occasionally a monochrome camera
    gain = (sample_normal(0.25) + sample_normal(0.13, 3)).exp()
    image = ((gray + color * saturation) * gain).clamp(1e-4, 1)
    image = image ** sample_normal(0.3).exp()
    image = image + sample_normal(0.12).abs() * (0.6 - image)  # veiling glare
    noise = torch.randn(image.shape[1:], device=image.device)  # shared by the batch, because sampling is slow
    return (image + noise * sample_normal(0.012)).clamp(0, 1)
