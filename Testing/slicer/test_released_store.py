"""The store, trainee archive, settings and calibrations that commit 9ed0f4e wrote open whole."""

import json
import os
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from Testing.compatibility.contracts import find_data_loss, read_json
from Testing.compatibility.scenarios import SETUP, extract_fixture, find_picked_frames

pytestmark = pytest.mark.slow

TRIAL_COLUMNS = ("trainee", "setup", "date", "guidance", "is_reference", "notes", "origin")
SUMMARY_KEYS = ("participant", "setup", "date", "markers", "frames", "duration")
LAYERS = ["lens", "centring", "target", "tools", "trails", "risk", "alerts", "steps", "scores"]
SETTINGS = {
    "target_diameter_mm": 5.5,
    "sound": False,
    "false_alerts_per_minute": 3.0,
    "show_3d": False,
    "start_key": "F2",
    "marker_key": "F3",
}


@pytest.fixture
def format_1(tmp_path):
    return extract_fixture(tmp_path / "format_1")


@pytest.fixture
def released_rows(format_1):
    """The rows of each table, read before today's code opens the database."""
    with closing(sqlite3.connect(format_1 / "home/store/store.sqlite")) as connection:
        connection.row_factory = sqlite3.Row
        tables = ("trainees", "trials", "grades")
        return {table: list(map(dict, connection.execute(f"SELECT * FROM {table}"))) for table in tables}


@pytest.fixture
def store(tutor, format_1, released_rows):
    tutor.open_store(format_1 / "home/store")
    return tutor.store


def assert_has_trials(store, rows, columns):
    actual = {trial.id: [getattr(trial, column) for column in columns] for trial in store.trials()}
    assert actual == {row["id"]: [row[column] for column in columns] for row in rows}


def assert_has_grades(store, rows):
    def list_errors(errors):
        return None if errors is None else [[error.name, error.start, error.end] for error in errors]

    grades = store.grades.all()
    actual = {(grade.trial, grade.rater): (grade.scores, list_errors(grade.errors), grade.saved) for grade in grades}
    assert actual == {
        (row["trial"], row["rater"]): (json.loads(row["scores"]), json.loads(row["errors"] or "null"), row["saved"])
        for row in rows
    }


def run_console_script(home, code):
    """Run `code` in a new Slicer process, which reads the settings in `home` as it starts."""
    script = home.with_name("script.py")
    script.write_text(
        "from CataractAISlicer.console import run_script\n"
        "from CataractCalibration import CataractCalibrationLogic\n"
        "from CataractTutor import CataractTutorLogic\n"
        f"def main():\n    tutor = CataractTutorLogic()\n    {code}\n"
        "run_script(main)\n"
    )
    command = [sys.executable, Path(__file__).parent / "fakes/run_script.py", script]
    environment = os.environ | {"CATARACTAI_HOME": str(home), "CATARACTAI_PYTHON": sys.executable}
    process = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300, check=False)
    assert process.returncode == 0, process.stderr
    return process.stdout


def test_store_lists_every_row(store, released_rows):
    assert {table: len(rows) for table, rows in released_rows.items()} == {"trainees": 3, "trials": 6, "grades": 4}
    assert {trainee.pseudonym: trainee.name for trainee in store.trainees()} == {
        row["pseudonym"]: row["name"] for row in released_rows["trainees"]
    }
    assert store.setups.names() == [SETUP]
    assert_has_trials(store, released_rows["trials"], (*TRIAL_COLUMNS, "duration"))
    assert_has_grades(store, released_rows["grades"])
    for row in released_rows["trials"]:
        trial = store.trial(row["id"])
        assert trial.scores == json.loads(row["scores"])
        assert trial.graders == sum(grade["trial"] == row["id"] for grade in released_rows["grades"])


def test_update_keeps_user_data_and_site_models_and_recovers_the_interrupted_trial(
    tutor, store, released_rows, format_1, tmp_path
):
    summaries = {path.parent.name: read_json(path) for path in format_1.glob("home/store/trials/*/trial.json")}
    videos = {path: path.read_bytes() for path in format_1.glob("home/store/trials/*/video.*")}
    (interrupted,) = {row["id"] for row in released_rows["trials"]} - summaries.keys()
    tutor.configure(false_alerts_per_minute=3.0)  # differs from the stored analyses, so each is repeated
    tutor.update_trials([interrupted, *summaries]).wait()
    # The interrupted trial gets its setup from its recording.
    rows = [row | {"setup": "simulator"} if row["id"] == interrupted else row for row in released_rows["trials"]]
    assert_has_trials(store, rows, TRIAL_COLUMNS)
    assert_has_grades(store, released_rows["grades"])
    assert {path: path.read_bytes() for path in videos} == videos
    assert tutor.summary(interrupted)["recording"]["ended"] == "interrupted"
    for trial, stored in summaries.items():
        site_keys = ("models", "names_checked", "forecasts_calibrated") if stored["setup"] == SETUP else ()
        expected = {key: stored[key] for key in (*SUMMARY_KEYS, *site_keys, "live", "recording") if key in stored}
        assert find_data_loss(expected, tutor.summary(trial)) == []
        tutor.export_report(trial, tmp_path / f"{trial}.html")
        assert stored["participant"] in (tmp_path / f"{trial}.html").read_text(encoding="utf-8")


