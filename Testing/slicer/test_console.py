import importlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

from CataractAILib.core.resources import get_resource_path
from CataractAILib.core.tables import write_table

pytestmark = pytest.mark.slow


@pytest.fixture
def run_example(tmp_path):
    """A function that runs one of the shipped scripts with no main window."""

    def run(name, *arguments, expected_status=0):
        script = [Path(__file__).parent / "fakes" / "run_script.py", get_resource_path("Examples", name)]
        environment = os.environ | {"CATARACTAI_HOME": str(tmp_path), "CATARACTAI_PYTHON": sys.executable}
        process = subprocess.run([sys.executable, *script, *arguments], env=environment, capture_output=True, text=True)
        assert process.returncode == expected_status, process.stderr
        return process.stdout + process.stderr

    return run


def test_score_folder_example(run_example, short_video, tmp_path):
    output = run_example("score_folder.py", short_video.parent, tmp_path / "store")
    assert output.count("Müller, 1st try\t") == 8
    assert "Analysing Müller, 1st try (1 of 1)" in output


def test_refit_a_model_and_export_the_cohort(run_example, graded, workspace, tmp_path):
    run_example("refit_model.py", workspace.store.root, "Rig A")
    assert workspace.store.trial(graded[0]).scores["7"]
    run_example("export_cohort.py", workspace.store.root, tmp_path / "out")
    assert len(list((tmp_path / "out").glob("T-*.zip"))) == 6
    assert "Resident" not in (tmp_path / "out" / "cohort.csv").read_text(encoding="utf-8")


def test_repeat_the_study_from_recordings_and_grades(run_example, short_video, tmp_path):
    trials = [
        {"trial": f"t{index}", "participant": f"P{index % 4}", "video": short_video, "start": 1 + index / 4}
        for index in range(8)
    ]
    write_table(tmp_path / "trials.csv", trials)
    write_table(tmp_path / "grades.csv", [{"trial": f"t{index}", "7": 2 + index // 2} for index in range(8)])
    run_example("repeat_study.py", tmp_path / "trials.csv", tmp_path / "grades.csv", tmp_path / "study")
    assert all((tmp_path / "study" / protocol / "report.html").is_file() for protocol in ("paper", "nested"))


def test_script_given_bad_input_prints_an_error_and_exits(run_example, tmp_path):
    assert "Error: this script takes STORE SETUP" in run_example("refit_model.py", expected_status=2)


@pytest.mark.parametrize("name", ["CataractAI", "CataractTutor", "CataractCalibration"])
def test_every_call_of_a_logic_class_is_in_the_manual(application, name):
    manual = (Path(__file__).parents[2] / "docs" / "research" / "console.md").read_text(encoding="utf-8")
    calls = [call for call in dir(getattr(importlib.import_module(name), f"{name}Logic")) if not call.startswith("_")]
    assert [call for call in calls if f"`{call}" not in manual] == []


def test_settings_are_remembered_and_those_of_format_1_still_open(tutor, tmp_path):
    from CataractAISlicer.settings import UserSettings

    tutor.show_layer("trails", False)
    assert UserSettings.read(tutor.workspace.home_directory / "settings.json").hidden_layers == ["trails"]
    (tmp_path / "settings.json").write_text('{"format": 1, "setup": "Rig A", "sound": true, "start_key": "PgDown"}')
    assert UserSettings.read(tmp_path / "settings.json") == UserSettings(setup="Rig A", sound=True, start_key="PgDown")
