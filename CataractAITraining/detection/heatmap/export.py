"""Conversion between a `HeatmapNetwork` and the model directory that the engine runs."""

import warnings
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
import torch
from onnxruntime import quantization
from safetensors.torch import load, save

from CataractAILib.core.constants import TOOL_NAMES
from CataractAILib.errors import InputError
from CataractAILib.inference.models import Model, save_model
from CataractAITraining.detection.heatmap.data_loader import TrainingImageDataset
from CataractAITraining.detection.heatmap.example import TRAINING_SIZE
from CataractAITraining.detection.heatmap.network import BACKBONE, HeatmapNetwork
from CataractAITraining.detection.heatmap.quantized_network import QuantizableNetwork

_NETWORK_FILE = "model.onnx"
_WEIGHTS_FILE = "weights.safetensors"  # kept for fine-tuning
_WORKING_PIXELS = 352 * 192
_CALIBRATION_IMAGE_COUNT = 48
_QUANTIZED_NODE_PATTERNS = ("/backbone/", "/laterals.", "/head/head.0/")


class _CalibrationReader(quantization.CalibrationDataReader):
    def __init__(self, dataset: TrainingImageDataset) -> None:
        self._inputs = (
            {"rgb": example.rgb[None]} for example in islice(dataset.generate_examples(), _CALIBRATION_IMAGE_COUNT)
        )

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._inputs, None)


def export_network(
    network: HeatmapNetwork,
    dataset: TrainingImageDataset,
    output_directory: Path,
    *,
    name: str,
    setups: Sequence[str],
    details: Mapping[str, object],
) -> Model:
    """Write the float16 weights, the 8-bit ONNX network and the manifest. `dataset` calibrates the quantization."""
    output_directory.mkdir(parents=True, exist_ok=True)
    weights = {key: value.half() if value.is_floating_point() else value for key, value in network.state_dict().items()}
    (output_directory / _WEIGHTS_FILE).write_bytes(save({key: value.contiguous() for key, value in weights.items()}))
    with TemporaryDirectory() as temporary_directory:
        float_path = Path(temporary_directory, _NETWORK_FILE)
        _write_onnx(network, float_path)
        _quantize_network(float_path, output_directory / _NETWORK_FILE, dataset)
    description = {
        "kind": "starter",
        "backbone": BACKBONE,
        "classes": ["lens", "limbus", *TOOL_NAMES],
        "preprocessing": {"input": "RGB bytes, sides a multiple of 32", "pixels": _WORKING_PIXELS},
    }
    return save_model(
        output_directory, "perception", name, [_NETWORK_FILE, _WEIGHTS_FILE], setups, {**description, **details}
    )


def load_network(model: Model) -> HeatmapNetwork:
    """Load the weights of a heatmap detector for further training."""
    if model.manifest.get("kind") != "starter":
        raise InputError(f"{model.directory}: only the starter model, or one made from it, can be fine-tuned")
    network = HeatmapNetwork()
    network.load_state_dict(load(model.read_file(_WEIGHTS_FILE)))
    return network


def _write_onnx(network: HeatmapNetwork, path: Path) -> None:
    with warnings.catch_warnings(action="ignore"):
        # The tracing exporter, because the newer one writes the paths of source files into the model.
        torch.onnx.export(
            QuantizableNetwork(network).eval(),
            (torch.zeros(1, *TRAINING_SIZE[::-1], 3, dtype=torch.uint8),),
            path,
            input_names=["rgb"],
            output_names=["maps"],
            dynamic_axes={"rgb": {1: "height", 2: "width"}, "maps": {2: "rows", 3: "columns"}},
            opset_version=17,
            dynamo=False,
        )


def _quantize_network(source: Path, target: Path, dataset: TrainingImageDataset) -> None:
    """Quantize only the most expensive convolutions. Quantizing the entire decoder makes tips and edges jitter."""
    quantization.quant_pre_process(source, source, skip_optimization=True, skip_symbolic_shape=True)
    names = [node.name for node in onnx.load(source).graph.node]
    quantization.quantize_static(
        source,
        target,
        _CalibrationReader(dataset),
        nodes_to_quantize=[name for name in names if any(pattern in name for pattern in _QUANTIZED_NODE_PATTERNS)],
        activation_type=quantization.QuantType.QUInt8,
        per_channel=True,
        reduce_range=True,  # 8-bit products overflow on processors without VNNI
    )
