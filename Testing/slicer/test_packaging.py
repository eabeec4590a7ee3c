import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
FAKES_DIRECTORY = Path(__file__).parent / "fakes"
MODULES = ("CataractAI", "CataractCalibration", "CataractTutor")
SELF_TEST = """
import importlib, sys, types, slicer
from slicer_application import Application
application = Application()
for name in sys.argv[2:]:
    module, entry = importlib.import_module(name), types.SimpleNamespace()
    getattr(module, name)(entry)
    assert entry.title == name and entry.helpText and not entry.icon.pixmap(32, 32).isNull()
    widget = application.open_module(module)
    getattr(module, name + "Test")().runTest()
    widget.cleanup()
assert not sys.modules["qt"].slot_errors
assert widget.logic.train("--help").wait()
assert not {"cv2", "torch", "av", "onnxruntime", "pandas"} & set(sys.modules)
assert all(m.__file__.startswith(sys.argv[1]) for n, m in sys.modules.items() if n.startswith("Cataract"))
from CataractAILib.ipc.installation import get_code_directories, read_requirements
assert read_requirements(training=True) and list(map(str, get_code_directories())) == sys.argv[1:2]
"""


@pytest.fixture(scope="module")
def installed_directory(tmp_path_factory):
    """Only the files that CMake lists."""
    if shutil.which("cmake") is None:
        pytest.record_failure("this test needs cmake")
    build = tmp_path_factory.mktemp("build")
    subprocess.run(["cmake", "-S", ROOT, "-B", build, f"-DSlicer_DIR={FAKES_DIRECTORY / 'cmake'}"], check=True)
    return next(build.glob("lib/*/qt-scripted-modules"))


@pytest.mark.slow
def test_package_has_every_file_and_only_the_three_modules_at_its_top(installed_directory):
    target_directories = {
        "CataractAI": "",
        "CataractAITraining": "CataractAITraining",
        "Resources": "CataractAILib/Resources",
    }
    for source, target in target_directories.items():
        for file in (ROOT / source).rglob("*.*"):
            is_shipped = file.is_file() and file.suffix != ".pyc" and file.name != "CMakeLists.txt"
            assert not is_shipped or (installed_directory / target / file.relative_to(ROOT / source)).is_file(), file
    assert sorted(path.stem for path in installed_directory.glob("*.py")) == list(MODULES)


@pytest.mark.slow
def test_self_tests_pass_from_the_packaged_files_alone(installed_directory, tmp_path):
    # Without `site`, neither process can reach the checkout through its editable installation.
    packages = os.pathsep.join([str(installed_directory), str(FAKES_DIRECTORY), sysconfig.get_path("purelib")])
    # Like PythonSlicer, this launcher stays between Slicer and the engine as a process of its own.
    (python := tmp_path / "python").write_text(f'#!/bin/sh\n"{sys.executable}" -S "$@"\nexit $?\n')
    python.chmod(0o755)
    environment = {"PYTHONPATH": packages, "CATARACTAI_PYTHON": str(python), "CATARACTAI_HOME": str(tmp_path)}
    command = [python, "-c", SELF_TEST, installed_directory, *MODULES]
    reports = subprocess.check_output(command, env=os.environ | environment, cwd=tmp_path, text=True)
    assert reports.count("Self-test of") == len(MODULES)
    assert "skipped" not in reports


@pytest.mark.slow
def test_build_rejects_slicer_before_5_12(tmp_path):
    options = [f"-DSlicer_DIR={FAKES_DIRECTORY / 'cmake'}", "-DFAKE_SLICER_VERSION=5.10"]
    result = subprocess.run(
        ["cmake", "-S", ROOT, "-B", tmp_path, *options], capture_output=True, text=True, check=False
    )
    assert result.returncode != 0
    assert "version: 5.10" in result.stderr


def test_catalog_entry_has_the_keys_that_the_index_parser_requires():
    entry = json.loads((ROOT / "CataractAI.json").read_text())
    # The schema lists `scm_revision` as optional, but slicerFunctionExtractExtensionDescriptionFromJson requires it.
    assert entry.keys() >= {"scm_url", "scm_revision", "category"}


def test_three_descriptions_of_the_extension_agree():
    entry = json.loads((ROOT / "CataractAI.json").read_text())
    fields = dict(line.split(" ", 1) for line in (ROOT / "CataractAI.s4ext").read_text().splitlines())
    cmake = (ROOT / "CMakeLists.txt").read_text()
    assert (entry["category"], entry["scm_type"], entry["scm_url"], entry["scm_revision"]) == (
        fields["category"],
        fields["scm"],
        fields["scmurl"],
        fields["scmrevision"],
    )
    for name in ("category", "description", "contributors", "depends", "recommends", "status"):
        assert f'set(EXTENSION_{name.upper()} "{fields[name]}")' in cmake
