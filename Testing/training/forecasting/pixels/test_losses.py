import numpy as np
import pytest
import torch
from scipy.spatial.distance import pdist
from scipy.special import expit
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel

from CataractAITraining.forecasting.pixels.model.network import ForecasterOutput
from CataractAITraining.forecasting.pixels.training import losses

pytestmark = pytest.mark.slow

RNG = np.random.default_rng(0)
SOURCE = RNG.normal(size=(7, 5))  # with TARGET, an odd number of pairs, so the median distance is unique
TARGET = RNG.normal(0.5, 2, size=(7, 5))


def compute_discrepancy(name):
    return losses.DISCREPANCIES[name](torch.tensor(SOURCE), torch.tensor(TARGET)).item()


def test_coral_is_equation_5():
    assert compute_discrepancy("coral") == pytest.approx(
        np.linalg.norm(np.cov(SOURCE.T) - np.cov(TARGET.T)) ** 2 / (4 * 5**2)
    )


def test_mmd_is_the_unbiased_estimate_at_the_median_distance():
    gamma = 1 / (2 * np.median(pdist(np.vstack([SOURCE, TARGET]))) ** 2)
    is_off_diagonal = ~np.eye(7, dtype=bool)
    within = sum(rbf_kernel(array, gamma=gamma)[is_off_diagonal].mean() for array in (SOURCE, TARGET))
    assert compute_discrepancy("mmd") == pytest.approx(within - 2 * rbf_kernel(SOURCE, TARGET, gamma=gamma).mean())


def test_mse_pairs_the_batches_row_by_row():
    assert compute_discrepancy("mse") == pytest.approx(np.mean((SOURCE - TARGET) ** 2))


def test_future_loss_is_cross_entropy_over_observed_windows():
    logits = RNG.normal(size=(6, 2, 5))
    labels = RNG.random((6, 2, 5)) < 0.3
    is_observed = RNG.random((6, 2)) < 0.7
    loss = losses.compute_future_loss(*(torch.tensor(array).double() for array in (logits, labels, is_observed)))
    assert loss.item() == pytest.approx(log_loss(labels[is_observed].ravel(), expit(logits[is_observed]).ravel()))


def test_the_pooled_current_target_is_any_frame():
    steps = RNG.normal(size=(6, 3, 5))
    pooled = RNG.normal(size=(6, 5))
    labels = RNG.random((6, 3, 5)) < 0.3
    output = ForecasterOutput(None, None, torch.tensor(steps), torch.tensor(pooled), None, None)
    expected = log_loss(labels.ravel(), expit(steps).ravel()) + log_loss(labels.any(1).ravel(), expit(pooled).ravel())
    assert losses.compute_current_loss(output, torch.tensor(labels).double()).item() == pytest.approx(expected / 2)
