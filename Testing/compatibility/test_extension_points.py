"""The documented Python example, user metrics, rubrics and trials tables."""

import json
from pathlib import Path

import pytest

from Testing.compatibility.contracts import read_json, read_json_lines
from Testing.compatibility.scenarios import read_csv, run_command

pytestmark = pytest.mark.slow

USER_METRICS = """
from CataractAILib.metrics.kinematics import metric

TIP_COLUMNS = ["time", "visit", "tool", "present", "x_mm", "y_mm", "speed_mm_s", "jerk_mm_s3", "wound_slide_mm"]
EYE_COLUMNS = ["time", "decentration_mm", "speed_mm_s", "tilt_deg", "focus"]


@metric("Top speed", "mm/s", better="lower")
def top_speed_mm_s(motion):
    return motion.tips["speed_mm_s"].max(initial=0)


@metric("Columns", "count", better="higher")
def column_count(motion):
    return len([motion.tips[name] for name in TIP_COLUMNS] + [motion.eye[name] for name in EYE_COLUMNS])


@metric("No basis", "s", kind="total")
def no_basis_s(motion):
    return None
"""


def test_python_example(format_1, tmp_path):
    from CataractAILib.batch import analyze
    from CataractAILib.pipeline import AnalysisOptions

    inputs = [format_1 / "inputs/operation", tmp_path / "missing.mp4"]
    outcome, failure = analyze(inputs, tmp_path / "results", AnalysisOptions(participant="T01"))
    assert (outcome.name, outcome.error, outcome.status) == ("operation", None, "analysed")
    assert outcome.folder.summary()["scores"]["6"]["score"] in {2, 3, 4, 5}
    assert (failure.folder, failure.status) == (None, "failed")
    assert "missing.mp4" in failure.error


def test_user_metrics_are_computed_for_the_trial_and_each_step(format_1, tmp_path, monkeypatch):
    (tmp_path / "user_metrics.py").write_text(USER_METRICS)
    monkeypatch.setenv("CATARACTAI_METRICS", str(tmp_path / "user_metrics.py"))
    run_command("cataractai", "analyze", format_1 / "inputs/operation", "--out", tmp_path / "results")
    metrics = read_json(tmp_path / "results/operation/trial.json")["metrics"]
    assert metrics["top_speed_mm_s"] >= metrics["capsulorhexis_top_speed_mm_s"] > 0
    assert (metrics["column_count"], metrics["no_basis_s"]) == (14, None)
    assert {f"{step}_top_speed_mm_s" for step in ("paracentesis", "viscoelastic", "main_incision")} <= metrics.keys()
    assert "top_speed_mm_s" in read_csv(tmp_path / "results/metrics.csv")[0]


def test_trials_table_columns_label_and_cut_a_trial(format_1, tmp_path):
    table = format_1 / "inputs/documented.csv"
    table.write_text(
        "trial,participant,setup,date,video,poses,start,end\n"
        "A1,T01,wet lab,2026-03-24,operation/video.mp4,operation/poses.igs.mha,0:15,19\n"
    )
    for status in ("analysed", "unchanged"):
        assert status in run_command("cataractai", "analyze", "--trials", table, "--out", tmp_path / "out").stdout
    summary = read_json(tmp_path / "out/A1/trial.json")
    labels = [summary[key] for key in ("name", "participant", "setup", "date", "start", "end")]
    assert labels == ["A1", "T01", "wet lab", "2026-03-24", 15, 19]
    assert read_json_lines(tmp_path / "out/A1/frames.jsonl")[0]["time"] == 0
    assert summary["duration"] == pytest.approx(4, abs=0.3)
    assert summary["scores"]["7"]["score"] is None
    assert summary["scores"]["7"].keys() >= {"withheld", "enable"}


def test_site_rubric_is_accepted(format_1, tmp_path):
    criterion = {"number": "7", "title": "Site criterion", "steps": ["capsulorhexis"], "tools": ["cystotome"]}
    criterion |= {"measurements": ["tip_path_mm"], "descriptions": {str(level): "Text" for level in range(2, 6)}}
    rubric = read_json(format_1 / "models/score/score.json")["rubric"]
    (tmp_path / "rubric.json").write_text(json.dumps(rubric | {"criteria": [criterion]}))
    tables = ["--metrics", format_1 / "inputs/metrics.csv", "--scores", format_1 / "inputs/scores.csv"]
    options = ["--rubric", tmp_path / "rubric.json", "--out", tmp_path / "model"]
    assert "Site criterion" in run_command("cataractai-train", "skill", "fit", *tables, *options).stdout


@pytest.mark.parametrize(
    "path",
    [
        "CataractAI/CataractAI.py",
        "Resources/Sample",
        "Resources/Models/score",
        "Resources/Rubrics/ico-oscar-sics.json",
        "Resources/Examples/score_folder.py",
        "Resources/Examples/refit_model.py",
        "Resources/Examples/export_cohort.py",
        "Resources/Examples/repeat_study.py",
    ],
)
def test_documented_path_exists(path):
    assert (Path(__file__).parents[2] / path).exists()
