"""The two papers' networks, as published and on the fastest runtime. Random weights cost the same as trained ones."""

import importlib
import sys
import warnings
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import timm
import torch

from CataractAILib.core.jobs import get_cpu_count
from CataractAILib.formats.video.reader import VideoReader
from CataractAITraining.benchmark.context import BenchmarkContext
from CataractAITraining.benchmark.timing import measure_seconds
from CataractAITraining.detection.yolo.offline import ultralytics
from CataractAITraining.forecasting.pixels.settings import FULL

_YOLO_INPUT_SIZE = (384, 640)  # the height and width to which ultralytics resizes a 720p frame
_OPENVINO_MEASUREMENT_S = 1.5
_OPENVINO_CAPABILITIES = {"f32": "FP32", "bf16": "BF16", "f16": "FP16"}  # by precision hint


class InferenceTiming(NamedTuple):
    """The time of one inference, and the OpenVINO precision and performance hint that gave it."""

    seconds: float
    configuration: str


def calibrate_batch_norms(network: torch.nn.Module, example: torch.Tensor) -> torch.nn.Module:
    """Set the batch norms' statistics from `example`. Their defaults let activations decay to slow denormals."""
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        network.train()(example)
    return network.eval()


def get_encoder_input_size(context: BenchmarkContext) -> int:
    return 64 if context.toy else FULL.image_size


@cache
def measure_eager_torch(context: BenchmarkContext) -> tuple[float, float]:
    """Return the seconds for one frame through ultralytics, and for one forecast over ten frames."""
    torch.set_num_threads(get_cpu_count())
    detector = _create_detector()
    rgb = next(VideoReader(context.video_path).read_frames()).rgb
    bgr = np.ascontiguousarray(rgb[..., ::-1])
    detection_s = context.measure_median_seconds(
        lambda: detector.predict(bgr, device="cpu", verbose=False), repeat_count=15
    )
    torch.set_num_threads(get_cpu_count())  # ultralytics has changed it
    encoder = _create_encoder()
    size = get_encoder_input_size(context)
    snippet = torch.rand(FULL.length, 3, size, size)
    with torch.inference_mode():
        return detection_s, context.measure_median_seconds(lambda: encoder(snippet), repeat_count=3)


def measure_openvino(context: BenchmarkContext) -> tuple[InferenceTiming, InferenceTiming]:
    """Return the fastest timing of one frame through the detector alone, and through the encoder alone."""
    size = get_encoder_input_size(context)
    detector_path = _export_onnx(_create_detector().model, _YOLO_INPUT_SIZE, context.create_directory())
    encoder_path = _export_onnx(_create_encoder(), (size, size), context.create_directory())
    return _find_fastest_timing(context, detector_path), _find_fastest_timing(context, encoder_path)


def _create_detector() -> Any:
    detector = ultralytics.YOLO("yolov8s.yaml")
    calibrate_batch_norms(detector.model, torch.rand(1, 3, 128, 128))
    return detector


def _create_encoder() -> torch.nn.Module:
    return calibrate_batch_norms(timm.create_model(FULL.encoder, num_classes=0), torch.rand(1, 3, 224, 224))


def _export_onnx(network: torch.nn.Module, size: tuple[int, int], directory: Path) -> Path:
    module: Any
    for module in network.modules():
        if hasattr(module, "export"):  # ultralytics' head then returns only its boxes
            module.export = True
            module.format = "onnx"
    path = directory / "network.onnx"
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(network, (torch.rand(1, 3, *size),), path, dynamo=False)
    return path


def _find_fastest_timing(context: BenchmarkContext, onnx_path: Path) -> InferenceTiming:
    openvino = _import_openvino()
    core = openvino.Core()
    capabilities = core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    precisions = [name for name, capability in _OPENVINO_CAPABILITIES.items() if capability in capabilities]
    timings = []
    for precision in precisions[:1] if context.toy else precisions:
        for hint in ("LATENCY", "THROUGHPUT"):
            properties = {"INFERENCE_PRECISION_HINT": precision, "PERFORMANCE_HINT": hint}
            compiled_model = core.compile_model(onnx_path, "CPU", properties)
            image = np.random.default_rng(0).random(compiled_model.input().shape).astype(np.float32)
            seconds = _measure_inference_seconds(context, openvino.AsyncInferQueue(compiled_model), image)
            timings.append(InferenceTiming(seconds, f"{precision}, {hint.lower()}"))
    return min(timings)


def _measure_inference_seconds(context: BenchmarkContext, queue: Any, image: np.ndarray) -> float:
    def run_inferences(count: int) -> None:
        for _ in range(count):
            queue.start_async([image], share_inputs=True)
        queue.wait_all()

    run_inferences(len(queue))  # warm-up
    round_count = 1
    if not context.toy:
        round_s = measure_seconds(lambda: run_inferences(len(queue)))
        round_count = max(2, round(_OPENVINO_MEASUREMENT_S / round_s))
    inference_count = round_count * len(queue)
    return measure_seconds(lambda: run_inferences(inference_count)) / inference_count


def _import_openvino() -> Any:
    """Import OpenVINO without its converter, which sends a usage event, or its telemetry. ONNX input needs neither."""
    sys.modules.update(dict.fromkeys(("openvino.tools.ovc", "openvino_telemetry")))  # type: ignore[arg-type]
    return importlib.import_module("openvino")
