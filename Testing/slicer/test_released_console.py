"""The console calls that commit 9ed0f4e documents keep their signatures, results and attributes."""

import importlib
import pkgutil
import time
from operator import attrgetter

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from Testing.compatibility.contracts import find_signature_breaks, read_expected
from Testing.compatibility.scenarios import SETUP, extract_fixture, read_csv

pytestmark = pytest.mark.slow

COMMON_CALLS = {
    "open_store": lambda folder, remember=False: None,
    "install": lambda training=False: None,
    "run": lambda *arguments: None,
    "train": lambda *arguments, torch=False: None,
    "store.add_trainee": lambda name: None,
    "store.trainees": lambda: None,
    "store.trials": lambda search="", trainee=None, setup=None: None,
    "store.trial": lambda trial_id, /: None,
    "store.folder": lambda trial_id, /: None,
    "store.assign": lambda trial, trainee: None,
    "store.set_notes": lambda trial, text, /: None,
    "store.set_reference": lambda trial: None,
    "store.grades.all": lambda: None,
    "store.setups.names": lambda: None,
}
GUIDANCE_CALLS = {
    "start": lambda source, trainee=None, setup=None, guidance=True: None,
    "start_demo": lambda: None,
    "stop": lambda: None,
    "mark": lambda text="Marker": None,
    "show_layer": lambda layer, visible=True: None,
    "show_results": lambda trial: None,
}
SITE_MODEL_CALLS = {"fit_score_model": lambda setup: None, "calibrate_forecasts": lambda setup: None}
TUTOR_CALLS = {
    "summary": lambda trial: None,
    "review": lambda trial, reference=None, blind=False: None,
    "import_videos": lambda inputs, trainee=None, setup=None: None,
    "import_sequence": lambda browser, trainee=None, setup=None: None,
    "update_trials": lambda trials: None,
    "grade": lambda trial, rater, scores, errors=None, replace=False: None,
    "ungraded": lambda rater, setup=None: None,
    "learning_curve": lambda trainee, setup=None, measure="score": None,
    "cohort": lambda setup=None: None,
    "export_report": lambda trial, page, *, replace=False: None,
    "export_metrics": lambda trial, table, *, replace=False: None,
    "export_cohort": lambda table, setup=None, *, replace=False: None,
    "export_study": lambda folder, setup: None,
    "export_trainee": lambda trainee, archive, *, replace=False: None,
    "import_trainee": lambda archive: None,
    "delete_trial": lambda trial: None,
    "delete_trainee": lambda trainee: None,
}
CALIBRATION_CALLS = {
    "connect": lambda addresses, setup=None: None,
    "calibrate": lambda tool, node=None, countdown_s=5, duration_s=10: None,
    "accept": lambda attempt, setup: None,
    "calibrations": lambda setup: None,
    "pick_frames": lambda setup, count=30: None,
    "check_frames": lambda setup: None,
    "confirm_setup": lambda setup: None,
    "fine_tune": lambda setup, steps=None: None,
}
LOGIC_CALLS = {
    "CataractAI:CataractAILogic": COMMON_CALLS | GUIDANCE_CALLS,
    "CataractTutor:CataractTutorLogic": COMMON_CALLS | GUIDANCE_CALLS | SITE_MODEL_CALLS | TUTOR_CALLS,
    "CataractCalibration:CataractCalibrationLogic": COMMON_CALLS | SITE_MODEL_CALLS | CALIBRATION_CALLS,
}
MODULE_CALLS = {
    "CataractAI": {
        "Source.plus": lambda addresses, /: None,
        "Source.camera": lambda number, /: None,
        "Source.file": lambda path: None,
        "Source.volume": lambda node: None,
        "Source.demo": lambda: None,
    },
    "CataractAISlicer.console": {"print_progress": lambda progress, /: None, "run_script": lambda main, /: None},
}
TASK_CALLS = {"wait": lambda on_progress=None: None, "cancel": lambda: None}
REPLAY_CALLS = {"play": lambda speed=1, start=None: None, "pause": lambda: None, "seek": lambda time: None}
FRAME_CHECK_CALLS = {
    "show": lambda index: None,
    "rename": lambda number, name: None,
    "remove": lambda number: None,
    "add": lambda name, box: None,
    "confirm": lambda: None,
}


def assert_signatures(instance, stubs):
    breaks = {name: find_signature_breaks(stub, attrgetter(name)(instance)) for name, stub in stubs.items()}
    assert {name: messages for name, messages in breaks.items() if messages} == {}


