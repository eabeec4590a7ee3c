import json
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest

from CataractAILib.errors import InputError
from CataractAILib.formats.video.reader import VideoReader
from CataractAILib.inference.models import find_model, open_model
from CataractAILib.records import FrameRecord
from CataractAITraining.datasets.collection import open_labels
from CataractAITraining.datasets.loading import read_labels
from CataractAITraining.detection.site.frame_selection import Candidate, select_candidates
from CataractAITraining.detection.video_digests import digest_video_names
from CataractAITraining.simulator.cohort import TrialPlan
from CataractAITraining.simulator.collection import write_collection
from CataractAITraining.simulator.trial import View


@pytest.fixture
def picked_directory(resumed_training, labeled_videos, run_detector_command, tmp_path):
    run_detector_command(
        "pick",
        labeled_videos / "v3.mp4",
        "--out",
        tmp_path / "picked",
        "--frames",
        16,
        "--models",
        resumed_training.directory,
    )
    return tmp_path / "picked"


def mark_frames_checked(directory, rename=None):
    labels = json.loads((directory / "labels.json").read_text())
    for frame in labels["frames"]:
        frame["checked"] = True
        for item in frame["objects"]:
            item["name"] = (rename or {}).get(item["name"], item["name"])
    (directory / "labels.json").write_text(json.dumps(labels))


def select_indices(videos, count):
    candidates = [
        [
            Candidate(FrameRecord(index, 0, 9, 9), np.array([descriptor]), priority)
            for index, (descriptor, priority) in enumerate(video)
        ]
        for video in videos
    ]
    return [sorted(item.record.index for item in video) for video in select_candidates(candidates, count)]


def test_high_priority_frames_are_selected_without_near_duplicates():
    assert select_indices([[(0.0, 1), (0.01, 2), (0.02, 1.9), (1.0, 1)]], 2) == [[1, 3]]


def test_selection_is_round_robin_until_a_video_is_exhausted():
    assert list(map(len, select_indices([[(n, 9) for n in range(9)], [(0, 1), (0, 1)]], 7))) == [5, 2]


@pytest.mark.slow
def test_prelabels_are_rejected_until_they_are_checked(picked_directory, labeled_videos):
    with pytest.raises(InputError, match="once they are checked"):
        read_labels(picked_directory)
    mark_frames_checked(picked_directory)
    video = [frame.rgb for frame in VideoReader(labeled_videos / "v3.mp4").read_frames()]
    frames = read_labels(picked_directory)
    assert len(frames) == 16
    for frame in frames:
        is_visible = frame.read_rgb().any(axis=2)
        assert is_visible.mean() > 0.3
        assert np.array_equal(frame.read_rgb()[is_visible], video[int(frame.image.stem[-6:])][is_visible])
        assert {item.name for item in frame.objects} == {"lens", "cystotome"}


@pytest.mark.slow
def test_cvat_and_panel_round_trips_give_equal_labels(picked_directory):
    exported = ElementTree.parse(picked_directory / "cvat-prelabels.xml")
    exported.find("meta").clear()
    exported.write(picked_directory / "annotations.xml")
    from_cvat = read_labels(picked_directory)
    (picked_directory / "annotations.xml").unlink()
    mark_frames_checked(picked_directory)
    assert from_cvat == read_labels(picked_directory)


@pytest.mark.slow
def test_picking_again_never_overwrites_corrections(
    picked_directory, resumed_training, labeled_videos, run_detector_command
):
    with pytest.raises(InputError, match="not empty"):
        run_detector_command(
            "pick", labeled_videos / "v0.mp4", "--out", picked_directory, "--models", resumed_training.directory
        )


@pytest.mark.slow
def test_videos_with_the_same_file_name_get_distinct_names(
    resumed_training, labeled_videos, run_detector_command, tmp_path
):
    other = shutil.copy(labeled_videos / "v1.mp4", tmp_path / "v0.mp4")
    run_detector_command(
        "pick", labeled_videos / "v0.mp4", other, "--out", tmp_path / "out", "--models", resumed_training.directory
    )
    mark_frames_checked(tmp_path / "out")
    frames = read_labels(tmp_path / "out")
    assert (len(frames), len({frame.video for frame in frames})) == (40, 2)


