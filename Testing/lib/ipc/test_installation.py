import os
import sys
import zipfile

import pytest

from CataractAILib.errors import InputError
from CataractAILib.ipc.installation import Installation, get_code_directories, read_requirements
from CataractAILib.ipc.process import EngineError, Interpreter, run_command
from CataractAILib.ipc.tasks import Task


@pytest.fixture
def python(tmp_path):
    """An interpreter whose pip finds one test wheel and no index. Like Slicer, it has an older copy of the package."""
    with zipfile.ZipFile(tmp_path / "probe-2-py3-none-any.whl", "w") as wheel:
        wheel.writestr("probe.py", "print('ours')")
        wheel.writestr("probe-2.dist-info/METADATA", "Metadata-Version: 2.1\nName: probe\nVersion: 2\n")
        wheel.writestr("probe-2.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("probe-2.dist-info/RECORD", "")
    (tmp_path / "slicer").mkdir()
    (tmp_path / "slicer" / "probe.py").write_text("print('Slicer’s')", encoding="utf-8")
    offline = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path), "PYTHONPATH": str(tmp_path / "slicer")}
    return Interpreter(sys.executable, os.environ | offline, get_code_directories())


@pytest.mark.slow
def test_packages_install_once_after_a_question_and_shadow_slicers_own(python, tmp_path):
    questions = []
    installation = Installation(python, tmp_path / "engine", ["probe>=2"], lambda text: questions.append(text) or True)
    Task(installation.prepare_interpreter()).wait()
    interpreter = Task(installation.prepare_interpreter()).wait()
    assert len(questions) == 1
    assert str(installation.directory) in questions[0]
    assert Task(run_command(interpreter, "", "probe")).wait().stdout == "ours"
    assert Task(run_command(python, "", "probe")).wait().stdout == "Slicer’s"
    assert not Installation(python, tmp_path / "engine", ["probe>=3"], bool).is_ready


def test_nothing_is_installed_without_consent(python, tmp_path):
    with pytest.raises(InputError, match="Nothing was installed"):
        Task(Installation(python, tmp_path / "engine", ["probe"], lambda _: False).prepare_interpreter()).wait()
    assert not (tmp_path / "engine").exists()


@pytest.mark.slow
def test_a_failed_installation_says_why_and_leaves_nothing(python, tmp_path):
    with pytest.raises(EngineError, match="probe>=3"):
        Task(Installation(python, tmp_path / "engine", ["probe>=3"], bool).install()).wait()
    assert not any((tmp_path / "engine").iterdir())


def test_torch_is_installed_only_for_training():
    assert not any("torch" in requirement for requirement in read_requirements(training=False))
    assert any("torch" in requirement for requirement in read_requirements(training=True))


def test_an_intel_mac_is_told_that_it_has_no_torch_before_anything_is_downloaded(monkeypatch):
    monkeypatch.setattr("sys.platform", "darwin")
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    assert read_requirements(training=False)
    with pytest.raises(InputError, match="CATARACTAI_PYTHON"):
        read_requirements(training=True)
