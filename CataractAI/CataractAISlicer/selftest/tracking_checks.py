"""Checks of tool calibration with SlicerIGT, and of the connection to PLUS."""

import itertools
import socket

import numpy as np
import slicer
import vtk

from CataractAILib.ipc.protocol import TrackToolsRequest
from CataractAISlicer import application
from CataractAISlicer.logic.calibration import CalibrationLogic
from CataractAISlicer.logic.tool_calibration import CalibrationProgress, fit_poses
from CataractAISlicer.selftest.support import Check, require_engine, require_slicer_igt, wait_until
from CataractAISlicer.workspace import Workspace

_TIP_OFFSET_MM = (4.0, -2.0, 60.0)
_SPIN_POSE_COUNT = 300
_FLIP_COUNT = 6
_FLIP_ANGLE_DEG = 35
_MAX_AXIS_ERROR_DEG = 1.0


def check_tool_calibration(workspace: Workspace) -> None:
    """Check that `calibrate` finds the tip and the shaft of a simulated tool from a transform node."""
    require_slicer_igt()
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTransformNode", "SelfTestToReference")
    task = CalibrationLogic(workspace).calibrate("cystotome", node, countdown_s=0, duration_s=1)
    pose_indexes = itertools.count()

    def move_tool() -> bool:
        is_spinning = isinstance(task.progress, CalibrationProgress) and task.progress.phase == "spin"
        for _ in range(5):
            pose = _simulate_tool_pose(next(pose_indexes), is_spinning=is_spinning)
            slicer.util.updateTransformMatrixFromArray(node, pose)
        return task.done

    try:
        wait_until(move_tool)
    finally:
        slicer.mrmlScene.RemoveNode(node)
    calibration = task.wait().calibration
    assert calibration is not None, task.result
    assert np.allclose(calibration.tip_to_tool[:3, 3], _TIP_OFFSET_MM, atol=0.1), calibration.tip_to_tool
    assert abs(calibration.tip_to_tool[2, 2]) > 0.999


def check_spin_with_flips(_workspace: Workspace) -> None:
    """Check that a roll about Z with `_FLIP_COUNT` marker flips is accepted, with the correct shaft axis."""
    require_slicer_igt()
    tip_to_tool = np.eye(4)
    tip_to_tool[:3, 3] = _TIP_OFFSET_MM
    result = fit_poses(application.create_pivot_calibration_logic(), "spin", _simulate_roll_with_flips(), tip_to_tool)
    assert result.validation.accepted, result.validation.reason
    assert abs(result.tip_to_tool[2, 2]) > np.cos(np.radians(_MAX_AXIS_ERROR_DEG)), result.tip_to_tool


def check_connection_error(workspace: Workspace) -> None:
    """Check that `connect` reports the address and the cause if no server is listening."""
    require_engine(workspace)
    with socket.socket() as bound_socket:  # reserves the port and never listens, so no other program is contacted
        bound_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{bound_socket.getsockname()[1]}"
        task = CalibrationLogic(workspace).connect(address)
        try:
            wait_until(lambda: f"{address}: could not connect (" in task.progress.text, task)
        finally:
            task.cancel()
            wait_until(lambda: not workspace.engine.is_running(TrackToolsRequest))  # it retries until it has stopped


def _simulate_roll_with_flips() -> np.ndarray:
    """Return the poses (n, 4, 4) of two cycles of a ±60° roll about Z, with angular noise and marker flips."""
    rng = np.random.default_rng(0)
    errors_deg = rng.normal(0, 0.5, _SPIN_POSE_COUNT)
    errors_deg[rng.choice(_SPIN_POSE_COUNT, _FLIP_COUNT, replace=False)] = _FLIP_ANGLE_DEG
    rolls_deg = 60 * np.sin(np.linspace(0, 4 * np.pi, _SPIN_POSE_COUNT))
    poses = []
    for roll_deg, error_deg in zip(rolls_deg, errors_deg, strict=True):
        transform = vtk.vtkTransform()
        transform.RotateZ(roll_deg)
        transform.Translate(*np.negative(_TIP_OFFSET_MM))
        transform.RotateWXYZ(error_deg, *rng.normal(size=3))
        poses.append(slicer.util.arrayFromVTKMatrix(transform.GetMatrix()))
    return np.array(poses)


def _simulate_tool_pose(index: int, *, is_spinning: bool) -> np.ndarray:
    """Return a pose of a tool whose tip stays at the origin while it rolls about its shaft or sweeps a cone."""
    cosine = np.cos(index / 4)
    sine = np.sin(index / 4)
    z_rotation = np.array([[cosine, -sine, 0], [sine, cosine, 0], [0, 0, 1]])
    tilt = np.array([[1, 0, 0], [0, 0.8, -0.6], [0, 0.6, 0.8]])
    pose = np.eye(4)
    pose[:3, :3] = z_rotation if is_spinning else z_rotation @ tilt @ z_rotation.T
    noise_mm = np.random.default_rng(index).normal(0, 0.02, 3)  # SlicerIGT's outlier test needs a nonzero variance
    pose[:3, 3] = noise_mm - pose[:3, :3] @ _TIP_OFFSET_MM
    return pose


TRACKING_CHECKS: dict[str, Check] = {
    "Pivot and spin calibration": check_tool_calibration,
    "Spin with marker flips": check_spin_with_flips,
    "Connect with no server": check_connection_error,
}
