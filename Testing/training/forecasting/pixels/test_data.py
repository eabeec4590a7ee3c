from dataclasses import replace

import numpy as np
import pytest
import torch

from CataractAILib.errors import InputError
from CataractAILib.forecasting.pixel_view import View
from CataractAILib.formats.trials_table import TrialRow
from CataractAILib.records import Interval
from CataractAITraining.forecasting.pixels.data import frames
from CataractAITraining.forecasting.pixels.data.collection import read_collection, select_labeled_trials
from CataractAITraining.forecasting.pixels.data.counts import compute_co_occurrence, count_errors
from CataractAITraining.forecasting.pixels.data.reflex import read_reflex_intervals
from CataractAITraining.forecasting.pixels.data.snippets import (
    compute_snippet_labels,
    cut_snippets,
    label_samples,
    thin_snippets,
)
from CataractAITraining.forecasting.pixels.data.splits import PAPER_TARGET_FRACTIONS, split_by_video

pytestmark = pytest.mark.slow


def test_clip_covers_the_explicit_or_detected_capsulorhexis(write_trial, workspace, tmp_path):
    trial = write_trial(tmp_path / "whole", 6, capsulorhexis=(3, 8))
    detected, explicit = workspace.load_clips(
        [trial, replace(trial, start=1, end=4)], workspace.create_sampling("eye", 24, 3)
    )
    assert (detected.times[0], detected.times[-1]) == (3.0, 7.9)
    assert (explicit.times[0], explicit.times[-1]) == (1.0, 3.9)


def test_video_without_capsulorhexis_is_rejected(write_trial, workspace, tmp_path):
    with pytest.raises(InputError, match=r"video\.mp4: no capsulorhexis"):
        workspace.load_clips(
            [write_trial(tmp_path / "none", 6, capsulorhexis=(0, 0))], workspace.create_sampling("eye", 24, 3)
        )


def test_real_video_is_cropped_around_the_detected_eye(real_data, workspace):
    trials = read_collection(real_data / "cataract1k" / "clips" / "capsulorhexis.mp4")
    workspace = replace(workspace, already_cut=True)
    eye, central = (
        workspace.load_clips(trials, workspace.create_sampling(crop, 48, 6))[0] for crop in ("eye", "central")
    )
    assert np.diff(eye.times) == pytest.approx(0.2, abs=0.02)
    assert (central.read_image(10).max(axis=2) < 10).mean() > (
        eye.read_image(10).max(axis=2) < 10
    ).mean()  # less letterbox


def test_low_frame_rate_is_sampled_by_time_without_storing_duplicates(write_trial, workspace, tmp_path):
    (clip,) = workspace.load_clips([write_trial(tmp_path / "slow", 6, fps=4)], workspace.create_sampling("eye", 24, 3))
    assert clip.times[:6].tolist() == [0, 0.25, 0.25, 0.5, 0.5, 0.5]
    assert len(np.unique(clip.byte_ranges, axis=0)) == 48


def test_the_cache_is_reused_until_the_video_changes(write_trial, workspace, tmp_path):
    trial = write_trial(tmp_path / "first", 5.5)
    sampling = workspace.create_sampling("eye", 24, 3)
    images_path = workspace.load_clips([trial], sampling)[0].images_path
    modified_ns = images_path.stat().st_mtime_ns
    assert workspace.load_clips([trial], sampling)[0].images_path.stat().st_mtime_ns == modified_ns
    write_trial(tmp_path / "second", 4).video.replace(trial.video)
    assert workspace.load_clips([trial], sampling)[0].images_path != images_path


def test_set_above_the_memory_limit_is_streamed_with_equal_images(training_data, monkeypatch):
    samples = np.array([[0, 119, 120], [300, 7, 479]])
    cpu = torch.device("cpu")
    resident_images = frames.FrameLoader(training_data.train.clips, View(), 24, cpu).load_images(samples)
    streamed = frames.FrameLoader(training_data.train.clips, View(), 24, cpu)
    streamed.max_resident_bytes = 1000
    monkeypatch.setattr(frames.FrameLoader, "_resident", {})
    assert torch.equal(streamed.load_images(samples), resident_images)
    assert not frames.FrameLoader._resident


