import numpy as np
import pytest
from scipy.spatial.transform import Rotation

POSE_COUNT = 300
ROLL_COUNT = 40
TIP_MM = np.array([12.0, -5.0, 95.0])
Z_AXIS = np.array([0.0, -0.6, 0.8])


def make_roll_poses(seed, flip_count, noise_deg=0.5, wobble_deg=0):
    """Return two cycles of a ±60° roll about `Z_AXIS`, with `flip_count` marker flips of 35° about random axes."""
    rng = np.random.default_rng(seed)
    phase = np.linspace(0, 4 * np.pi, POSE_COUNT)
    wobble = Rotation.from_rotvec(np.outer(wobble_deg * np.cos(3 * phase), [1, 0, 0]), degrees=True)
    rotations = wobble * Rotation.from_rotvec(np.outer(60 * np.sin(phase), Z_AXIS), degrees=True)
    errors_deg = rng.normal(0, noise_deg, (POSE_COUNT, 3))
    for index in rng.choice(POSE_COUNT, flip_count, replace=False):
        axis = rng.normal(size=3)
        errors_deg[index] += 35 * axis / np.linalg.norm(axis)
    poses = np.tile(np.eye(4), (POSE_COUNT, 1, 1))
    poses[:, :3, :3] = (rotations * Rotation.from_rotvec(errors_deg, degrees=True)).as_matrix()
    poses[:, :3, 3] = (10, 20, 300) - rotations.apply(TIP_MM) + rng.normal(0, 0.1, (POSE_COUNT, 3))
    return poses


def fit_spin(poses):
    import slicer

    from CataractAISlicer.logic.tool_calibration import fit_poses

    tip_to_tool = np.eye(4)
    tip_to_tool[:3, 3] = TIP_MM
    return fit_poses(slicer.vtkSlicerPivotCalibrationLogic(), "spin", poses, tip_to_tool)


def compute_axis_error_deg(result):
    return np.degrees(np.arccos(result.tip_to_tool[:3, 2] @ Z_AXIS))


@pytest.mark.slow
@pytest.mark.parametrize("flip_count", [1, 6])
def test_rolls_with_marker_flips_are_accepted_with_the_correct_axis(application, flip_count):
    results = [fit_spin(make_roll_poses(seed, flip_count)) for seed in range(ROLL_COUNT)]
    assert sum(result.validation.accepted for result in results) == ROLL_COUNT
    assert max(map(compute_axis_error_deg, results)) < 0.5
    assert results[0].tip_to_tool[:3, 3] == pytest.approx(TIP_MM)


@pytest.mark.parametrize(("flip_count", "wobble_deg"), [(60, 0), (0, 5)])
def test_outlier_filter_does_not_make_a_bad_roll_acceptable(application, flip_count, wobble_deg):
    validation = fit_spin(make_roll_poses(0, flip_count, wobble_deg=wobble_deg)).validation
    assert not validation.accepted
    assert "wobbled" in validation.reason


@pytest.mark.parametrize(("pose_count", "expected_reason"), [(0, "Only 0"), (1, "Only 1"), (POSE_COUNT, "Too little")])
def test_stationary_tool_is_rejected_with_the_reason(application, pose_count, expected_reason):
    poses = make_roll_poses(0, flip_count=0)[[0] * pose_count]
    assert fit_spin(poses).validation.reason.startswith(expected_reason)
