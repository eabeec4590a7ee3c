"""Calibration on the unthinned validation snippets, which corrects the error prior that thinning inflates."""

import torch
from scipy.special import logit

from CataractAITraining.forecasting.pixels.data.dataset import LabeledSnippetDataset
from CataractAITraining.forecasting.pixels.metrics import predict_by_horizon
from CataractAITraining.forecasting.pixels.model.network import PixelNetwork
from CataractAITraining.statistics.platt import fit_platt_scaling, smooth_labels

_MAX_SLOPE = 3.0


def calibrate_network(network: PixelNetwork, validation: LabeledSnippetDataset) -> None:
    """Fit the Platt scaling of each horizon and class, and store it in the network's head."""
    head = network.head
    head.slope.fill_(1)
    head.intercept.zero_()
    for row, predictions in enumerate(predict_by_horizon(network, validation).values()):
        logits = logit(predictions.scores.astype(float).clip(1e-7, 1 - 1e-7))
        parameters = [
            fit_platt_scaling(class_logits, smooth_labels(class_labels), max_slope=_MAX_SLOPE)
            for class_logits, class_labels in zip(logits.T, predictions.labels.T, strict=True)
        ]
        head.slope[row], head.intercept[row] = torch.tensor(parameters).T
