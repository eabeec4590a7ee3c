"""The two loss terms of the paper's Equation 4, and the source-target discrepancies of its section 3.3.2."""

import torch
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from CataractAITraining.forecasting.pixels.model.network import ForecasterOutput


def compute_current_loss(output: ForecasterOutput, labels: torch.Tensor) -> torch.Tensor:
    """Average the per-frame loss and the pooled output's loss, whose target is an error in any frame."""
    return (cross_entropy(output.current, labels) + cross_entropy(output.pooled, labels.amax(dim=1))) / 2


def compute_future_loss(logits: torch.Tensor, labels: torch.Tensor, observed: torch.Tensor) -> torch.Tensor:
    """Return the mean cross-entropy over the (snippet, horizon) windows that end within their video."""
    window_losses = cross_entropy(logits, labels, reduction="none").mean(dim=2)
    return (window_losses * observed).sum() / observed.sum().clamp(min=1)


def compute_coral(source: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    """Return the CORAL loss of Equation 5: the squared distance between the two covariance matrices."""
    return (_compute_covariance(source) - _compute_covariance(target)).square().sum() / (4 * source.shape[1] ** 2)


def compute_mmd(source: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    """Return the unbiased squared MMD. The Gaussian kernel's bandwidth is the joint batch's median distance."""
    batch_size = len(source)
    joint_batch = torch.cat([source, target])
    squared_distances = (joint_batch[:, None] - joint_batch).square().sum(dim=2)
    rows, columns = torch.triu_indices(2 * batch_size, 2 * batch_size, 1, device=joint_batch.device)
    kernel = (-squared_distances / (2 * squared_distances.detach()[rows, columns].median().clamp(min=1e-12))).exp()
    within_domain_sum = kernel[:batch_size, :batch_size].sum() + kernel[batch_size:, batch_size:].sum() - 2 * batch_size
    return within_domain_sum / (batch_size * (batch_size - 1)) - 2 * kernel[:batch_size, batch_size:].mean()


def compute_mse(source: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    return (source - target).square().mean()


DISCREPANCIES = {"coral": compute_coral, "mmd": compute_mmd, "mse": compute_mse}


def _compute_covariance(batch: torch.Tensor) -> torch.Tensor:
    centered = batch - batch.mean(dim=0)
    return centered.T @ centered / (len(batch) - 1)
