import os
import subprocess
import sys
from pathlib import Path

import pytest

import CataractAILib  # noqa: F401  # turns telemetry off before any test imports ONNX Runtime

SLICER_TESTS = Path(__file__).with_name("slicer")


def pytest_addoption(parser):
    parser.addoption(
        "--suite",
        choices=("headless", "slicer"),
        help="Run only the tests outside Testing/slicer, or only those inside it, which require slicer-core.",
    )


def pytest_ignore_collect(collection_path, config):
    suite = config.getoption("--suite")
    if suite and collection_path.name.startswith("test_") and _get_suite(collection_path) != suite:
        return True
    return None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "real_data" in item.fixturenames:
            item.add_marker(pytest.mark.real_data)
            item.add_marker(pytest.mark.slow)


def _get_suite(path):
    return "slicer" if path.is_relative_to(SLICER_TESTS) else "headless"


@pytest.fixture(autouse=True)
def _isolate_data_directory(tmp_path_factory, monkeypatch):
    """Keep tests from reading or writing the user's settings and calibrations."""
    monkeypatch.setenv("CATARACTAI_HOME", str(tmp_path_factory.mktemp("home")))


@pytest.fixture(scope="session")
def real_data():
    """The directory of real recordings, which is not part of the project. CI fails without it."""
    directory = Path(os.environ.get("CATARACTAI_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not directory.is_dir():
        stop = pytest.fail if os.environ.get("CATARACTAI_REQUIRE_DATA") else pytest.skip
        stop(f"no real data at {directory}; set CATARACTAI_DATA")
    return directory


@pytest.fixture
def get_contacted_hosts(tmp_path, monkeypatch):
    """Return a function listing the addresses that child Pythons contacted. Only loopback is allowed."""
    log = tmp_path / "contacts.log"
    log.touch()
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text(Path(__file__).with_name("network_watch.py").read_text())
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)
    monkeypatch.setenv("NETWORK_WATCH_LOG", str(log))
    return lambda: set(log.read_text().split())


def _make_command_runner(package):
    def run_command(*arguments, timeout=300):
        command = [sys.executable, "-m", package, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=timeout, check=False)

    return run_command


@pytest.fixture(scope="session")
def cataractai():
    return _make_command_runner("CataractAILib")


@pytest.fixture(scope="session")
def cataractai_train():
    return _make_command_runner("CataractAITraining")
