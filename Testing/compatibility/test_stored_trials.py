"""Trials, recordings and rig files of format 1 open whole."""

import json
import shutil

import av
import pytest

from CataractAILib.batch import analyze
from CataractAILib.pipeline import AnalysisOptions
from Testing.compatibility.contracts import find_data_loss, read_json, read_json_lines
from Testing.compatibility.scenarios import SETUP, read_csv, run_command

pytestmark = pytest.mark.slow

LABEL_KEYS = ("name", "participant", "setup", "date", "start", "end", "markers")
ANALYSIS_KEYS = ("duration", "frames", "metrics", "steps", "errors", "alerts", "recording_id")


def select(document, *keys):
    return {key: document[key] for key in keys}


def read_files(directory, *names):
    return {name: (directory / name).read_bytes() for name in names}


def test_rescore_redraws_the_report_and_keeps_the_analysis(format_1):
    trial = format_1 / "results/operation"
    stored = read_json(trial / "trial.json")
    records = read_json_lines(trial / "frames.jsonl")
    (trial / "report.html").unlink()
    run_command("cataractai", "rescore", format_1 / "results")
    assert find_data_loss(select(stored, *LABEL_KEYS, *ANALYSIS_KEYS), read_json(trial / "trial.json")) == []
    assert find_data_loss(records, read_json_lines(trial / "frames.jsonl")) == []
    report = (trial / "report.html").read_text(encoding="utf-8")
    assert "Zoë" in report
    assert "data:image/" in report


def test_analyze_recognizes_the_video_of_a_stored_trial(format_1):
    results = format_1 / "results"
    stored = read_json(results / "operation/trial.json")
    (results / "operation/notes.txt").write_text("user file")
    (outcome,) = analyze([format_1 / "inputs/operation"], results, AnalysisOptions(limbus_diameter_mm=12))
    assert (outcome.name, outcome.error, outcome.status) == ("operation", None, "updated")
    assert outcome.folder.path == results / "operation"
    assert find_data_loss(select(stored, *LABEL_KEYS, "frames", "duration"), outcome.folder.summary()) == []
    assert outcome.folder.summary()["metrics"]["tracked_cystotome_path_length"] > 0
    assert (results / "operation/notes.txt").read_text() == "user file"
    assert [(row["trial"], row["participant"]) for row in read_csv(results / "metrics.csv")] == [("operation", "Zoë")]


def test_metrics_table_keeps_the_row_of_a_stored_trial(format_1):
    results = format_1 / "results"
    (stored_row,) = read_csv(results / "metrics.csv")
    analyze([format_1 / "inputs/clips/clip0.mp4"], results)
    rows = {row["trial"]: row for row in read_csv(results / "metrics.csv")}
    assert rows.keys() == {"operation", "clip0"}
    columns = ("participant", "setup", "tip_path_mm", "capsulorhexis_duration_s", "tracked_cystotome_path_length")
    assert select(rows["operation"], *columns) == select(stored_row, *columns)


def test_live_trial_is_reanalyzed_from_its_recording(format_1):
    trial = format_1 / "live/finished"
    stored = read_json(trial / "trial.json")
    recording = read_files(trial, "video.mkv", "poses.igs.mha")
    calibrations = read_json(trial / "calibrations.json")
    assert [marker["text"] for marker in stored["markers"]] == ["Flap lifted"]
    (outcome,) = analyze([trial], trial.parent, AnalysisOptions(limbus_diameter_mm=12))
    assert (outcome.error, outcome.status, outcome.folder.path) == (None, "updated", trial)
    assert find_data_loss(select(stored, *LABEL_KEYS, "frames", "recording", "live"), outcome.folder.summary()) == []
    assert read_files(trial, "video.mkv", "poses.igs.mha") == recording
    assert find_data_loss(calibrations, read_json(trial / "calibrations.json")) == []


def test_live_trial_is_rebuilt_from_its_recording_alone(format_1):
    trial = format_1 / "live/finished"
    stored = read_json(trial / "trial.json")
    for name in ("trial.json", "frames.jsonl", "figures.json", "report.html"):
        (trial / name).unlink()
    (outcome,) = analyze([trial], trial.parent)
    assert find_data_loss(select(stored, *LABEL_KEYS, "frames", "recording", "live"), outcome.folder.summary()) == []


def test_interrupted_recording_is_recovered(format_1):
    trial = format_1 / "live/interrupted"
    assert (trial / "poses.journal").is_dir()
    with av.open(trial / "video.mkv") as video:
        frame_count = sum(1 for _ in video.decode(video=0))
    date = read_json(trial / "live.json")["date"]
    journaled_pose_count = read_json(trial / "recording.json")["poses"]["recorded"]
    run_command("cataractai", "analyze", trial, "--out", trial.parent)
    summary = read_json(trial / "trial.json")
    assert select(summary, "participant", "date", "frames") == {
        "participant": "Zoë",
        "date": date,
        "frames": frame_count,
    }
    assert summary["recording"]["ended"] == "interrupted"
    assert summary["recording"]["poses"]["recorded"] >= journaled_pose_count > 0
    motion = run_command("cataractai", "motion", trial, "--transform", "ReferenceToTracker", "--json")
    assert json.loads(motion.stdout)["samples"] > frame_count


def test_saved_calibration_is_read_from_cataractai_home(format_1, monkeypatch):
    monkeypatch.setenv("CATARACTAI_HOME", str(format_1 / "home"))
    options = ["--transform", "CystotomeToTracker", "--setup", SETUP, "--json"]
    process = run_command("cataractai", "calibrate", "spin", format_1 / "inputs/spin.igs.mha", *options)
    assert json.loads(process.stdout)["tip"] == pytest.approx([3, -1, 80], abs=0.01)


def test_camera_calibration_and_marker_layout_give_the_scale(format_1, tmp_path):
    """The 20 mm marker in the video moves 18 mm. The stored layout says that it is 40 mm wide, which doubles that."""
    poses = tmp_path / "poses.igs.mha"
    options = ["--camera-calibration", format_1 / "rig/camera.yml", "--markers", format_1 / "rig/markers.json"]
    run_command("cataractai", "rig", "track", format_1 / "inputs/markers.mp4", *options, "--out", poses)
    process = run_command("cataractai", "motion", poses, "--transform", "CystotomeToTracker", "--json")
    assert json.loads(process.stdout)["path_length"] == pytest.approx(36, rel=0.2)


def test_trial_of_a_newer_format_is_refused_and_left_unchanged(format_1, tmp_path):
    trial = shutil.move(format_1 / "results/operation", tmp_path / "newer")
    content = json.dumps(read_json(trial / "trial.json") | {"format": 999})
    (trial / "trial.json").write_text(content)
    assert "999" in run_command("cataractai", "rescore", trial, exit_statuses=(2,)).stderr
    assert (trial / "trial.json").read_text() == content
