"""Export of ultralytics weights to a model directory that the engine runs without torch."""

import shutil
import warnings
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import onnx

from CataractAILib.errors import InputError
from CataractAILib.inference.models import Model, save_model
from CataractAITraining.datasets.class_names import IGNORE, map_classes
from CataractAITraining.detection.yolo.offline import ultralytics
from CataractAITraining.detection.yolo.settings import validate_weights_path

_NETWORK_FILE = "model.onnx"


def load_detector(weights: Path) -> Any:
    """Load a YOLOv8 detection model without executing code from the file."""
    try:
        detector = ultralytics.YOLO(validate_weights_path(weights))
    except (TypeError, KeyError, AttributeError, ModuleNotFoundError, RuntimeError) as error:
        raise InputError(f"{weights}: damaged, or holds more than an ultralytics model") from error
    if detector.task != "detect" or getattr(detector.model, "end2end", False):
        raise InputError(f"{weights}: not a YOLOv8 detection model")
    return detector


def export_yolo(
    weights: Path, output_directory: Path, details: Mapping[str, object], classes: Mapping[str, str] | None = None
) -> Model:
    """Export `weights` to ONNX. `details` extends the manifest, and `classes` maps the model's class names."""
    detector = load_detector(weights)
    source_names = [detector.names[index] for index in sorted(detector.names)]
    mapped_names = map_classes(source_names, classes or {})
    if unknown_names := [name for name in source_names if name not in mapped_names]:
        raise InputError(f"{weights}: unknown class {unknown_names[0]!r} (map it in a --classes table)")
    long_side = int(detector.overrides["imgsz"])
    with TemporaryDirectory() as temporary_directory, warnings.catch_warnings(action="ignore"):
        # ultralytics writes the export beside the weights, so work on a copy.
        copy = shutil.copyfile(weights, Path(temporary_directory, "weights.pt"))
        exported = ultralytics.YOLO(copy).export(format="onnx", dynamic=True, simplify=False, imgsz=64, device="cpu")
        network = onnx.load(exported)
    network.ClearField("metadata_props")  # they hold local paths and the date
    output_directory.mkdir(parents=True, exist_ok=True)
    onnx.save(network, output_directory / _NETWORK_FILE)
    manifest = {
        "kind": "yolo",
        "classes": [None if mapped_names[name] == IGNORE else mapped_names[name] for name in source_names],
        "preprocessing": {"long_side": long_side},
        "licence": "AGPL-3.0",
    }
    return save_model(output_directory, "perception", "yolo", [_NETWORK_FILE], [], {**manifest, **details})
