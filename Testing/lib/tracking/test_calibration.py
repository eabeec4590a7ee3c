import subprocess
import sys

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from CataractAILib.errors import InputError
from CataractAILib.tracking.calibration_store import CalibrationStore
from CataractAILib.tracking.calibrations import TipCalibration
from CataractAILib.tracking.pivot import build_tip_to_tool, solve_pivot
from CataractAILib.tracking.spin import solve_spin
from CataractAILib.tracking.validation import validate_pivot_calibration, validate_spin_calibration

TIP = np.array([12.0, -5.0, 95.0])
SHAFT = np.array([0.0, 0.6, -0.8])  # from the tip towards the handle; it does not run through the marker
PHASE = np.linspace(0, 4 * np.pi, 300)


def make_rotations(x_deg, y_deg):
    return Rotation.from_rotvec(np.column_stack([x_deg, y_deg, 0 * PHASE]), degrees=True)


CONE = make_rotations(25 * np.cos(PHASE), 25 * np.sin(PHASE))
ROLL = Rotation.from_rotvec(np.outer(60 * np.sin(PHASE), SHAFT), degrees=True)


@pytest.fixture
def make_pivot_track(make_track):
    """Build the marker's track while the tool rotates about its tip."""

    def make(rotations, noise_mm=0.1, noise_deg=0.1, tip=TIP):
        rng = np.random.default_rng(0)
        shape = (len(rotations), 3)
        positions = (10, 20, 300) - rotations.apply(tip) + rng.normal(0, noise_mm, shape)
        return make_track(positions, rotations * Rotation.from_rotvec(rng.normal(0, noise_deg, shape), degrees=True))

    return make


def test_the_published_tip_is_reproduced_and_rejected_for_its_rmse(real_data, command_json):
    result = command_json("calibrate", "pivot", real_data / "tracking/pivot.igs.mha", "--transform", "StylusToTracker")
    assert result["tip"] == pytest.approx([-14.476, 395.143, -7.558], abs=0.001)
    assert result["rmse"] == pytest.approx(3.184, abs=0.001)
    assert result["accepted"] is False
    assert "limit is 1 mm" in result["reason"]


@pytest.mark.parametrize(
    "rotations",
    [
        CONE,
        make_rotations(25 * np.cos(PHASE / 2), 25 * np.sin(PHASE / 2)),
        make_rotations(30 * np.sin(PHASE) * (2 * np.pi > PHASE), 30 * np.sin(PHASE) * (2 * np.pi <= PHASE)),
        Rotation.concatenate([CONE[[0] * 400], CONE]),
    ],
    ids=["cone", "once round", "cross", "after a pause"],
)
def test_a_good_pivot_is_accepted_with_the_shaft_along_minus_z(make_pivot_track, rotations):
    poses = make_pivot_track(rotations).matrices
    tip_to_tool = solve_pivot(poses)
    assert tip_to_tool[:3, 3] == pytest.approx(TIP, abs=0.2)
    assert tip_to_tool[:3, :3] @ (0, 0, -1) == pytest.approx(-TIP / np.linalg.norm(TIP), abs=0.01)
    assert np.linalg.det(tip_to_tool) == pytest.approx(1)
    assert validate_pivot_calibration(poses, tip_to_tool).accepted


@pytest.mark.parametrize(
    ("rotations", "expected_reason"),
    [
        (make_rotations(2 * np.cos(PHASE), 2 * np.sin(PHASE)), "Too little spread"),
        (make_rotations(40 * np.sin(PHASE), 0 * PHASE), "one plane"),
        (ROLL, "one plane"),
        (CONE[::60], "Only 5 poses"),
    ],
)
def test_motion_that_cannot_determine_the_tip_is_rejected_however_small_the_residual(
    make_pivot_track, rotations, expected_reason
):
    poses = make_pivot_track(rotations, noise_mm=0, noise_deg=0).matrices
    validation = validate_pivot_calibration(poses, solve_pivot(poses))
    assert (validation.accepted, validation.rmse < 1e-6) == (False, True)
    assert expected_reason in validation.reason


def test_a_tip_that_slipped_fails_the_split_half_check(make_pivot_track):
    slipped_track = make_pivot_track(CONE, tip=TIP + np.outer(2 * np.pi < PHASE, [0, 0, 3]))
    slipped_track.matrices[2 * np.pi < PHASE, 2, 3] += 2.7  # which hides most of it from the residual
    validation = validate_pivot_calibration(slipped_track.matrices, solve_pivot(slipped_track.matrices))
    assert (validation.accepted, validation.rmse < 1) == (False, True)
    assert "halves" in validation.reason