@pytest.mark.parametrize(("length", "stride", "shift", "horizon"), [(1, 3, 3, 1), (10, 3, 6, 2), (5, 12, 3, 5)])
def test_snippets_and_their_windows_stay_within_one_video(training_data, tiny_settings, length, stride, shift, horizon):
    clips = training_data.train.clips
    snippets = cut_snippets(clips, replace(tiny_settings, length=length, stride=stride, horizons=(horizon,)), shift)
    samples = snippets.get_sample_indices(np.arange(len(snippets)))
    times = np.concatenate([clip.times for clip in clips])[samples]
    assert (samples // 120 == snippets.clip[:, None]).all()
    assert np.allclose(np.diff(times), stride / 30)
    assert np.allclose(np.diff(snippets.times[snippets.clip == 0]), shift / 30)
    assert 11.9 - shift / 30 < snippets.times.max() + horizon + 1 <= 11.9 + 1e-9


def test_point_event_between_frames_counts_as_a_current_error(training_data, tiny_settings):
    clips = training_data.train.clips[:1]
    snippets = cut_snippets(clips, tiny_settings, 3)
    labels = label_samples(clips, [[Interval("tear", 5.05, 5.05)]])
    has_tear = compute_snippet_labels(snippets, labels, np.arange(len(snippets)))[:, :, 0].any(axis=1)
    assert snippets.times[has_tear].tolist() == [5.1, 5.2, 5.3, 5.4, 5.5]


def test_thinning_keeps_every_error_and_a_third_of_the_rest(training_data, tiny_settings):
    snippets = cut_snippets(training_data.train.clips, tiny_settings, 3)
    labels = label_samples(training_data.train.clips, training_data.train.errors)
    before, after = (
        labels.future[selection.ends, 0, 0] for selection in (snippets, thin_snippets(snippets, labels, [1]))
    )
    assert after.sum() == before.sum() == 40
    assert (~after).sum() == -(-(~before).sum() // 3)


def test_thinning_does_not_oversample_error_free_windows_near_an_error(training_data, tiny_settings):
    snippets = cut_snippets(training_data.train.clips, tiny_settings, 3)
    labels = label_samples(training_data.train.clips, training_data.train.errors)

    def count_error_free_windows_before_error(selection):
        has_error_at_1_s, has_error_at_2_s = labels.future[selection.ends, :2, 0].T
        return (selection.observed[:, 0] & ~has_error_at_1_s & has_error_at_2_s).sum()

    thinned = thin_snippets(snippets, labels, [1, 2])
    assert count_error_free_windows_before_error(thinned) == pytest.approx(
        count_error_free_windows_before_error(snippets) / 3, abs=3
    )
    assert (thinned.observed[:, 0] & labels.future[thinned.ends, 0, 0]).sum() == 40


def test_counts_and_co_occurrence_follow_equation_1(training_data):
    clips = training_data.train.clips[:1]
    errors = [[Interval("radial_extension", 2.5, 5.5), Interval("tear", 5.2, 5.2)]]
    matrix = compute_co_occurrence(clips, errors)
    assert (matrix[3, 2], matrix[2, 3]) == (100, 25)
    assert count_errors(clips, errors)[2] == {"error": "radial_extension", "count": 1, "total_s": 3, "median_s": 3}


def test_saved_split_has_disjoint_participants(source_directory, workspace):
    trials = read_collection(source_directory)
    split = workspace.split_source(trials, "sound")
    assert [len({trial.participant for trial in split_trials}) for split_trials in split.values()] == [2, 1, 1]
    assert sum(map(len, split.values())) == 8
    split_path = workspace.output_directory / "split.csv"
    split_path.write_text(
        split_path.read_text().replace(f"{split['train'][0].trial},train", f"{split['train'][0].trial},test")
    )
    with pytest.raises(InputError, match=r"split\.csv: participant p\d is in more than one part"):
        workspace.split_source(trials, "sound")


def test_trial_without_participant_is_rejected(source_directory, workspace):
    first, *others = read_collection(source_directory)
    with pytest.raises(InputError, match="participant is unknown"):
        workspace.split_source([replace(first, participant=None), *others], "sound")


def test_paper_split_is_stratified():
    trials = [TrialRow(str(index), date=f"2026-01-0{index % 4 + 1}") for index in range(100)]
    for split_trials, expected_count in zip(
        split_by_video(trials, lambda trial: trial.date, PAPER_TARGET_FRACTIONS).values(), (15, 7, 3), strict=True
    ):
        assert np.unique([trial.date for trial in split_trials], return_counts=True)[1].tolist() == [expected_count] * 4


def test_plain_errors_file_does_not_label_a_named_video(write_trial, tmp_path):
    write_trial(tmp_path / "videos", 6).video.rename(tmp_path / "videos" / "case 1.mp4")
    with pytest.raises(InputError, match=r"put them in case 1\.errors\.csv"):
        select_labeled_trials(read_collection(tmp_path / "videos"))


@pytest.mark.parametrize(("unit", "scale"), [(None, 1), ("radians", np.pi / 180)])
def test_red_reflex_is_lost_where_the_tilt_passes_15_degrees(tmp_path, unit, scale):
    angles = [(0, 0), (11, 11), (0, -16), (10, 10), (14.9, 0), (-20, 0)]
    rows = [f"{index / 10},{x * scale},{y * scale},{90 * scale}" for index, (x, y) in enumerate(angles)]
    (tmp_path / "angles.csv").write_text("\n".join(["time,theta_x,theta_y,theta_z", *rows]))
    expected = [Interval("red_reflex", 0.1, 0.2), Interval("red_reflex", 0.5, 0.5)]
    assert read_reflex_intervals(tmp_path / "angles.csv", unit) == expected


def test_angles_of_ambiguous_unit_are_rejected(tmp_path):
    (tmp_path / "angles.csv").write_text("time,theta_x,theta_y\n0,0.1,0.3\n")
    with pytest.raises(InputError, match="degrees or radians"):
        read_reflex_intervals(tmp_path / "angles.csv")
