"""The stream of training images, and a replay pool that lets a fast device use each image several times."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from CataractAITraining.detection.heatmap.augmentation import Batch
from CataractAITraining.detection.heatmap.example import DetectionExample
from CataractAITraining.detection.heatmap.negative_examples import generate_negative_examples
from CataractAITraining.detection.heatmap.real_images import generate_real_examples
from CataractAITraining.detection.heatmap.recording_artifacts import add_recording_artifacts
from CataractAITraining.detection.heatmap.synthetic_images import generate_synthetic_examples
from CataractAITraining.detection.heatmap.traced_shapes import TracedShapes

_STYLE_FRACTIONS = {"real": 0.77, "wet_lab": 0.12, "clean": 0.04}
_NEGATIVE_FRACTION = 0.07


@dataclass(eq=False)
class TrainingImageDataset(IterableDataset[dict[str, np.ndarray]]):
    """An endless, seeded stream of synthetic images, mixed with `real_examples` in the proportion `real_fraction`."""

    seed: int
    traced_shapes: TracedShapes = field(default_factory=dict)
    real_examples: Sequence[DetectionExample] = ()
    real_fraction: float = 0.0

    def generate_examples(self, stream_index: int = 0) -> Iterator[DetectionExample]:
        rng = np.random.default_rng([self.seed, stream_index, *b"stills"])  # distinct from the seeds of render styles
        sources = [generate_synthetic_examples(rng, kind, self.traced_shapes) for kind in _STYLE_FRACTIONS]
        sources += [
            generate_negative_examples(rng),
            generate_real_examples(rng, self.real_examples, self.traced_shapes),
        ]
        fractions = np.array([*_STYLE_FRACTIONS.values(), _NEGATIVE_FRACTION]) * (1 - self.real_fraction)
        while True:
            source = sources[rng.choice(len(sources), p=[*fractions, self.real_fraction])]
            yield add_recording_artifacts(rng, next(source))

    def __iter__(self) -> Iterator[dict[str, np.ndarray]]:
        cv2.setNumThreads(1)
        worker = get_worker_info()
        return (example.encode() for example in self.generate_examples(worker.id if worker else 0))


def generate_pooled_batches(
    dataset: TrainingImageDataset, *, batch_size: int, uses_per_image: int, pool_size: int, device: torch.device
) -> Iterator[Batch]:
    """Yield random batches from the latest `pool_size` images, using each `uses_per_image` times on average."""
    images_per_step = max(1, batch_size // uses_per_image)
    pool_size = max(pool_size // images_per_step, 1) * images_per_step
    # When training on the CPU, the model needs all of the cores.
    worker_count = max(1, (os.cpu_count() or 1) - 1) if device.type == "cuda" else 0
    pool: Batch = {}
    stored_count = 0
    for new_images in DataLoader(dataset, images_per_step, num_workers=worker_count, pin_memory=device.type == "cuda"):
        for key, values in new_images.items():
            if key not in pool:
                pool[key] = values.new_empty((pool_size, *values.shape[1:]), device=device)
            pool[key][stored_count % pool_size :][:images_per_step].copy_(values, non_blocking=True)
        stored_count += images_per_step
        if stored_count >= min(batch_size * uses_per_image, pool_size):
            indices = torch.randint(min(stored_count, pool_size), (batch_size,), device=device)
            yield {key: values[indices] for key, values in pool.items()}