def test_picked_frames_keep_their_labels(store, format_1):
    from CataractCalibration import CataractCalibrationLogic

    labels = read_json(find_picked_frames(format_1) / "labels.json")
    calibration = CataractCalibrationLogic()
    frames = calibration.check_frames(SETUP)
    frames.show(0)
    assert find_data_loss(labels["frames"][0]["objects"], frames.objects) == []
    frames.confirm()
    assert find_data_loss(labels["frames"], read_json(find_picked_frames(format_1) / "labels.json")["frames"]) == []
    result = calibration.confirm_setup(SETUP).wait()
    assert result["names_checked"]
    assert result["evaluation"]["frames"] == sum(frame["checked"] for frame in labels["frames"])


def test_deleting_a_trainee_deletes_the_frames_picked_from_their_videos(tutor, store, format_1):
    images = find_picked_frames(format_1) / "images"
    assert list(images.iterdir())
    tutor.delete_trainee("Trainee Ü").wait()
    assert list(images.glob("*")) == []


@pytest.mark.parametrize("exported_by", ["release", "current code"])
def test_archive_imports_whole(tutor, store, released_rows, format_1, tmp_path, exported_by):
    archive = format_1 / "trainee.zip"
    with zipfile.ZipFile(archive) as released:
        index = json.loads(released.read("trainee.json"))
        names = set(released.namelist())
    if exported_by == "current code":
        tutor.export_trainee("Trainee Ü", archive, replace=True).wait()
        with zipfile.ZipFile(archive) as current:
            assert (
                find_data_loss(index | {"format": None}, json.loads(current.read("trainee.json")) | {"format": None})
                == []
            )
            assert {Path(name).with_suffix("") for name in current.namelist()} >= {
                Path(name).with_suffix("") for name in names
            }
    tutor.open_store(tmp_path / "new store")
    result = tutor.import_trainee(archive).wait()
    rows = [row for row in released_rows["trials"] if row["trainee"] == index["pseudonym"]]
    assert result["pseudonym"] == index["pseudonym"]
    assert sorted(result["trials"]) == sorted(row["id"] for row in rows)
    assert_has_trials(tutor.store, rows, [column for column in TRIAL_COLUMNS if column != "origin"])
    assert_has_grades(tutor.store, [row for row in released_rows["grades"] if row["trial"] in result["trials"]])
    for trial in result["trials"]:
        stored = read_json(format_1 / "home/store/trials" / trial / "trial.json")
        expected = {key: stored[key] for key in (*SUMMARY_KEYS, "metrics", "steps", "errors", "alerts")}
        assert find_data_loss(expected, tutor.summary(trial)) == []
        assert (tutor.store.folder(trial).path / "report.html").is_file()
    tutor.update_trials(result["trials"]).wait()
    assert all(tutor.summary(trial)["eye_in_view"] for trial in result["trials"])


def test_settings_calibrations_and_store_are_read_from_cataractai_home(format_1):
    home = format_1 / "home"
    settings = read_json(home / "settings.json")
    del settings["format"]
    code = (
        "tutor.configure(sound=False); "
        f"tip = CataractCalibrationLogic().calibrations({SETUP!r})['cystotome'].tip_to_tool[:3, 3]; "
        "print([len(tutor.store.trials()), *map(round, tip)])"
    )
    assert json.loads(run_console_script(home, code).splitlines()[-1]) == [6, 3, -1, 80]
    assert find_data_loss(settings | {"sound": False}, read_json(home / "settings.json")) == []


def test_layers_and_settings_are_stored_under_their_documented_names(tmp_path):
    code = f"[tutor.show_layer(layer, visible=False) for layer in {LAYERS}]; tutor.configure(**{SETTINGS})"
    run_console_script(tmp_path / "home", code)
    stored = read_json(tmp_path / "home/settings.json")
    assert find_data_loss(SETTINGS | {"hidden_layers": sorted(LAYERS)}, stored) == []
