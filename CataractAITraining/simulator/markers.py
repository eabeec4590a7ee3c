"""Simulated poses of ArUco markers on the tool handles, as measured by a camera beside the microscope."""

import numpy as np
import scipy
from scipy.spatial.transform import Rotation

from CataractAILib.core.constants import SIX_TOOLS
from CataractAILib.domain.poses import PoseTrack
from CataractAILib.domain.transform_names import REFERENCE_TO_TRACKER, build_transform_name
from CataractAILib.tracking.calibrations import TipCalibration
from CataractAILib.tracking.pivot import build_tip_to_tool
from CataractAITraining.simulator.operation import Operation

RATE_HZ = 15
_JITTER_MM = (0.08, 0.08, 0.25)  # a monocular camera is least accurate in depth
_JITTER_DEG = 0.15
_CALIBRATION_ERROR_MM = 0.25
_FLIP_PROBABILITY = 0.004  # the pose of a planar marker has two solutions, which occasionally swap
_OCCLUSIONS_PER_S = 0.08  # by the hand that holds the tool
_OCCLUSION_S = 0.5
_TRANSFER_DURATION_S = 1.0
_TRAY_DIRECTION = (0.0, 1.0, 0.0)
_MICROSCOPE_TO_TRACKER = Rotation.from_euler("xz", [150, 10], degrees=True)
_EYE_IN_TRACKER_MM = (15.0, 30.0, 380.0)
_REFERENCE_MM = (-60.0, -50.0, -25.0)


def track_markers(
    operation: Operation, rng: np.random.Generator
) -> tuple[dict[str, PoseTrack], dict[str, TipCalibration]]:
    """Return the pose tracks by transform name, and the noisy tip calibrations by tool name."""
    times = operation.compute_frame_times(RATE_HZ)
    poses_by_sample = [{pose.name: pose for pose in operation.compute_scene_at(time).tools} for time in times.tolist()]
    never_in_hand = np.zeros(len(times), bool)
    no_rotation = Rotation.identity(len(times))
    tracks = {
        REFERENCE_TO_TRACKER: _simulate_pose_track(
            times, no_rotation, np.array(_REFERENCE_MM), never_in_hand, rng, steadiness=4
        )
    }
    calibrations = {}
    for tool_index, tool in enumerate(SIX_TOOLS):
        in_hand = np.array([tool in poses for poses in poses_by_sample])
        tips = np.tile([120.0 + 25 * tool_index, -40.0, -30.0], (len(times), 1))
        directions = np.tile(_TRAY_DIRECTION, (len(times), 1))
        if in_hand.any():
            tips[in_hand] = [poses[tool].tip_mm for poses in poses_by_sample if tool in poses]
            directions[in_hand] = [poses[tool].direction for poses in poses_by_sample if tool in poses]
        tip_in_tool_mm = np.array([*rng.normal(0, 2, 2), rng.uniform(85, 110)])
        rotations = _compute_marker_rotations(_interpolate_transfers(directions, in_hand))
        positions = _interpolate_transfers(tips, in_hand) - rotations.apply(tip_in_tool_mm)
        tracks[build_transform_name(tool)] = _simulate_pose_track(times, rotations, positions, in_hand, rng)
        measured_tip_mm = tip_in_tool_mm + rng.normal(0, _CALIBRATION_ERROR_MM, 3)
        calibrations[tool] = TipCalibration(tool, build_tip_to_tool(measured_tip_mm))
    return tracks, calibrations


def _interpolate_transfers(values: np.ndarray, in_hand: np.ndarray) -> np.ndarray:
    """Interpolate `values` linearly while a tool moves between the tray and the microscope's field."""
    window_size = 2 * round(_TRANSFER_DURATION_S * RATE_HZ) + 1
    is_near_use = scipy.ndimage.uniform_filter1d(in_hand * 1.0, window_size) > 1e-6
    known_indices = np.flatnonzero(in_hand | ~is_near_use)
    indices = np.arange(len(values))
    return np.column_stack([np.interp(indices, known_indices, column[known_indices]) for column in values.T])


def _compute_marker_rotations(handle_directions: np.ndarray) -> Rotation:
    """Return marker rotations whose z axis points along the shaft to the tip, and whose x axis is horizontal."""
    azimuth = np.arctan2(handle_directions[:, 1], handle_directions[:, 0])
    elevation = np.arctan2(handle_directions[:, 2], np.hypot(handle_directions[:, 0], handle_directions[:, 1]))
    return Rotation.from_euler("xz", np.column_stack([np.pi / 2 + elevation, azimuth - np.pi / 2]))


def _simulate_pose_track(
    times: np.ndarray,
    rotations: Rotation,
    positions_mm: np.ndarray,
    in_hand: np.ndarray,
    rng: np.random.Generator,
    *,
    steadiness: float = 1.0,  # divides the jitter, which is lower for a larger marker
) -> PoseTrack:
    """Transform true poses to the tracker's frame, and add jitter, pose flips and occlusions."""
    sample_count = len(times)
    errors_deg = rng.normal(0, _JITTER_DEG / steadiness, (sample_count, 3))
    flipped = in_hand & (rng.random(sample_count) < _FLIP_PROBABILITY)
    errors_deg[flipped, 0] += rng.uniform(25, 70, flipped.sum())
    matrices = np.tile(np.eye(4), (sample_count, 1, 1))
    matrices[:, :3, :3] = (_MICROSCOPE_TO_TRACKER * rotations * Rotation.from_rotvec(errors_deg, True)).as_matrix()
    jitter_mm = rng.normal(0, _JITTER_MM, (sample_count, 3)) / steadiness
    matrices[:, :3, 3] = _MICROSCOPE_TO_TRACKER.apply(positions_mm) + _EYE_IN_TRACKER_MM + jitter_mm
    valid = np.ones(sample_count, bool)
    for start in np.flatnonzero(in_hand & (rng.random(sample_count) < _OCCLUSIONS_PER_S / RATE_HZ)):
        valid[start : start + 1 + round(rng.exponential(_OCCLUSION_S) * RATE_HZ)] = False
    return PoseTrack(times, matrices, valid)
