"""The loss terms for the output channels of the heatmap network."""

import torch
from torch import Tensor
from torch.nn import functional

from CataractAILib.perception import output_channels as maps
from CataractAITraining.detection.heatmap.augmentation import Batch

_PEAK_SIGMA_PIXELS = 3.5
_NEAR_TIP_PIXELS = 7


def compute_losses(output: Tensor, batch: Batch) -> dict[str, Tensor]:
    """Return the weighted loss terms by name."""
    output = output.float()
    dx, dy = _compute_offsets(batch["tips"], output)
    distance, nearest = torch.hypot(dx, dy).min(dim=1)
    near_tip = distance < _NEAR_TIP_PIXELS
    owner = torch.where(near_tip, nearest, batch["owner"])
    on_tool = (owner >= 0).float()
    owner = owner.clamp(min=0)[:, None]

    offsets = torch.cat(maps.encode_offset(dx.gather(1, owner), dy.gather(1, owner)), dim=1)
    offset_error = (output[:, maps.TO_TIP] - offsets).abs().sum(dim=1)
    names = batch["names"].gather(1, owner.flatten(1)).view_as(on_tool)
    name_error = functional.cross_entropy(output[:, maps.NAME], names, reduction="none", label_smoothing=0.03)
    tool_weights = on_tool / (on_tool.sum(dim=(1, 2), keepdim=True) + 12)  # equal weight for large and small tools

    eye = batch["eye"] / 255
    glint_distance = torch.hypot(*_compute_offsets(batch["glint"], output))[:, 0]
    tool_logits = functional.pixel_shuffle(output[:, maps.TOOL], 2)[:, 0]
    return {
        "lens": 2 * _compute_mask_loss(output[:, maps.LENS], eye[:, 0]).mean(),
        "limbus": 2
        * _compute_weighted_mean(_compute_mask_loss(output[:, maps.LIMBUS], eye[:, 1]), batch["has_limbus"]),
        "tool": 2 * _compute_mask_loss(tool_logits, (batch["cover"] / 200).clamp(max=1), pixel_weight=8).mean(),
        "tip": 0.5 * _compute_peak_loss(output[:, maps.TIP], distance).mean(),
        "offset": _compute_weighted_mean(offset_error, tool_weights)
        + 2 * _compute_weighted_mean(offset_error, near_tip),
        "name": 1.0 * _compute_weighted_mean(name_error, tool_weights),
        "glint": 0.3
        * _compute_weighted_mean(_compute_peak_loss(output[:, maps.GLINT], glint_distance), batch["has_glint"]),
    }


def _compute_offsets(points: Tensor, output: Tensor) -> tuple[Tensor, Tensor]:
    """Return the x and y offsets from each cell to (n, points, 2) `points`, as (n, points, rows, columns)."""
    rows, columns = ((torch.arange(count, device=output.device) + 0.5) * maps.STRIDE for count in output.shape[2:])
    dx, dy = torch.broadcast_tensors(points[..., 0, None, None] - columns, points[..., 1, None, None] - rows[:, None])
    return dx, dy


def _compute_weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / (weights.sum() + 1e-3)


def _compute_mask_loss(logits: Tensor, target: Tensor, pixel_weight: float = 4) -> Tensor:
    """Return the sum of the cross-entropy and Dice losses for each image."""
    entropy = functional.binary_cross_entropy_with_logits(logits, target, reduction="none").mean(dim=(1, 2))
    probability = logits.sigmoid()
    dice = ((probability - target) ** 2).sum(dim=(1, 2)) / ((probability**2 + target**2).sum(dim=(1, 2)) + 30)
    return pixel_weight * entropy + dice


def _compute_peak_loss(logits: Tensor, distance: Tensor) -> Tensor:
    """Return the focal cross-entropy against a Gaussian at each point, for each image."""
    target = torch.exp(-(distance**2) / (2 * _PEAK_SIGMA_PIXELS**2))
    entropy = functional.binary_cross_entropy_with_logits(logits, target, reduction="none")
    return (entropy * (logits.sigmoid() - target) ** 2).sum(dim=(1, 2))
