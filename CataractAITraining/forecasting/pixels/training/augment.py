"""Optional augmentation, which the paper does not use: one rotation, flip and color gain for each snippet."""

import numpy as np
import torch


def augment_snippets(snippets: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
    """Augment uint8 `snippets` of shape (snippets, length, size, size, 3). The black border stays black."""

    def broadcast_per_snippet(values: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(values).to(snippets.device).reshape(len(snippets), 1, 1, 1, -1)

    flips = broadcast_per_snippet(rng.random((len(snippets), 3)) < 0.5)
    gains = broadcast_per_snippet(
        rng.uniform(0.8, 1.2, (len(snippets), 3)) * rng.uniform(0.7, 1.3, (len(snippets), 1))
    ).half()
    snippets = torch.where(flips[..., :1], snippets.flip(2), snippets)
    snippets = torch.where(flips[..., 1:2], snippets.flip(3), snippets)
    snippets = torch.where(flips[..., 2:], snippets.transpose(2, 3), snippets)
    return (snippets * gains).clamp(max=255).to(torch.uint8).contiguous()
