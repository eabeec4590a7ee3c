"""The two self-supervised tasks of the paper's section 3.3.3. Each uses both domains and no labels."""

from itertools import pairwise

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from CataractAITraining.forecasting.pixels.data.dataset import SnippetDataset
from CataractAITraining.forecasting.pixels.model.network import PixelNetwork
from CataractAITraining.forecasting.pixels.training.tasks import Tensors, TrainingTask

_DECODED_SIZE = 64
_DECODER_CHANNELS = (128, 64, 32, 16, 3)


class _PretextTask(TrainingTask):
    def __init__(self, network: PixelNetwork, source: SnippetDataset, target: SnippetDataset) -> None:
        super().__init__()
        self.network = network
        self._source = source
        self._target = target
        self._horizon = min(network.settings.horizons)
        self.snippet_count = len(source.snippets)

    def _sample_domains(
        self, snippet_indices: np.ndarray, rng: np.random.Generator
    ) -> list[tuple[SnippetDataset, np.ndarray]]:
        return [
            (self._source, snippet_indices),
            (self._target, rng.integers(len(self._target.snippets), size=len(snippet_indices))),
        ]


class FrameOrderTask(_PretextTask):
    """Classifies a snippet's frames as ordered or shuffled."""

    def __init__(self, network: PixelNetwork, source: SnippetDataset, target: SnippetDataset) -> None:
        super().__init__(network, source, target)
        self.classify = nn.Linear(network.head.width, 1)

    def load_batch(self, snippet_indices: np.ndarray, rng: np.random.Generator) -> Tensors:
        frames = []
        in_order = []
        for dataset, indices in self._sample_domains(snippet_indices, rng):
            samples = dataset.snippets.get_sample_indices(indices)
            presented = np.where(rng.random((len(indices), 1)) < 0.5, samples, rng.permuted(samples, axis=1))
            frames.append(dataset.frames.load_images(presented))
            in_order += (presented == samples).all(axis=1).tolist()
        return {"frames": torch.cat(frames), "in_order": torch.tensor(in_order, device=frames[0].device).float()}

    def forward(self, batch: Tensors) -> Tensors:
        logits = self.classify(self.network.compute_outputs(batch["frames"], [self._horizon]).representation)
        return {"frame_order": functional.binary_cross_entropy_with_logits(logits[:, 0], batch["in_order"])}


class ReconstructionTask(_PretextTask):
    """Reconstructs a random quarter of the frame one horizon ahead, with an LSTM followed by a CNN."""

    def __init__(self, network: PixelNetwork, source: SnippetDataset, target: SnippetDataset) -> None:
        super().__init__(network, source, target)
        width = network.settings.width
        self.lstm = nn.LSTM(network.head.width + network.head.context_width + 2, width, 2, batch_first=True)
        layers = [nn.Linear(width, _DECODER_CHANNELS[0] * 16), nn.Unflatten(1, (_DECODER_CHANNELS[0], 4, 4))]
        for input_channels, output_channels in pairwise(_DECODER_CHANNELS):
            layers += [nn.ReLU(), nn.ConvTranspose2d(input_channels, output_channels, 4, stride=2, padding=1)]
        self.draw = nn.Sequential(*layers, nn.Sigmoid())

    def load_batch(self, snippet_indices: np.ndarray, rng: np.random.Generator) -> Tensors:
        domains = self._sample_domains(snippet_indices, rng)
        half_size = self.network.settings.image_size // 2
        frames = torch.cat(
            [dataset.frames.load_images(dataset.snippets.get_sample_indices(indices)) for dataset, indices in domains]
        )
        future_frames = torch.cat(
            [dataset.frames.load_images(self._get_future_indices(dataset, indices)) for dataset, indices in domains]
        )
        corners = rng.integers(half_size + 1, size=(len(future_frames), 2))
        quarters = torch.stack(
            [image[y : y + half_size, x : x + half_size] for image, (y, x) in zip(future_frames, corners, strict=True)]
        )
        return {
            "frames": frames,
            "corner": torch.tensor(corners / half_size, dtype=torch.float32, device=frames.device),
            "quarter": functional.interpolate(quarters.permute(0, 3, 1, 2) / 255, _DECODED_SIZE, mode="area"),
        }

    def forward(self, batch: Tensors) -> Tensors:
        output = self.network.compute_outputs(batch["frames"], [self._horizon])
        query = torch.cat([output.context, batch["corner"][:, None]], dim=2).expand(-1, output.steps.shape[1], -1)
        decoded = self.lstm(torch.cat([output.steps, query], dim=2))[0][:, -1]
        return {"reconstruction": functional.mse_loss(self.draw(decoded), batch["quarter"])}

    def _get_future_indices(self, dataset: SnippetDataset, indices: np.ndarray) -> np.ndarray:
        return dataset.snippets.ends[indices] + round(self._horizon * dataset.snippets.rate_hz)


PRETEXT_TASKS = {"frame_order": FrameOrderTask, "reconstruction": ReconstructionTask}
