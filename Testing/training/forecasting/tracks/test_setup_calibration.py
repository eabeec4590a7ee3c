import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from CataractAILib.domain.trial_directory import TrialDirectory
from CataractAILib.errors import InputError
from CataractAILib.forecasting.calibration import ForecastCalibration
from CataractAILib.forecasting.monitor import RiskMonitor
from CataractAILib.formats.trials_table import TrialRow
from CataractAILib.formats.video.writer import VideoWriter
from CataractAILib.inference.models import find_model
from CataractAILib.records import FrameRecord
from CataractAITraining.forecasting.tracks.detected_tracks import load_video_track
from CataractAITraining.forecasting.tracks.forecasts import forecast_track
from CataractAITraining.forecasting.tracks.setup_calibration import RESULTS_FILE, calibrate_forecasts, calibrate_setup
from CataractAITraining.forecasting.tracks.synthetic_tracks import generate_synthetic_track
from CataractAITraining.simulator.cohort import plan_cohort
from CataractAITraining.simulator.sample import SAMPLE

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def pretrained_model():
    return find_model("forecaster")


@pytest.fixture(scope="module")
def forecasts(pretrained_model):
    return [
        forecast_track(pretrained_model, generate_synthetic_track(plan))
        for plan in plan_cohort(12, 6, 6, "capsulorhexis")
    ]


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    path = tmp_path_factory.mktemp("site") / "case 1.mp4"
    renderer = SAMPLE.create_renderer()
    with VideoWriter(path, (480, 270), fps=5) as writer:
        for time in np.arange(0, 6, 0.2):
            writer.write(renderer.render(SAMPLE.operation.compute_scene_at(30 + time)), time)
    return path


def write_trials_table(directory, video, participant="Ana", errors="smoothness,4,4"):
    (directory / "case 1.mp4").write_bytes(video.read_bytes())
    (directory / "case 1.errors.csv").write_text(f"error,start,end\n{errors}\n")
    (directory / "trials.csv").write_text(f"trial,participant,video\none,{participant},case 1.mp4\n")
    return directory / "trials.csv"


def test_calibrating_adds_the_setup_and_keeps_the_simulators(pretrained_model, forecasts, tmp_path):
    results = calibrate_forecasts(forecasts, pretrained_model, "wet lab", tmp_path)
    model = find_model("forecaster", tmp_path)
    assert results["after"]["calibration_error"] < 0.05
    assert RiskMonitor(model, "wet lab").is_calibrated
    assert (
        ForecastCalibration.from_model(model, "wet lab")
        != ForecastCalibration.from_model(model, "simulator")
        == ForecastCalibration.from_model(pretrained_model, None)
    )


def test_forecasts_no_better_than_chance_give_no_model(pretrained_model, forecasts, tmp_path):
    rng = np.random.default_rng(0)
    shuffled = [replace(trial, logits=rng.normal(-3, 1, trial.logits.shape)) for trial in forecasts]
    assert "chance" in calibrate_forecasts(shuffled, pretrained_model, "wet lab", tmp_path)["not_calibrated"]
    assert not any(tmp_path.iterdir())


def test_one_short_video_is_measured_but_gives_no_model(video, tmp_path):
    calibrate_setup(write_trials_table(tmp_path, video), "wet lab", tmp_path / "out")
    results = json.loads((tmp_path / "out" / RESULTS_FILE).read_text())
    assert results["before"]["minutes_forecast"] > 0.05
    assert "2 people" in results["not_calibrated"]
    assert [path.name for path in (tmp_path / "out").iterdir()] == [RESULTS_FILE]
    with pytest.raises(InputError, match="already exists"):
        calibrate_setup(tmp_path / "trials.csv", "wet lab", tmp_path / "out")


def test_stored_records_are_reused_only_for_the_same_detector(video, tmp_path):
    perception = find_model("perception")
    directory = TrialDirectory(tmp_path)
    row = TrialRow("one", "Ana", video=shutil.copy(video, tmp_path / "video.mp4"))
    (tmp_path / "errors.csv").write_text("error,start,end\n")
    directory.records_path.write_text(FrameRecord(0, 0.0, 480, 270).to_json())
    for model_id, frame_count in ((perception.id, 1), ("another", 30)):
        directory.write_summary({"models": {"perception": model_id}})
        assert len(load_video_track(row, perception).frames) == frame_count


@pytest.mark.parametrize(
    ("overrides", "setup", "message"),
    [
        ({"participant": ""}, "wet lab", "no participant"),
        ({"errors": "red_reflex,3,2"}, "wet lab", r"errors\.csv, row 2"),
        ({}, "simulator", "reserved for the simulator"),
        ({}, " ", "needs a name"),
    ],
)
def test_invalid_input_is_rejected_with_its_cause(video, tmp_path, overrides, setup, message):
    with pytest.raises(InputError, match=message):
        calibrate_setup(write_trials_table(tmp_path, video, **overrides), setup, tmp_path / "out")