@pytest.mark.parametrize(("stride", "accepted"), [(50, True), (5, False)])
def test_a_few_flips_are_removed_but_many_are_a_bad_recording(make_pivot_track, stride, accepted):
    poses = make_pivot_track(CONE).matrices
    poses[::stride, :3, :3] @= Rotation.from_euler("x", 40, degrees=True).as_matrix()
    tip_to_tool = solve_pivot(poses)
    assert validate_pivot_calibration(poses, tip_to_tool).accepted is accepted
    assert (tip_to_tool[:3, 3] == pytest.approx(TIP, abs=0.2)) is accepted


def test_a_wrong_tip_from_another_solver_is_rejected(make_pivot_track):
    assert not validate_pivot_calibration(make_pivot_track(CONE).matrices, build_tip_to_tool(TIP + 5)).accepted


def test_a_spin_turns_the_shaft_and_keeps_the_tip(make_pivot_track):
    poses = make_pivot_track(ROLL).matrices
    tip_to_tool = solve_spin(poses, build_tip_to_tool(TIP))
    assert tip_to_tool[:3, 3].tolist() == TIP.tolist()
    assert -tip_to_tool[:3, 2] == pytest.approx(SHAFT, abs=0.002)
    assert validate_spin_calibration(poses, tip_to_tool).rmse == pytest.approx(0.1 * np.sqrt(2), rel=0.15)


@pytest.mark.parametrize(
    ("rotations", "expected_reason"),
    [(ROLL**0.1, "Too little spin"), (make_rotations(5 * np.cos(3 * PHASE), 0 * PHASE) * ROLL, "wobbled")],
)
def test_a_poor_spin_is_rejected_with_a_reason(make_pivot_track, rotations, expected_reason):
    poses = make_pivot_track(rotations).matrices
    validation = validate_spin_calibration(poses, solve_spin(poses, build_tip_to_tool(TIP)))
    assert not validation.accepted
    assert expected_reason in validation.reason


def test_pivot_then_spin_are_saved_for_that_tool_and_setup(make_pivot_track, save_poses, command_json):
    options = ("--transform", "Marker3ToTracker", "--tool", "cystotome", "--setup", "wet lab/2", "--save")
    with pytest.raises(InputError, match="pivot first"):
        command_json("calibrate", "spin", save_poses(Marker3ToTracker=make_pivot_track(ROLL)), *options)
    command_json("calibrate", "pivot", save_poses(Marker3ToTracker=make_pivot_track(CONE)), *options)
    spin_result = command_json("calibrate", "spin", save_poses(Marker3ToTracker=make_pivot_track(ROLL)), *options)
    rejected = command_json(
        "calibrate", "pivot", save_poses(Marker3ToTracker=make_pivot_track(CONE, noise_mm=2)), *options
    )
    assert (spin_result["accepted"], rejected["accepted"], rejected["saved"]) == (True, False, None)
    calibration = CalibrationStore().load("wet lab/2")["cystotome"]
    assert (
        calibration.marker,
        calibration.date[:2],
        calibration.pivot_rmse_mm < 1,
        calibration.spin_error_deg < 1,
    ) == (
        "Marker3",
        "20",
        True,
        True,
    )
    assert pytest.approx(np.array([-SHAFT, TIP]), abs=0.2) == calibration.tip_to_tool[:3, 2:].T
    assert CalibrationStore().load(None) == CalibrationStore().load("wet lab") == {}


def test_a_new_calibration_is_used_and_the_old_one_kept(tmp_path):
    store = CalibrationStore(tmp_path)
    paths = [store.save("..", TipCalibration("forceps", build_tip_to_tool((0, 0, length)))) for length in (90, 91)]
    assert store.load("..")["forceps"].tip_to_tool[2, 3] == 91
    assert sorted(tmp_path.glob("*/*.json")) == paths


@pytest.mark.slow
def test_validation_and_the_store_import_nothing_that_slicer_forbids():
    modules = ", ".join(f"CataractAILib.tracking.{name}" for name in ("validation", "calibration_store"))
    check = f"import sys, {modules}; sys.exit(bool(sys.modules.keys() & {{'scipy', 'cv2', 'av', 'pyigtl', 'typer'}}))"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0
