"""Models of every role and kind, and interrupted trainings, of format 1 still run."""

import json
import shutil

import pytest
from safetensors.numpy import load_file

from CataractAILib.batch import analyze
from CataractAILib.pipeline import AnalysisOptions
from Testing.compatibility.contracts import read_json, read_json_lines
from Testing.compatibility.scenarios import SETUP, build_adapt_arguments, build_fine_tune_arguments, run_command

pytestmark = pytest.mark.slow

RISK_CLASSES = {"any", "smoothness", "red_reflex", "radial_extension", "tear"}


def assert_has_forecasts(trial_directory, key):
    forecasts = [record[key] for record in read_json_lines(trial_directory / "frames.jsonl") if record[key]]
    assert forecasts
    for horizon in "12345":
        assert forecasts[-1][horizon].keys() == RISK_CLASSES
        assert len(set(forecasts[-1][horizon].values())) > 1
        assert forecasts[-1][horizon]["any"] > 0


@pytest.mark.parametrize("name", ["starter_perception", "yolo_perception"])
def test_perception_model_gives_the_released_detections(format_1, name):
    expected = read_json(format_1 / f"{name}.json")
    process = run_command("cataractai", "detect", format_1 / "inputs/frame.jpg", "--models", format_1 / "models" / name)
    record = json.loads(process.stdout)
    assert expected["tools"]
    assert [tool["name"] for tool in record["tools"]] == [tool["name"] for tool in expected["tools"]]
    for actual, released in zip(
        [record["lens"], *record["tools"]], [expected["lens"], *expected["tools"]], strict=True
    ):
        assert actual["box"] == pytest.approx(released["box"], abs=3)


def test_site_models_keep_their_ids_and_their_setup(format_1, tmp_path):
    (models,) = format_1.glob("home/store/setups/*/models")
    summaries = map(read_json, format_1.glob("home/store/trials/*/trial.json"))
    stored = next(summary for summary in summaries if summary["setup"] == SETUP)
    options = AnalysisOptions(models=models, setup=SETUP)
    (outcome,) = analyze([format_1 / "inputs/clips/clip0.mp4"], tmp_path / "out", options)
    summary = outcome.folder.summary()
    assert stored["models"].keys() == {"perception", "forecaster", "score"}
    assert summary["models"].items() >= stored["models"].items()
    assert summary["names_checked"]
    assert summary["forecasts_calibrated"]
    assert_has_forecasts(outcome.folder.path, "risk")


def test_pixel_forecaster_forecasts_on_its_setup(format_1, tmp_path):
    (tmp_path / "models").mkdir()
    for name in ("starter_perception", "pixel_forecaster"):
        shutil.move(format_1 / "models" / name, tmp_path / "models" / name)
    options = AnalysisOptions(models=tmp_path / "models", setup="bench", pixel_forecast=True)
    (outcome,) = analyze([format_1 / "inputs/clips/clip0.mp4"], tmp_path / "out", options)
    assert_has_forecasts(outcome.folder.path, "pixel_risk")


def test_score_model_gives_the_released_estimates_for_stored_metrics(format_1):
    trial = format_1 / "results/operation"
    run_command("cataractai", "rescore", trial, "--models", format_1 / "models/score")
    scores = read_json(trial / "trial.json")["scores"]
    expected = read_json(format_1 / "rescored.json")
    for criterion in ("7", "15"):
        assert expected[criterion]["score"] is not None
        assert scores[criterion]["score"] == expected[criterion]["score"], scores[criterion]
        # The tolerance allows for metrics that are no longer scored.
        assert scores[criterion]["expected"] == pytest.approx(expected[criterion]["expected"], abs=0.1)


def test_pixel_training_resumes_from_its_checkpoint(format_1):
    output_directory = format_1 / "checkpoints/adapt"
    progress = run_command(*build_adapt_arguments(format_1, output_directory)).stderr
    assert "horizon 1, epoch 2" in progress
    assert "horizon 1, epoch 1" not in progress
    assert read_json(output_directory / "model/manifest.json")["setups"] == ["bench"]


def test_fine_tuning_resumes_from_its_checkpoint(format_1):
    output_directory = format_1 / "checkpoints/fine_tune"
    result = json.loads(run_command(*build_fine_tune_arguments(format_1, output_directory)).stdout)
    assert result.keys() >= {"names_checked", "reason", "model", "improved", "held_out", "before", "after"}
    # The checkpoint has 0.5 in this frozen tensor, and the model that the training started from has 0.
    assert set(load_file(output_directory / "weights.safetensors")["backbone.bn1.bias"]) == {0.5}
