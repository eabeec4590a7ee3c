"""Checkpoints: the state of one training stage, in one safetensors file."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import NotRequired, TypedDict

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import nn

from CataractAILib.core.files import write_atomically
from CataractAILib.errors import InputError


class EpochRecord(TypedDict):
    """One epoch's results, as stored in checkpoints and study results."""

    stage: str
    epoch: int  # counted from 1
    losses: dict[str, float]
    busy: float  # the fraction of the epoch that was not spent waiting for data
    validation_auc: NotRequired[float]


@dataclass
class StageState:
    """The completed epochs of a stage, and the task's weights after the best of them."""

    epochs: list[EpochRecord] = field(default_factory=list)
    best_weights: dict[str, torch.Tensor] = field(default_factory=dict)


def save_checkpoint(path: Path, task: nn.Module, optimizer: torch.optim.Optimizer, state: StageState) -> None:
    groups = {"task": task.state_dict(), "best": state.best_weights, **optimizer.state_dict()["state"]}
    tensors = {
        f"{group}/{name}": value.to("cpu", memory_format=torch.contiguous_format, copy=True)
        for group, values in groups.items()
        for name, value in values.items()
    }
    with write_atomically(path) as temporary_path:
        save_file(tensors, temporary_path, {"epochs": json.dumps(state.epochs)})


def load_checkpoint(path: Path, task: nn.Module, optimizer: torch.optim.Optimizer) -> StageState:
    """Restore `task` and `optimizer` from `path` and return the stage's state, which is empty if there is no file."""
    if not path.exists():
        return StageState()
    groups: dict[str, dict[str, torch.Tensor]] = {}
    try:
        with safe_open(path, "pt") as file:
            epochs = json.loads(file.metadata()["epochs"])
            for key in file.keys():  # noqa: SIM118 (it is not a mapping)
                group, name = key.split("/")
                groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
    except SafetensorError as error:
        raise InputError(f"{path}: damaged; delete it to train this stage again") from error
    task.load_state_dict(groups.pop("task"))
    best_weights = groups.pop("best")
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    optimizer_state = {
        int(index): {name: _match_memory_layout(parameters[int(index)], value) for name, value in values.items()}
        for index, values in groups.items()
    }
    optimizer.load_state_dict(optimizer.state_dict() | {"state": optimizer_state})
    return StageState(epochs, best_weights)


def _match_memory_layout(parameter: torch.Tensor, moment: torch.Tensor) -> torch.Tensor:
    """Return `moment` with the strides of `parameter`, because fused Adam iterates over both in memory order."""
    return torch.empty_like(parameter).copy_(moment) if moment.ndim else moment
