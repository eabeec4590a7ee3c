"""Opens ONNX networks, on a GPU if the installed runtime has one whose outputs match the CPU's."""

import logging
import sys
import threading
from contextlib import redirect_stdout
from typing import Any

import numpy as np
import onnxruntime

from CataractAILib.inference.models import Model

_LOG = logging.getLogger(__name__)
_CPU = "CPUExecutionProvider"
_CUDA = "CUDAExecutionProvider"
# CoreML is excluded, although every Mac's runtime has it: it falls back to the CPU for every 8-bit layer.
_GPU_PROVIDERS = (_CUDA, "DmlExecutionProvider")
_MIN_BYTES_FOR_GPU = 2**20  # a smaller network finishes on the CPU within a GPU's launch latency
_PROBE_SIDE = 128
_MAX_RELATIVE_DIFFERENCE = 0.05  # of the output's standard deviation; twice the pretrained quantization error


class _GpuSession(onnxruntime.InferenceSession):
    """A session that serializes its calls, because DirectML does not allow concurrent ones."""

    _run_lock = threading.Lock()

    def run(self, *arguments: Any) -> Any:
        with self._run_lock:
            return super().run(*arguments)


def open_network(model: Model, file: str = "model.onnx", threads: int = 1) -> onnxruntime.InferenceSession:
    """Open the network `file` of `model`.

    `threads` defaults to 1, because processing frames in parallel uses the cores better than splitting one frame.
    """
    onnxruntime.disable_telemetry_events()
    content = model.read_file(file)
    cpu_session = onnxruntime.InferenceSession(content, _create_session_options(threads), providers=[_CPU])
    provider = next((name for name in _GPU_PROVIDERS if name in onnxruntime.get_available_providers()), None)
    if provider is None or len(content) < _MIN_BYTES_FOR_GPU:
        return cpu_session
    try:
        gpu_session = _open_on_gpu(content, provider, threads)
        if gpu_session.get_providers()[0] != provider:
            reason = "the runtime could not start it"
        elif not are_outputs_close(gpu_session, cpu_session):
            reason = "its outputs differ from the CPU's"
        else:
            return gpu_session
    except Exception as error:  # the runtime's errors share no other base class
        reason = str(error).strip().partition("\n")[0]
    _LOG.warning("The GPU is not used for %s: %s", model.manifest["name"], reason)
    return cpu_session


def get_device_name(network: onnxruntime.InferenceSession) -> str:
    """Return the name of the execution provider, such as "CPU" or "CUDA"."""
    return str(network.get_providers()[0]).removesuffix("ExecutionProvider")


def are_outputs_close(network: onnxruntime.InferenceSession, reference: onnxruntime.InferenceSession) -> bool:
    """Return whether two sessions give the same outputs for random input, within the quantization error."""
    rng = np.random.default_rng(0)
    inputs = {}
    for spec in reference.get_inputs():
        shape = [size if isinstance(size, int) else _PROBE_SIDE if axis else 1 for axis, size in enumerate(spec.shape)]
        noise = rng.random(shape, np.float32)
        inputs[spec.name] = (256 * noise).astype(np.uint8) if spec.type == "tensor(uint8)" else noise
    output_pairs = zip(network.run(None, inputs), reference.run(None, inputs), strict=True)
    return all(
        np.abs(actual - expected).mean() <= _MAX_RELATIVE_DIFFERENCE * expected.std()
        for actual, expected in output_pairs
    )


def _open_on_gpu(content: bytes, provider: str, threads: int) -> _GpuSession:
    if provider == _CUDA:
        with redirect_stdout(sys.stderr):  # it prints warnings to stdout, which carries the results
            onnxruntime.preload_dlls()
    options = _create_session_options(threads)
    options.enable_mem_pattern = False  # as DirectML requires
    return _GpuSession(content, options, providers=[provider, _CPU], enable_fallback=False)


def _create_session_options(threads: int) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return options
