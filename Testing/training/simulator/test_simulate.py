import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from CataractAILib.core.resources import get_resource_path
from CataractAILib.errors import InputError
from CataractAILib.formats.error_labels import read_errors
from CataractAILib.formats.trials_table import read_trials
from CataractAILib.formats.video.reader import VideoReader
from CataractAILib.records import read_records
from CataractAILib.tracking.tips import load_tips
from CataractAITraining.cli.commands.simulate import app
from CataractAITraining.simulator.collection import write_collection
from CataractAITraining.simulator.sample import SAMPLE
from CataractAITraining.simulator.trial import SimulatedTrial, View

VIEW = View("clean", (160, 96), 4)


@pytest.fixture(scope="module")
def trial_directory(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("simulated")
    write_collection([SAMPLE.plan], VIEW, output_directory)
    return output_directory / SAMPLE.plan.name


@pytest.mark.slow
def test_the_video_has_a_frame_for_each_line_of_truth_and_names_its_setup(trial_directory):
    (row,) = read_trials(trial_directory.parent / "trials.csv")
    video = VideoReader(row.video)
    assert (video.setup, video.size, row.participant) == ("simulator", VIEW.size, SAMPLE.plan.participant)
    assert [frame.time for frame in video.read_frames()] == pytest.approx(
        [record.time for record in read_records(trial_directory / "truth.jsonl")]
    )


@pytest.mark.slow
def test_the_files_agree_with_the_operation(trial_directory):
    operation = SAMPLE.operation
    assert read_errors(trial_directory / "errors.csv") == operation.errors != []
    angles = pd.read_csv(trial_directory / "angles.csv")
    tilts = [abs(operation.get_state_at(time).tilt_deg) for time in angles.time]
    assert np.hypot(angles.theta_x, angles.theta_y).tolist() == pytest.approx(tilts, abs=0.01)
    lines = map(json.loads, (trial_directory / "truth.jsonl").read_text().splitlines())
    path = [complex(*point) for line in lines for point in line["truth"]["new_tear_points_mm"]]
    assert path == pytest.approx(operation.tear_path.tolist(), abs=0.001)
    assert pd.read_csv(trial_directory.parent / "scores.csv").rater.tolist() == ["A", "B"]


@pytest.mark.slow
def test_calibrated_markers_follow_the_true_tip_with_jitter_and_gaps(trial_directory):
    tips = load_tips(trial_directory / "poses.igs.mha")
    track = tips["capsulorhexis_forceps"].select_valid()
    scenes = [SAMPLE.operation.compute_scene_at(time) for time in track.times]
    is_held_mask = [any(tool.name == "capsulorhexis_forceps" for tool in scene.tools) for scene in scenes]
    expected_tips = np.array(
        [scene.tools[0].tip_mm for scene, is_held in zip(scenes, is_held_mask, strict=True) if is_held]
    )
    offsets = track.positions[is_held_mask] - expected_tips
    assert 0.1 < np.median(np.linalg.norm(offsets - np.median(offsets, axis=0), axis=1)) < 1.0
    assert not all(tool_track.valid.all() for tool_track in tips.values())


def test_view_changes_the_images_but_not_the_operation():
    trial = SimulatedTrial(SAMPLE.plan, VIEW)
    other_trial = SimulatedTrial(SAMPLE.plan, View("wet_lab", VIEW.size, 7))
    assert trial.operation.errors == other_trial.operation.errors
    assert np.array_equal(next(trial.frames())[1], next(SimulatedTrial(SAMPLE.plan, VIEW).frames())[1])
    assert not np.array_equal(next(trial.frames())[1], next(other_trial.frames())[1])


def test_bundled_sample_matches_its_definition():
    video = VideoReader(get_resource_path("Sample", "video.mp4"))
    assert (video.setup, video.size) == ("simulator", SAMPLE.view.size)
    assert video.duration == pytest.approx(SAMPLE.operation.duration_s, abs=0.1)


@pytest.mark.slow
def test_without_rendering_everything_but_the_video_is_written(tmp_path):
    options = ["--trials", "1", "--steps", "capsulorhexis", "--fps", "1", "--no-render", "--out", str(tmp_path)]
    assert CliRunner().invoke(app, options).exit_code == 0
    written = {path.name for path in tmp_path.glob("*/*")}
    assert written == {"angles.csv", "calibrations.json", "errors.csv", "poses.igs.mha", "truth.jsonl"}


@pytest.mark.slow
def test_existing_trials_are_never_overwritten(trial_directory):
    with pytest.raises(InputError, match="already exists"):
        write_collection([SAMPLE.plan], VIEW, trial_directory.parent)


@pytest.mark.parametrize("option", [("--size", "960"), ("--size", "9000x9000"), ("--fps", "0"), ("--fps", "nan")])
def test_invalid_view_option_is_named_in_the_error(option, tmp_path):
    error = CliRunner().invoke(app, [*option, "--out", str(tmp_path)]).exception
    assert isinstance(error, InputError)
    assert option[0] in str(error)
