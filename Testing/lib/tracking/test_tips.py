import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from CataractAILib.core.constants import SIX_TOOLS
from CataractAILib.domain.poses import PoseTrack
from CataractAILib.domain.transform_names import (
    REFERENCE,
    TRACKER,
    build_transform_name,
    find_tool_for_frame,
    split_transform_name,
)
from CataractAILib.formats.sequence.sequence_file import write_poses
from CataractAILib.tracking.calibration_store import CalibrationStore
from CataractAILib.tracking.calibrations import TipCalibration, write_calibrations
from CataractAILib.tracking.pivot import build_tip_to_tool
from CataractAILib.tracking.tips import compute_tip_tracks, load_tips

TIP_TO_TOOL = build_tip_to_tool((0, 0, 100))
CALIBRATED = {"cystotome": TipCalibration("cystotome", TIP_TO_TOOL)}
SLIDE = np.outer(np.arange(5, 35), (1, 0, 0))
TIP_SLIDE = SLIDE + TIP_TO_TOOL[:3, 3]


def invert_track(track):
    return PoseTrack(track.times, np.linalg.inv(track.matrices), track.valid)


@pytest.mark.parametrize("tool", SIX_TOOLS)
@pytest.mark.parametrize("parent", [TRACKER, REFERENCE])
def test_transform_names_fit_the_header_and_identify_the_tool(tool, parent):
    name = build_transform_name(tool, parent)
    assert len(name.encode()) <= 20
    assert (find_tool_for_frame(split_transform_name(name)[0]), split_transform_name(name)[1]) == (tool, parent)


@pytest.mark.parametrize("is_reversed", [False, True])
def test_camera_motion_cancels_despite_different_timestamps(make_track, is_reversed):
    def make_camera_track(start):
        times = start + np.arange(30) / 30
        return make_track(
            np.outer(times, (60, 0, 0)) + 300, Rotation.from_rotvec(np.outer(times, (0, 0.5, 0))), start=start
        )

    reference = make_camera_track(0)
    moved = make_camera_track(0.01)
    tool = PoseTrack(moved.times, moved.matrices @ make_track(SLIDE).matrices, moved.valid)
    link = {"TrackerToReference": invert_track(reference)} if is_reversed else {"ReferenceToTracker": reference}
    tip = compute_tip_tracks({"CystotomeToTracker": tool} | link, CALIBRATED)["cystotome"]
    assert tip.positions[:-1] == pytest.approx(TIP_SLIDE[:-1], abs=0.01)


def test_a_tool_has_no_position_while_the_reference_is_hidden_or_silent(make_track):
    reference = make_track(np.random.default_rng(0).normal(300, 0.1, (30, 3)), hz=10)
    reference.valid[5:8] = False
    reference = reference.select(np.r_[:15, 25:30])
    tip = compute_tip_tracks(
        {"CystotomeToTracker": make_track(SLIDE, hz=10), "ReferenceToTracker": reference}, CALIBRATED
    )
    assert np.flatnonzero(~tip["cystotome"].valid).tolist() == [5, 6, 7, *range(15, 25)]


def test_a_marker_without_a_calibration_is_not_a_tip(make_track):
    assert list(
        compute_tip_tracks({"CystotomeToTracker": make_track(SLIDE), "ForcepsToTracker": make_track(SLIDE)}, CALIBRATED)
    ) == ["cystotome"]


def test_a_calibration_may_name_a_labs_own_marker(make_track):
    calibrations = {"forceps": TipCalibration("forceps", TIP_TO_TOOL, marker="Marker3")}
    poses = {"Marker3ToCamera": make_track(SLIDE), "ForcepsToCamera": make_track(2 * SLIDE)}
    assert compute_tip_tracks(poses, calibrations)["forceps"].positions == pytest.approx(TIP_SLIDE)


def test_tips_that_plus_calibrated_are_used(make_track):
    poses = {
        "CystotomeToReference": make_track(SLIDE),
        "CystotomeTipToCystotome": make_track([(0, 0, 100)] * 30),
        "ForcepsTipToReference": make_track(SLIDE),
    }
    tips = compute_tip_tracks(poses, {})
    assert tips["cystotome"].positions == pytest.approx(TIP_SLIDE)
    assert tips["forceps"].positions == pytest.approx(SLIDE)


def test_a_frozen_pose_is_a_gap_even_beside_a_live_reference(make_track):
    reference = make_track(np.random.default_rng(0).normal(300, 0.1, (30, 3)))
    poses = {"CystotomeToTracker": make_track(SLIDE.clip(max=14)), "ReferenceToTracker": reference}
    assert len(compute_tip_tracks(poses, CALIBRATED)["cystotome"].select_valid()) == 10
    assert compute_tip_tracks(poses | {"CystotomeToTracker": make_track(SLIDE.clip(max=1))}, CALIBRATED) == {}


def test_a_recordings_calibration_takes_precedence_over_the_store(make_track, tmp_path):
    path = tmp_path / "poses.igs.mha"
    write_poses(path, {"CystotomeToTracker": make_track(SLIDE, start=1000)}, video_start=999)
    CalibrationStore().save("lab", TipCalibration("cystotome", build_tip_to_tool((0, 0, 80))))
    assert load_tips(path, "other") == {}
    assert load_tips(path, "lab")["cystotome"].positions[0, 2] == 80
    write_calibrations(tmp_path / "calibrations.json", CALIBRATED)
    tip = load_tips(path, "lab")["cystotome"]
    assert (tip.times[0], tip.positions[0, 2]) == (1, 100)
