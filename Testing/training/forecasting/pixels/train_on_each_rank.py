"""Run by torchrun: trains as the command does, and saves each process's own weights for comparison."""

import json
import os
import sys
from pathlib import Path

import torch
from safetensors.torch import save_file

from CataractAITraining.forecasting.pixels import train
from CataractAITraining.forecasting.pixels.data.collection import read_collection
from CataractAITraining.forecasting.pixels.settings import PixelSettings
from CataractAITraining.forecasting.pixels.workspace import TrainingWorkspace

source_directory, cache_directory, output_directory = map(Path, sys.argv[1:4])
train_network = train.train_network


def train_and_save(network, *arguments, **options):
    history = train_network(network, *arguments, **options)
    weights = torch.cat([parameter.detach().flatten() for parameter in network.parameters()])
    save_file({"weights": weights}, output_directory / f"rank {os.environ['RANK']} of {os.environ['WORLD_SIZE']}")
    return history


train.train_network = train_and_save
train.train_forecaster(
    read_collection(source_directory),
    PixelSettings.from_json(json.loads(sys.argv[4])),
    TrainingWorkspace(output_directory, cache_directory, "random"),
)
