import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from CataractAILib.domain.poses import PoseTrack
from CataractAILib.metrics.bounding_box import VIDEO_METRICS
from CataractAILib.metrics.tracked import SIX_DOF_METRICS
from CataractAILib.metrics.trial import trial_metrics
from CataractAILib.records import FrameRecord, Region, ToolDetection

LENS = Region((0, 0, 100, 100), 0.9)


def make_record(time, *tools, lens=LENS, step=None):
    return FrameRecord(0, time, 160, 180, lens, tools, step=step)


def make_tool(x, confidence=0.9, name="cystotome", raw_name=None, width=10):
    return ToolDetection(name, (x, 0, x + width, 10), (x, 0), confidence, raw_name)


def test_table_1_has_17_video_and_13_six_dof_metrics():
    assert (len(VIDEO_METRICS), len(SIX_DOF_METRICS)) == (17, 13)


def test_path_length_sums_the_four_corners():
    records = [make_record(0, make_tool(0)), make_record(0.5, make_tool(3)), make_record(1, make_tool(3, width=15))]
    assert trial_metrics(records)["cystotome_path_length"] == 4 * 3 + 2 * 5


@pytest.mark.parametrize(("return_index", "expected_path"), [(4, 40), (5, 0)])
def test_motion_undetected_for_over_two_seconds_is_not_counted(return_index, expected_path):
    records = [
        make_record(index / 2, *{0: [make_tool(0)], return_index: [make_tool(10)]}.get(index, [])) for index in range(6)
    ]
    metrics = trial_metrics(records)
    assert (metrics["cystotome_path_length"], metrics["cystotome_usage_time"], metrics["total_time"]) == (
        expected_path,
        1,
        3,
    )


def test_only_the_best_box_over_the_threshold_counts():
    records = [
        make_record(0, make_tool(50, 0.5), make_tool(0, 0.8)),
        make_record(1, make_tool(1, 0.8), make_tool(90, 0.5)),
        make_record(2, make_tool(70, 0.2)),
    ]
    metrics = trial_metrics(records)
    assert (metrics["cystotome_path_length"], metrics["cystotome_usage_time"]) == (4, 2)


def test_raw_tool_names_are_used_and_not_the_smoothed_ones():
    metrics = trial_metrics([make_record(0, make_tool(0)), make_record(1, make_tool(0, raw_name="forceps"))])
    assert (metrics["cystotome_usage_time"], metrics["forceps_usage_time"], metrics["keratome_angled_usage_time"]) == (
        1,
        1,
        0,
    )


def test_usage_time_follows_the_timestamps_and_skips_a_break_in_the_stream():
    records = [make_record(time, make_tool(0)) for time in (0, 0.1, 0.2, 0.5, 0.6, 30, 30.1)]
    assert trial_metrics(records)["cystotome_usage_time"] == pytest.approx(0.9)


def test_lens_distance_is_from_the_center_of_the_image():
    metrics = trial_metrics([make_record(0), make_record(1, lens=Region((30, 40, 130, 140), 0.9))])
    assert (metrics["lens_mean_distance"], metrics["lens_max_distance"], metrics["lens_path_length"]) == (25, 50, 200)


def test_later_steps_and_other_instruments_count_towards_nothing():
    early = [make_record(time, make_tool(time), step="capsulorhexis") for time in range(3)]
    later = [make_record(time, make_tool(9 * time), make_tool(0, name="other"), step="later") for time in range(3, 9)]
    full = trial_metrics(early + later)
    truncated = trial_metrics(early)
    assert [full[name] for name in VIDEO_METRICS] == [truncated[name] for name in VIDEO_METRICS]


def test_no_eye_in_view_gives_no_metrics():
    assert trial_metrics([make_record(0, make_tool(0), lens=None)]) == trial_metrics([]) == {}


def make_track(positions, degrees, fps=30):
    matrices = np.tile(np.eye(4), (len(positions), 1, 1))
    matrices[:, :3, :3] = Rotation.from_euler("z", np.reshape(degrees, (-1, 1)), degrees=True).as_matrix()
    matrices[:, :3, 3] = positions
    return PoseTrack(np.arange(len(positions)) / fps, matrices, np.ones(len(positions), bool))


def test_a_tracked_tool_gives_its_path_time_and_rotation_despite_marker_flips():
    times = np.arange(601) / 30
    degrees = 5 * times + 40 * ((times > 8) & (times < 8.1))
    metrics = trial_metrics([make_record(0)], {"cystotome": make_track(np.outer(times, [6, 0, 0]), degrees)})
    assert metrics["tracked_total_time"] == metrics["tracked_cystotome_usage_time"] == pytest.approx(20)
    assert metrics["tracked_cystotome_path_length"] == pytest.approx(120)
    assert metrics["tracked_cystotome_rotation_deg"] == pytest.approx(100, rel=0.05)
    assert metrics["tracked_cystotome_rotation_rate_deg_s"] == pytest.approx(5, rel=0.05)
    assert metrics["tracked_forceps_path_length"] is None


def test_jitter_puts_a_resting_tool_in_use_for_the_paper_but_not_for_scores():
    rng = np.random.default_rng(0)
    metrics = trial_metrics(
        [make_record(0)], {"forceps": make_track(rng.normal(50, 0.1, (600, 3)), rng.normal(0, 0.3, 600))}
    )
    assert metrics["tracked_forceps_usage_time"] > 17
    assert metrics["tracked_forceps_moving_time_s"] < 1
    assert metrics["tracked_forceps_rotation_deg"] < 1
