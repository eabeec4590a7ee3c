"""The output directory of a training run, which only a run with the same labels and settings may resume."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from CataractAILib.core.files import ensure_empty_directory, read_versioned_json, write_json
from CataractAILib.errors import InputError
from CataractAITraining.datasets.labels import LabeledFrame

RUN_FILE = "run.json"
RUN_FORMAT = 1
CHECKPOINT_DIRECTORY = "unfinished"  # a run's checkpoints, removed once its model is written


def prepare_run_directory(directory: Path, frames: Sequence[LabeledFrame], settings: Mapping[str, object]) -> None:
    """Record a new run in the empty `directory`, or verify that its run has the same `frames` and `settings`."""
    labels = repr([(frame.video, frame.participant, frame.image.name, _list_rounded_boxes(frame)) for frame in frames])
    run = {"format": RUN_FORMAT, "labels": hashlib.sha256(labels.encode()).hexdigest(), **settings}
    run_path = directory / RUN_FILE
    if not run_path.exists():
        ensure_empty_directory(directory, ignore_hidden=True)
        write_json(run_path, run)
        return
    stored_run = read_versioned_json(run_path, RUN_FORMAT)
    serialized_run = json.loads(json.dumps(run))  # tuples become lists, as in the stored run
    if changed_keys := [key for key, value in serialized_run.items() if stored_run.get(key) != value]:
        raise InputError(f"{directory}: holds a run with other {', '.join(changed_keys)}; choose another directory")


def _list_rounded_boxes(frame: LabeledFrame) -> list[tuple[str, list[float]]]:
    return [(item.name, [round(float(edge), 1) for edge in item.box]) for item in frame.objects]
