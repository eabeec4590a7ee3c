"""Export of a network to a model directory, and import from one.

The ONNX initializers keep torch's tensor names, so no other weights file is needed.
"""

import copy
import logging
import warnings
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from onnxscript.optimizer import remove_unused_nodes
from torch import nn

from CataractAILib.core.constants import RISK_CLASSES
from CataractAILib.core.files import write_atomically
from CataractAILib.errors import InputError
from CataractAILib.forecasting.pixel import ENCODER_FILE, HEAD_FILE
from CataractAILib.forecasting.pixel_view import View
from CataractAILib.inference.manifest import PixelForecasterManifest
from CataractAILib.inference.models import Model, save_model
from CataractAITraining.forecasting.pixels.model.network import PixelNetwork
from CataractAITraining.forecasting.pixels.results import PixelModelDetails
from CataractAITraining.forecasting.pixels.settings import SOURCE_VIEW, PixelSettings

_HALF_SUFFIX = ".half"
_MIN_HALF_TENSOR_SIZE = 4096


def export_model(
    network: PixelNetwork,
    directory: Path,
    *,
    view: View = SOURCE_VIEW,
    setups: Sequence[str] = (),
    details: PixelModelDetails | None = None,
    half: bool = False,
) -> Model:
    """Write the network as a model. `half` stores large tensors in 16 bits, which is exact after `round_to_half`."""
    settings = network.settings
    network = copy.deepcopy(network).cpu().eval()
    frame = torch.zeros(1, settings.image_size, settings.image_size, 3, dtype=torch.uint8)
    with torch.no_grad():
        features = torch.stack([network.encoder(frame)] * settings.length, dim=1)
    _export_module(network.encoder, frame, "frames", directory / ENCODER_FILE, half=half)
    _export_module(network.head, features, "features", directory / HEAD_FILE, half=half)
    role_details = {"classes": RISK_CLASSES, "preprocessing": asdict(view), "settings": asdict(settings)}
    return save_model(
        directory, "pixel_forecaster", "pixel", [ENCODER_FILE, HEAD_FILE], setups, {**role_details, **(details or {})}
    )


def load_network(model: Model, settings: PixelSettings | None = None) -> PixelNetwork:
    """Load a model's network. `settings` may change how it is trained, but not its architecture."""
    network = PixelNetwork(settings or read_settings(model))
    for module, file_name in ((network.encoder, ENCODER_FILE), (network.head, HEAD_FILE)):
        initializers = onnx.load_from_string(model.read_file(file_name)).graph.initializer
        weights = {
            tensor.name.removesuffix(_HALF_SUFFIX): torch.tensor(numpy_helper.to_array(tensor))
            for tensor in initializers
            if tensor.data_location == onnx.TensorProto.DEFAULT  # a model must not reference external files
        }
        if missing_keys := module.load_state_dict(weights, strict=False).missing_keys:
            raise InputError(
                f"{model.directory / file_name}: it has no {missing_keys[0]}, so it cannot be trained or measured"
            )
    return network.eval()


def read_settings(model: Model) -> PixelSettings:
    """Return the settings that the model was trained with."""
    return PixelSettings.from_json(model.get_manifest(PixelForecasterManifest)["settings"])


def read_view(model: Model) -> View:
    """Return the model's preprocessing, with its histogram as tuples so that it is hashable."""
    view = View(**model.get_manifest(PixelForecasterManifest)["preprocessing"])
    return View(view.crop, view.mask, view.histogram and tuple(map(tuple, view.histogram)))


def get_training_digests(model: Model) -> list[str]:
    """Return the content digests of the videos whose labels the model was trained or validated on."""
    return list(model.manifest.get("training_data", {}).get("video_digests", ()))


def round_to_half(network: PixelNetwork) -> None:
    """Round the large tensors to float16 values in place, so that calibration sees the weights that are exported."""
    for tensor in network.state_dict().values():
        if tensor.numel() >= _MIN_HALF_TENSOR_SIZE:
            tensor.copy_(tensor.half())


def _export_module(module: nn.Module, example: torch.Tensor, input_name: str, path: Path, *, half: bool) -> None:
    # Not optimized, because constant folding would lose the tensor names. ONNX Runtime folds when it loads.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module, (example,), input_names=[input_name], dynamo=True, optimize=False, verbose=False
        )
    assert program is not None
    proto = program.model_proto
    _drop_zero_biases(proto)
    graph = proto.graph
    for element in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        element.ClearField("metadata_props")  # stack traces, with this computer's paths
    if half:
        _convert_to_half(graph)
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(proto.SerializeToString())


def _drop_zero_biases(proto: onnx.ModelProto) -> None:
    """Remove the zero bias that the exporter adds to convolutions, which stops ONNX Runtime folding batch norms."""
    generated_biases = {node.output[0] for node in proto.graph.node if node.op_type == "Expand"}
    for node in proto.graph.node:
        if node.op_type == "Conv" and node.input[-1] in generated_biases:
            node.input.pop()
    remove_unused_nodes(proto)


def _convert_to_half(graph: onnx.GraphProto) -> None:
    for tensor in graph.initializer:
        values = numpy_helper.to_array(tensor)
        name = tensor.name
        if values.dtype == np.float32 and values.size >= _MIN_HALF_TENSOR_SIZE:
            tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float16), name + _HALF_SUFFIX))
            graph.node.insert(0, helper.make_node("Cast", [name + _HALF_SUFFIX], [name], to=onnx.TensorProto.FLOAT))
