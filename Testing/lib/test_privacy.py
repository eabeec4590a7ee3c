import pytest
from PIL import Image


@pytest.mark.slow
def test_onnx_runtime_telemetry_never_starts_and_writes_no_files(cataractai, tmp_path, monkeypatch):
    """The native uploader is invisible to the network monitor, but it first writes a device id and a session file."""
    Image.new("RGB", (64, 48)).save(tmp_path / "frame.png")
    (home_directory := tmp_path / "home").mkdir()
    for name in ("HOME", "TMPDIR", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(home_directory))
    for name in ("ORT_DISABLE_TELEMETRY", "CI"):
        monkeypatch.delenv(name, raising=False)
    assert cataractai("detect", tmp_path / "frame.png").returncode == 0
    assert list(home_directory.rglob("*")) == []