def process_events_until(application, condition, timeout_s=120):
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline, f"the condition was still false after {timeout_s} s"
        application.processEvents()
        time.sleep(0.005)


@pytest.fixture
def format_1(tutor, tmp_path):
    directory = extract_fixture(tmp_path / "format_1")
    tutor.open_store(directory / "home/store")
    return directory


@pytest.fixture
def calibration(workspace):
    return importlib.import_module("CataractCalibration").CataractCalibrationLogic()


def find_trial(tutor, search):
    (trial,) = tutor.store.trials(search)
    return trial.id


@pytest.mark.parametrize("path", LOGIC_CALLS)
def test_logic_class_keeps_its_signatures(workspace, path):
    assert_signatures(pkgutil.resolve_name(path)(), LOGIC_CALLS[path])


@pytest.mark.parametrize("name", MODULE_CALLS)
def test_module_keeps_its_signatures(application, name):
    assert_signatures(importlib.import_module(name), MODULE_CALLS[name])


def test_task_members(tutor):
    task = tutor.run("--help")
    assert type(task).__name__ == "Task"
    assert_signatures(task, TASK_CALLS)
    updates = []
    output = task.wait(updates.append)
    assert "analyze" in output
    assert (task.done, task.result, task.error) == (True, output, None)
    for progress in (*updates, task.progress):
        assert isinstance(progress.text, str)
        assert progress.fraction is None or 0 <= progress.fraction <= 1
    assert "simulate" in tutor.train("--help").wait()


def test_bad_input_raises_input_error(tutor):
    with pytest.raises(Exception, match="missing") as raised:
        tutor.summary("missing")
    assert "InputError" in [base.__name__ for base in raised.type.__mro__]


def test_live_trial(application, tutor, format_1):
    from CataractAI import Source
    from CataractAILib.records import FrameRecord

    assert tutor.record is None
    task = tutor.start(Source.file(format_1 / "inputs/operation"), trainee="Trainee B", guidance=False)
    process_events_until(application, lambda: tutor.record is not None and tutor.record.lens is not None)
    record = tutor.record
    assert isinstance(record, FrameRecord)
    keys = ["index", "time", "width", "height", "tools", "step", "risk", "pixel_risk", "errors_now", "limbus.box"]
    keys += ["lens.box", "lens.confidence", "lens.ellipse", "eye.centre", "eye.mm_per_pixel", "eye.tilt_deg"]
    assert attrgetter(*keys, "eye.red_reflex", "eye.focus")(record)[2:4] == (320, 180)
    tutor.mark()
    assert tutor.stop() is task
    summary = tutor.summary(task.wait())
    assert [marker["text"] for marker in summary["markers"]] == ["Marker"]
    assert summary["live"]["guidance"] is False


def test_import_and_delete(tutor, format_1):
    trainee = tutor.store.add_trainee("Trainee C")
    inputs = [format_1 / "inputs/labelled_videos/t0/video.mp4", "missing.mp4"]
    outcome = tutor.import_videos(inputs, trainee.pseudonym, SETUP).wait()
    assert (list(outcome["trials"]), outcome["skipped"], len(outcome["failed"])) == (["t0"], [], 1)
    assert tutor.import_videos(inputs[0]).wait()["skipped"] == ["t0"]
    assert tutor.import_videos(format_1 / "inputs/clips/clip0.mp4").wait()["trials"] == {}  # imported by the release
    trial = outcome["trials"]["t0"]
    assert tutor.store.folder(trial).summary()["participant"] == trainee.pseudonym
    tutor.delete_trial(trial).wait()
    tutor.delete_trainee("Trainee C").wait()
    assert not tutor.store.folder(trial).path.exists()
    assert trainee not in tutor.store.trainees()


def test_results_curve_and_cohort(tutor, format_1):
    table, chart = tutor.show_results(find_trial(tutor, "operation")).wait()
    assert (table.GetName(), chart.GetName()) == ("CataractAI metrics", "CataractAI trial")
    for measure in ("score", "grade", "tip_path_mm"):
        curve = tutor.learning_curve("Trainee B", measure=measure).wait()
        assert curve["columns"].keys() >= {"Trial", "Each trial"}
        assert isinstance(curve["summary"], str)
        assert curve["chart"].IsA("vtkMRMLPlotChartNode")
    assert tutor.cohort()[0].keys() >= {"Trainee", "Pseudonym", "Trials", "Last trial", "Estimate", "Grade"}


