import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from CataractAILib.errors import InputError
from CataractAILib.tracking.calibrations import TipCalibration, write_calibrations
from CataractAILib.tracking.motion import measure_motion
from CataractAILib.tracking.pivot import build_tip_to_tool
from CataractAILib.tracking.tips import transform_to_tip

SECONDS = 30
TIP = np.array([0, 0, 100.0])


@pytest.fixture
def make_circular_track(make_track):
    """Build the track of a tip on a 6 mm circle, measured through a marker 100 mm away that jitters and flips."""

    def make(mm_per_s, hz, flip_interval_s=None, flip_s=0.0):
        rng = np.random.default_rng(0)
        times = np.arange(0, SECONDS, 1 / hz)
        angle = mm_per_s / 3 * times
        tips = 3 * np.column_stack([np.cos(angle), np.sin(angle), 0 * angle])
        errors_deg = rng.normal(0, 0.15, tips.shape)
        if flip_interval_s:
            errors_deg[(times + 1) % flip_interval_s <= flip_s + 1e-9, 0] += 35
        marker = make_track(tips - TIP + rng.normal(0, 0.1, tips.shape), Rotation.from_rotvec(errors_deg, True), hz)
        return transform_to_tip(marker, build_tip_to_tool(TIP))

    return make


@pytest.mark.parametrize("hz", [6, 15, 60])
@pytest.mark.parametrize("flips", [(None, 0), (2, 0), (5, 0.2), (10, 2)], ids=["none", "single", "brief", "long"])
def test_flips_and_jitter_do_not_inflate_the_filtered_path(make_circular_track, hz, flips):
    motion = measure_motion(make_circular_track(4, hz, *flips))
    assert motion.filtered_path_length == pytest.approx(4 * SECONDS, rel=0.08)
    assert motion.path_length > 1.15 * 4 * SECONDS
    assert motion.moving_time == pytest.approx(SECONDS, rel=0.1)
    assert (motion.flips > 0) == (flips[0] is not None)


@pytest.mark.parametrize("hz", [6, 60])
def test_a_resting_tool_has_usage_time_but_no_moving_time(make_circular_track, hz):
    motion = measure_motion(make_circular_track(0, hz))
    assert motion.usage_time > 0.9 * SECONDS
    assert (motion.filtered_path_length, motion.moving_time) == pytest.approx((0, 0), abs=2)
    assert motion.jitter_mm == pytest.approx(0.41, rel=0.15)


def test_fast_real_motion_is_not_filtered_out(real_data, command_json):
    path = real_data / "tracking/plus/WaterTankBottomTranslationTrackerBuffer-trimmed.igs.mha"
    motion = command_json("motion", path, "--transform", "ProbeToReference")
    assert motion["filtered_path_length"] == pytest.approx(motion["path_length"], rel=0.02)
    assert motion["flips"] == 0


def test_the_raw_path_is_the_sum_of_steps(real_data, command_json):
    path = real_data / "tracking/plus/SyntheticTrackerBuffer20.igs.mha"
    motion = command_json("motion", path, "--transform", "ToolToTrackerTransform")
    assert (motion["path_length"], motion["elapsed_time"], motion["point"]) == (17, 9.5, "marker")


def test_only_the_raw_path_crosses_a_gap_and_neither_visits_the_origin(make_track):
    track = make_track(np.outer(np.arange(90), (1, 0, 0)) + 200)
    track.matrices[30:60] = np.eye(4)
    track.valid[30:60] = False
    motion = measure_motion(track)
    assert (motion.path_length, motion.filtered_path_length) == pytest.approx((89, 58))
    assert motion.tracked_time == pytest.approx(58 / 30)


def test_a_frozen_pose_is_not_tracked_time(make_track):
    motion = measure_motion(make_track(np.outer(np.arange(90).clip(max=29), (1, 0, 0)) + 200))
    assert motion.tracked_time == pytest.approx(29 / 30)
    assert motion.frozen_time == pytest.approx(2, abs=0.26)


def test_marker_and_tip_motion_are_reported_separately(make_track, save_poses, command_json):
    rotations = Rotation.from_rotvec(np.outer(np.linspace(0.1, 0.6, 60), (1, 0, 0)))
    path = save_poses(RhexisToTracker=make_track(300 - rotations.apply(TIP), rotations))
    with pytest.raises(InputError, match="no tip calibration"):
        command_json("motion", path, "--transform", "RhexisTipToTracker")
    tool = "capsulorhexis_forceps"
    write_calibrations(path.with_name("calibrations.json"), {tool: TipCalibration(tool, build_tip_to_tool(TIP))})
    marker, tip = (command_json("motion", path.parent, "--transform", f"Rhexis{end}ToTracker") for end in ("", "Tip"))
    assert (marker["point"], tip["point"]) == ("marker", "tip")
    lengths = marker["path_length"], marker["calibrated_tip"]["path_length"], tip["path_length"]
    assert lengths == pytest.approx((50, 0, 0), abs=0.02)


def test_an_unknown_transform_is_rejected_with_the_available_names(real_data, command_json):
    with pytest.raises(InputError, match="no transform NeedleToTracker; it has StylusToTracker"):
        command_json("motion", real_data / "tracking/pivot.igs.mha", "--transform", "NeedleToTracker")
