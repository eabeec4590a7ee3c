"""Predictions for every snippet of a dataset, without thinning, and their AUCs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from CataractAILib.core.constants import RISK_CLASSES
from CataractAITraining.forecasting.pixels.data.dataset import LabeledSnippetDataset, SnippetDataset
from CataractAITraining.forecasting.pixels.data.snippets import get_horizon_columns
from CataractAITraining.forecasting.pixels.model.network import PixelNetwork
from CataractAITraining.forecasting.pixels.results import AucComparison, AucRow
from CataractAITraining.forecasting.pixels.settings import X3D_M
from CataractAITraining.statistics.auc import (
    compute_auc,
    compute_bootstrap_interval,
    compute_delong_interval,
    run_bootstrap_test,
    run_delong_test,
)

NO_ACTIVE_ERROR_CLASS = "any, no error under way"
PERSISTENCE_CLASS = "any, the present state persists"
_MAX_BATCH_PIXELS = {"cpu": 2_000_000, "cuda": 16_000_000}


@dataclass(frozen=True)
class HorizonPredictions:
    """The predictions for the snippets whose label at one horizon is known."""

    clip: np.ndarray
    times: np.ndarray
    scores: np.ndarray  # (snippets, risk classes)
    labels: np.ndarray
    has_active_error: np.ndarray  # at the snippet's last frame


@torch.no_grad()
def predict_snippets(network: PixelNetwork, dataset: SnippetDataset) -> np.ndarray:
    """Return probabilities as (snippets, trained horizons, risk classes), encoding shared frames once per batch."""
    network.eval()
    snippets = dataset.snippets
    frames = dataset.frames
    spacing = int(np.median(np.diff(snippets.ends))) if len(snippets) > 1 else 1
    frames_per_snippet = snippets.length if network.settings.encoder == X3D_M else min(spacing, snippets.length)
    batch_size = max(1, _MAX_BATCH_PIXELS[frames.device.type] // (frames.size**2 * frames_per_snippet))
    frame_batch_size = batch_size * frames_per_snippet
    outputs = []
    for start in range(0, len(snippets), batch_size):
        sample_indices = snippets.get_sample_indices(np.arange(start, min(start + batch_size, len(snippets))))
        unique_indices, inverse_indices = np.unique(sample_indices, return_inverse=True)
        frame_batches = np.split(unique_indices, range(frame_batch_size, len(unique_indices), frame_batch_size))
        features = torch.cat([network.encoder(frames.load_images(batch)) for batch in frame_batches])
        outputs.append(network.head(features[torch.from_numpy(inverse_indices).to(frames.device)]))
    return torch.cat(outputs).cpu().numpy()


def group_by_horizon(
    scores: np.ndarray, dataset: LabeledSnippetDataset, horizons: Sequence[int]
) -> dict[int, HorizonPredictions]:
    """Pair `scores`, (snippets, horizons, risk classes), with the labels that are known at each horizon."""
    by_horizon = {}
    for row, (horizon, column) in enumerate(zip(horizons, get_horizon_columns(horizons), strict=True)):
        is_observed = dataset.snippets.observed[:, column]
        snippets = dataset.snippets.select(is_observed)
        by_horizon[horizon] = HorizonPredictions(
            clip=snippets.clip,
            times=snippets.times,
            scores=scores[is_observed, row],
            labels=dataset.labels.future[snippets.ends, column],
            has_active_error=dataset.labels.current[snippets.ends, 0],
        )
    return by_horizon


def predict_by_horizon(network: PixelNetwork, dataset: LabeledSnippetDataset) -> dict[int, HorizonPredictions]:
    """Return the network's predictions and their labels at each trained horizon."""
    return group_by_horizon(predict_snippets(network, dataset), dataset, network.settings.horizons)


def compute_auc_rows(by_horizon: Mapping[int, HorizonPredictions]) -> list[AucRow]:
    """Return for each horizon a row per class, one for snippets with no active error, and the persistence baseline."""
    rows = []
    for horizon, predictions in by_horizon.items():
        labels = predictions.labels
        scores = predictions.scores
        videos = predictions.clip
        is_error_free = ~predictions.has_active_error
        cases = {name: (labels[:, index], scores[:, index], videos) for index, name in enumerate(RISK_CLASSES)}
        cases[NO_ACTIVE_ERROR_CLASS] = (labels[is_error_free, 0], scores[is_error_free, 0], videos[is_error_free])
        cases[PERSISTENCE_CLASS] = (labels[:, 0], predictions.has_active_error, videos)
        rows += [_compute_auc_row(horizon, name, *case) for name, case in cases.items()]
    return rows


def compare_scores(
    labels: np.ndarray, candidate: np.ndarray, baseline: np.ndarray, videos: np.ndarray
) -> AucComparison:
    """Test the difference between two models' scores for the same snippets."""
    delong = run_delong_test(labels, candidate, baseline)
    bootstrap = run_bootstrap_test(labels, candidate, baseline, videos)
    return {
        "difference": round(delong.value, 4) if delong else None,
        "p_bootstrap": float(f"{bootstrap.p_value:.3g}") if bootstrap else None,
        "p_delong": float(f"{delong.p_value:.3g}") if delong else None,
    }


def _compute_auc_row(horizon: int, name: str, labels: np.ndarray, scores: np.ndarray, videos: np.ndarray) -> AucRow:
    auc = compute_auc(labels, scores)
    bootstrap = compute_bootstrap_interval(labels, scores, videos)
    delong = compute_delong_interval(labels, scores)
    return {
        "horizon": horizon,
        "class": name,
        "auc": None if auc is None else round(auc, 4),
        "low": round(bootstrap.low, 4) if bootstrap else None,
        "high": round(bootstrap.high, 4) if bootstrap else None,
        "delong_low": round(delong.low, 4) if delong else None,
        "delong_high": round(delong.high, 4) if delong else None,
        "snippets": len(labels),
        "positive": int(labels.sum()),
    }