@pytest.mark.slow
def test_correct_names_give_a_copy_of_the_model_that_covers_the_setup(
    picked_directory, resumed_training, run_detector_command, tmp_path
):
    mark_frames_checked(picked_directory)
    result = run_detector_command(
        "confirm",
        picked_directory,
        "--setup",
        "Lab 2",
        "--out",
        tmp_path / "m",
        "--models",
        resumed_training.directory,
        "--json",
    )
    assert json.loads(result.stdout)["names_checked"]
    original = open_model(resumed_training.directory)
    copy = open_model(tmp_path / "m")
    assert (copy.id, copy.covers_setup("Lab 2"), original.covers_setup("Lab 2")) == (original.id, True, False)


@pytest.mark.slow
def test_wrong_names_give_the_reason_and_no_model(picked_directory, resumed_training, run_detector_command, tmp_path):
    mark_frames_checked(picked_directory, {"cystotome": "forceps"})
    result = run_detector_command(
        "confirm", picked_directory, "--setup", "Lab 2", "--out", tmp_path / "m", "--models", resumed_training.directory
    )
    assert "it names 0/16 (0%) of the tools rightly" in result.stdout
    assert not (tmp_path / "m").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("video", "setup", "cause"),
    [("v0", "Lab", "trained on v0"), ("v3", "Simulator", "reserved for the simulator"), ("v3", " ", "blank")],
)
def test_confirm_rejects_training_videos_and_invalid_setup_names(
    video, setup, cause, resumed_training, labeled_videos, run_detector_command, tmp_path
):
    with pytest.raises(InputError, match=cause):
        run_detector_command(
            "confirm",
            labeled_videos / f"{video}.json",
            "--setup",
            setup,
            "--out",
            tmp_path,
            "--models",
            resumed_training.directory,
        )


def test_check_lists_every_error(labeled_videos, run_detector_command, tmp_path):
    result = run_detector_command("check", shutil.copy(labeled_videos / "v0.json", tmp_path))
    assert (result.exit_code, result.stderr.count("is missing")) == (2, 20)
    assert "cystotome needle | cystotome" in result.stdout


@pytest.mark.slow
def test_simulated_trials_are_labeled_by_their_ground_truth(tmp_path):
    plan = TrialPlan(1, 0, trial_index=200, steps="capsulorhexis")
    write_collection([plan], View("clean", (96, 64), 1), tmp_path)
    with open_labels([tmp_path], images=None, classes=None, trials=None, interval_s=5) as labels:
        first, second, *_ = labels.require_frames()
        assert (first.video, first.participant, first.size) == (plan.name, plan.participant, (96, 64))
        assert second.tools[0].tip is not None
        fifth_second = next(VideoReader(tmp_path / plan.name / "video.mp4").read_frames(start=5))
        assert np.abs(second.read_rgb().astype(int) - fifth_second.rgb).mean() < 3


@pytest.mark.slow
def test_fine_tuned_model_is_evaluated_on_held_out_videos(labeled_videos, run_detector_command, tmp_path):
    result = run_detector_command(
        "fine-tune", labeled_videos, "--setup", "Lab 2", "--out", tmp_path, "--steps", 2, "--json"
    )
    summary = json.loads(result.stdout)
    model = open_model(tmp_path)
    assert len(summary["held_out"]) == 1
    assert model.manifest["results"]["held_out"] == digest_video_names(summary["held_out"])
    assert model.manifest["training_videos"] == digest_video_names({"v0", "v1", "v2", "v3"} - set(summary["held_out"]))
    assert not re.search(r'"v[0-3]"', json.dumps(model.manifest))
    assert summary["before"]["frames"] == summary["after"]["frames"] == 20
    assert model.id != find_model("perception").id
    assert model.manifest["setups"] == (["Lab 2"] if summary["names_checked"] else [])


@pytest.mark.slow
def test_curve_starts_with_the_untuned_model(labeled_videos, run_detector_command, tmp_path):
    result = run_detector_command(
        "curve", labeled_videos, "--out", tmp_path, "--count", 3, "--steps", 1, "--boxes-only"
    )
    points = json.loads((tmp_path / "curve.json").read_text())
    assert [(point["labelled"], point["frames"]) for point in points] == [(0, 20), (3, 20)]
    assert "3 labelled" in result.stdout
    assert {path.name for path in tmp_path.iterdir()} == {"curve.json", "run.json"}