def test_replay(application, tutor, format_1):
    replay = tutor.review(find_trial(tutor, "operation"), reference=find_trial(tutor, "clip1"))
    assert_signatures(replay, REPLAY_CALLS)
    replay.seek(3)
    process_events_until(application, lambda: replay.time == pytest.approx(3, abs=0.3))
    replay.jump_to(*replay.events()[-1])
    process_events_until(application, lambda: replay.time > 10)
    replay.close()


def test_grading(tutor, format_1):
    from CataractAILib.records import Interval

    trial = find_trial(tutor, "clip2")
    assert trial in tutor.ungraded("Rater 3", SETUP)
    tutor.grade(trial, "Rater 3", {7: 4}, [Interval("tear", 4.0, 4.0)])
    assert trial not in tutor.ungraded("Rater 3", SETUP)
    assert tutor.calibrate_forecasts(SETUP).wait().keys() >= {"before", "after", "not_calibrated"}
    (row,) = read_csv(tutor.store.folder(trial).path / "errors.csv")
    assert (row["error"], float(row["start"]), float(row["end"])) == ("tear", 4, 4)
    assert trial in [row["trial"] for row in read_csv(format_1 / "home/store/trials/marked.csv")]


def test_score_model_result(tutor, graded):
    assert isinstance(tutor.fit_score_model("Rig A").wait()["7"]["summary"], str)


def test_exports_keep_their_columns(tutor, format_1, tmp_path):
    trial = find_trial(tutor, "operation")
    tutor.export_metrics(trial, tmp_path / "metrics.csv").wait()
    assert list(read_csv(tmp_path / "metrics.csv")[0])[:4] == ["MetricName", "MetricRoles", "MetricUnit", "MetricValue"]
    criteria = ["4", "5", "6", "7", "14", "15", "16", "17"]
    released_columns = {path.removeprefix("$.") for path in read_expected("outputs")["analyze"]["metrics.csv"]}
    video_columns = {name for name in released_columns - {"$"} if not name.startswith("tracked_")}
    tutor.export_cohort(tmp_path / "cohort.csv").wait()
    columns = {f"{prefix}_{number}" for prefix in ("estimate", "grade") for number in criteria}
    assert read_csv(tmp_path / "cohort.csv")[0].keys() >= columns | video_columns | {"date", "guidance", "notes"}
    tutor.export_study(tmp_path / "study", "simulator").wait()
    assert read_csv(tmp_path / "study/metrics.csv")[0].keys() >= video_columns
    assert read_csv(tmp_path / "study/scores.csv")[0].keys() >= {"trial", "rater", *criteria}


def test_frame_check(calibration, format_1):
    frames = calibration.pick_frames(SETUP, count=4).wait()
    assert_signatures(frames, FRAME_CHECK_CALLS)
    frames.show(1)
    frames.add("forceps", [10, 10, 50, 40])
    frames.rename(len(frames.objects) - 1, "cystotome")
    frames.remove(len(frames.objects) - 2)
    frames.confirm()
    frames = calibration.check_frames(SETUP)
    frames.show(1)
    assert (frames.objects[-1]["name"], frames.objects[-1]["box"]) == ("cystotome", [10, 10, 50, 40])
    assert calibration.confirm_setup(SETUP).wait().keys() >= {"names_checked", "reason", "evaluation"}


def test_tool_calibration(application, calibration):
    import slicer

    tip = np.array([3.0, -1.0, 80.0])
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode", "CystotomeToReference")
    task = calibration.calibrate("cystotome", node, countdown_s=0.5, duration_s=3)
    angle = 0.0
    is_spinning = False

    def move_tool():
        nonlocal angle, is_spinning
        angle += 0.4
        is_spinning |= "spin" in task.progress.text
        axis = [0, 0, 2 * np.sin(angle)] if is_spinning else [np.cos(angle), np.sin(angle), 0]
        pose = np.eye(4)
        pose[:3, :3] = Rotation.from_rotvec(0.5 * np.array(axis)).as_matrix()
        pose[:3, 3] = -pose[:3, :3] @ tip
        slicer.util.updateTransformMatrixFromArray(node, pose)
        return task.done

    process_events_until(application, move_tool)
    slicer.mrmlScene.RemoveNode(node)
    attempt = task.wait()
    for result in (attempt.pivot, attempt.spin):
        assert result.accepted, result.reason
        assert isinstance(result.reason, str)
        assert result.rmse < 1
    calibration.accept(attempt, "Released rig")
    assert calibration.calibrations("Released rig")["cystotome"].tip_to_tool[:3, 3] == pytest.approx(tip, abs=0.05)
