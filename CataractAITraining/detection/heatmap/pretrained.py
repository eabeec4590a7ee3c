"""The build of the pretrained detector. It trains on no real surgical image, only on renders with traced outlines."""

from pathlib import Path

import torch

from CataractAILib.core.constants import SIMULATOR_SETUP
from CataractAILib.core.progress import ProgressCallback
from CataractAILib.inference.models import Model, ensure_no_model
from CataractAITraining.detection.heatmap.cataract1k import CREDIT, Cataract1K
from CataractAITraining.detection.heatmap.data_loader import TrainingImageDataset
from CataractAITraining.detection.heatmap.export import export_network
from CataractAITraining.detection.heatmap.network import BACKBONE, HeatmapNetwork
from CataractAITraining.detection.heatmap.training import TrainingSchedule, train_network

SCHEDULE = TrainingSchedule(steps=11_000, batch_size=160, learning_rate=3e-3, uses_per_image=10, pool_size=80_000)
TRAINING_DATA = {
    "backbone": f"{BACKBONE}, pretrained on ImageNet",
    "pictures": "rendered eyes in every look of the simulator but `scarred`, and pictures with no eye",
    "tool outlines": CREDIT,
}
_SEED = 9000


def build_pretrained_detector(
    output_directory: Path,
    work_directory: Path,
    data: Cataract1K,
    schedule: TrainingSchedule = SCHEDULE,
    *,
    progress: ProgressCallback | None = None,
) -> Model:
    """Train and export the detector, resuming from the checkpoint in `work_directory` if there is one."""
    ensure_no_model(output_directory)
    checkpoint = work_directory / "perception.safetensors"
    torch.manual_seed(_SEED)
    network = HeatmapNetwork(pretrained=not checkpoint.exists())
    dataset = TrainingImageDataset(_SEED, data.shapes)
    train_network(network, dataset, schedule, checkpoint, progress=progress)
    details = {"licence": "Apache-2.0", "training_data": TRAINING_DATA}
    return export_network(network, dataset, output_directory, name="starter", setups=[SIMULATOR_SETUP], details=details)
