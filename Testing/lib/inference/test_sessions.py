import numpy as np
import onnx
import onnxruntime
import pytest

from CataractAILib.inference.models import require_model
from CataractAILib.inference.sessions import are_outputs_close, get_device_name, open_network

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def model():
    return require_model("perception")


def test_quantized_layers_computed_in_float_as_on_cuda_match_the_cpu(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    assert are_outputs_close(onnxruntime.InferenceSession(model.read_file("model.onnx"), options), open_network(model))


def test_per_tensor_scales_do_not_match_the_cpu(model):
    broken = onnx.load_from_string(model.read_file("model.onnx"))
    for tensor in broken.graph.initializer:
        if tensor.name.endswith("_scale") and tensor.dims:
            scales = onnx.numpy_helper.to_array(tensor)
            tensor.CopyFrom(onnx.numpy_helper.from_array(np.full_like(scales, scales.flat[0]), tensor.name))
    assert not are_outputs_close(onnxruntime.InferenceSession(broken.SerializeToString()), open_network(model))


@pytest.mark.filterwarnings("ignore:Specified provider")
@pytest.mark.parametrize("provider", ["CUDAExecutionProvider", "DmlExecutionProvider"])
def test_gpu_that_cannot_start_falls_back_to_the_cpu_with_a_warning(model, provider, monkeypatch, caplog, capsys):
    if provider in onnxruntime.get_available_providers():
        pytest.skip("this runtime has the provider")
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [provider, "CPUExecutionProvider"])
    network = open_network(model)
    assert (type(network), get_device_name(network)) == (onnxruntime.InferenceSession, "CPU")
    assert "The GPU is not used" in caplog.text
    assert capsys.readouterr().out == ""
