"""Training tasks, which define a stage's batches and loss, and the forecasting task with optional alignment."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from CataractAITraining.forecasting.pixels.data.dataset import LabeledSnippetDataset, SnippetDataset
from CataractAITraining.forecasting.pixels.data.snippets import (
    compute_snippet_labels,
    get_horizon_columns,
    thin_snippets,
)
from CataractAITraining.forecasting.pixels.model.network import ForecasterOutput, PixelNetwork
from CataractAITraining.forecasting.pixels.training.augment import augment_snippets
from CataractAITraining.forecasting.pixels.training.losses import (
    DISCREPANCIES,
    compute_current_loss,
    compute_future_loss,
)

type Tensors = dict[str, torch.Tensor]


class TrainingTask(nn.Module):
    """The objective of one stage. `forward` takes a batch and returns the weighted loss terms by name."""

    network: PixelNetwork
    snippet_count: int

    def load_batch(self, snippet_indices: np.ndarray, rng: np.random.Generator) -> Tensors:
        """Load the snippets at `snippet_indices`, each less than `snippet_count`. Runs on the prefetch thread."""
        raise NotImplementedError


class ForecastingTask(TrainingTask):
    """Forecasts errors on the source snippets, and aligns their features with the target's if the settings say so."""

    def __init__(
        self,
        network: PixelNetwork,
        source: LabeledSnippetDataset,
        target: SnippetDataset | None,
        horizons: Sequence[int],
    ) -> None:
        super().__init__()
        self.network = network
        self._source = source
        self._horizons = horizons
        self._target = target if network.settings.alignment else None
        self._columns = get_horizon_columns(horizons)
        self._snippets = thin_snippets(source.snippets.select_observed(horizons), source.labels, horizons)
        self.snippet_count = len(self._snippets)

    def load_batch(self, snippet_indices: np.ndarray, rng: np.random.Generator) -> Tensors:
        snippets = self._snippets
        labels = self._source.labels
        frames = self._source.frames.load_images(snippets.get_sample_indices(snippet_indices))
        if self._target is not None:
            target_samples = self._target.snippets.get_sample_indices(
                rng.integers(len(self._target.snippets), size=len(snippet_indices))
            )
            frames = torch.cat([frames, self._target.frames.load_images(target_samples)])
        targets = {
            "current": compute_snippet_labels(snippets, labels, snippet_indices),
            "future": labels.future[snippets.ends[snippet_indices]][:, self._columns],
            "observed": snippets.observed[snippet_indices][:, self._columns],
        }
        batch = {
            name: torch.from_numpy(values.astype(np.float32)).to(frames.device) for name, values in targets.items()
        }
        return batch | {"frames": augment_snippets(frames, rng) if self.network.settings.augment else frames}

    def forward(self, batch: Tensors) -> Tensors:
        settings = self.network.settings
        source_count = len(batch["future"])
        output = self.network.compute_outputs(batch["frames"], self._horizons)
        source = ForecasterOutput(*(values[:source_count] for values in output))
        terms = {
            "future": compute_future_loss(source.future, batch["future"], batch["observed"]),
            "current": settings.current_weight * compute_current_loss(source, batch["current"]),
        }
        if settings.alignment in DISCREPANCIES:
            discrepancy = DISCREPANCIES[settings.alignment](source.representation, output.representation[source_count:])
            terms[settings.alignment] = settings.alignment_weight * discrepancy
        return terms
