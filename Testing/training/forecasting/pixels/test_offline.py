import pytest
import timm
from safetensors.torch import save_file

from CataractAILib.inference.models import open_model


@pytest.mark.slow
def test_training_and_export_on_local_weights_contact_no_host(
    cataractai_train, get_contacted_hosts, source_directory, tmp_path, monkeypatch
):
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    save_file(timm.create_model("test_resnet").state_dict(), tmp_path / "weights.safetensors")
    network_options = ["--encoder", "test_resnet", "--weights", tmp_path / "weights.safetensors", "--image-size", 24]
    schedule_options = ["--length", 2, "--horizon", 1, "--epochs", 1, "--snippets-per-epoch", 8, "--estimate", "skip"]
    completed_process = cataractai_train(
        "forecaster", "train", source_directory, "--out", tmp_path / "out", *network_options, *schedule_options
    )
    assert completed_process.returncode == 0, completed_process.stderr
    assert open_model(tmp_path / "out" / "model").manifest["role"] == "pixel_forecaster"
    assert get_contacted_hosts() == set()
