"""Fine-tuning of a heatmap detector on labeled frames."""

from collections.abc import Sequence
from pathlib import Path

import torch

from CataractAILib.core.progress import ProgressCallback
from CataractAILib.inference.models import Model
from CataractAILib.perception.heatmap_detector import HeatmapDetector
from CataractAITraining.datasets.labels import LabeledFrame
from CataractAITraining.detection.heatmap.data_loader import TrainingImageDataset
from CataractAITraining.detection.heatmap.export import export_network, load_network
from CataractAITraining.detection.heatmap.real_images import create_example
from CataractAITraining.detection.heatmap.training import TrainingSchedule, train_network

CHECKPOINT_FILE = "checkpoint.safetensors"
_REAL_FRACTION = 0.6  # the rest is synthetic, so that the model retains the tools that are not labeled


def fine_tune_model(
    model: Model,
    frames: Sequence[LabeledFrame],
    output_directory: Path,
    *,
    seed: int,
    steps: int,
    progress: ProgressCallback | None = None,
) -> Model:
    """Fine-tune `model` and export it, resuming from a checkpoint if there is one. The result covers no setup."""
    network = load_network(model)
    detector = HeatmapDetector(model)
    real_examples = [create_example(frame, detector) for frame in frames]
    dataset = TrainingImageDataset(seed, real_examples=real_examples, real_fraction=_REAL_FRACTION)
    if torch.cuda.is_available():
        schedule = TrainingSchedule(steps, batch_size=32, learning_rate=4e-4, uses_per_image=2, is_fine_tuning=True)
    else:
        schedule = TrainingSchedule(steps, batch_size=12, learning_rate=2.5e-4, is_fine_tuning=True)
    checkpoint_path = output_directory / CHECKPOINT_FILE
    train_network(network, dataset, schedule, checkpoint_path, progress=progress)
    details = {"training_data": {"fine_tuned_from": model.id, "frames": len(frames), "steps": steps, "seed": seed}}
    tuned_model = export_network(network, dataset, output_directory, name="fine-tuned", setups=[], details=details)
    checkpoint_path.unlink()
    return tuned_model
