"""Pivot and spin calibration with SlicerIGT's logic, validated by the engine's acceptance rule."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import slicer
import vtk

from CataractAILib.domain.poses import compute_rotation_angles_deg, is_measurement
from CataractAILib.errors import InputError
from CataractAILib.ipc.tasks import TaskGenerator, TaskProgress
from CataractAILib.tracking.pivot import solve_pivot
from CataractAILib.tracking.spin import interleave_by_roll, select_spin_inliers, solve_spin
from CataractAILib.tracking.validation import (
    MIN_POSE_COUNT,
    ValidationResult,
    validate_pivot_calibration,
    validate_spin_calibration,
)
from CataractAISlicer import application
from CataractAISlicer.scene.recordings import read_pose

type CalibrationPhase = Literal["pivot", "spin"]

MISSING_SLICER_IGT_MESSAGE = (
    "Calibration needs the SlicerIGT extension. Open View › Extensions Manager, install SlicerIGT, and restart Slicer."
)
INSTRUCTIONS = {
    "pivot": "Keep the tip still in a dimple, and sweep the handle slowly round a wide cone.",
    "spin": "Lay the shaft in a groove, and roll the tool slowly both ways.",
}
_PROGRESS_INTERVAL_S = 0.25
_MIN_POSE_DIFFERENCE = 1.0  # mm and degrees; SlicerIGT's defaults of 3 mm and 5° leave few poses of a tool this short


@dataclass(frozen=True, kw_only=True)
class CalibrationProgress(TaskProgress):
    """The progress of a calibration, with the motion that the user should make."""

    phase: CalibrationPhase


@dataclass(frozen=True)
class PhaseResult:
    """The transform that one phase fitted, or the initial one if the fit failed, and its validation."""

    tip_to_tool: np.ndarray
    validation: ValidationResult


def run_calibration_phase(
    phase: CalibrationPhase, node: Any, tip_to_tool: np.ndarray, *, countdown_s: float, duration_s: float
) -> TaskGenerator[PhaseResult]:
    """Count down, collect the poses of the transform `node`, and fit them, starting from `tip_to_tool`.

    The progress text has the instruction, and the angular spread and the error so far.
    """
    if (calibrator := application.create_pivot_calibration_logic()) is None:
        raise InputError(MISSING_SLICER_IGT_MESSAGE)
    instruction = INSTRUCTIONS[phase]
    yield from _run_timer(phase, countdown_s, lambda seconds: f"Get ready to {phase}: {seconds}\n{instruction}")
    poses: list[np.ndarray] = []

    def add_pose(*_: object) -> None:
        pose = read_pose(node)
        if is_measurement(pose) and not (poses and np.array_equal(pose, poses[-1])):
            poses.append(pose)

    application.beep()  # the user is watching the tool, not the screen
    observer_tag = node.AddObserver(slicer.vtkMRMLTransformNode.TransformModifiedEvent, add_pose)
    try:
        yield from _run_timer(phase, duration_s, lambda _: f"{instruction}\n{_format_fit(phase, poses, tip_to_tool)}")
    finally:
        node.RemoveObserver(observer_tag)
    application.beep()
    return fit_poses(calibrator, phase, np.array(poses).reshape(-1, 4, 4), tip_to_tool)


def _run_timer(phase: CalibrationPhase, duration_s: float, format_text: Callable[[int], str]) -> TaskGenerator[None]:
    """Wait for `duration_s`. `format_text` receives the remaining whole seconds, and returns the progress text."""
    end_time = time.monotonic() + duration_s
    next_progress_time = 0.0
    while (now := time.monotonic()) < end_time:
        if now >= next_progress_time:
            next_progress_time = now + _PROGRESS_INTERVAL_S
            remaining_s = end_time - now
            yield CalibrationProgress(format_text(math.ceil(remaining_s)), 1 - remaining_s / duration_s, phase=phase)
        yield None


def _format_fit(phase: CalibrationPhase, poses: list[np.ndarray], tip_to_tool: np.ndarray) -> str:
    if len(poses) < MIN_POSE_COUNT:
        return "Waiting for the tool to be seen"
    matrices = np.array(poses)
    spread = f"Spread {compute_rotation_angles_deg(matrices, matrices[0]).max():.0f}°"
    rmse = _validate_fit(phase, matrices, _solve_without_slicer_igt(phase, matrices, tip_to_tool)).rmse
    return f"{spread}, error {rmse:.2f} mm" if phase == "pivot" else f"{spread}, wobble {rmse:.1f}°"


def fit_poses(calibrator: Any, phase: CalibrationPhase, poses: np.ndarray, tip_to_tool: np.ndarray) -> PhaseResult:
    """Fit `poses` (n, 4, 4), in time order, with SlicerIGT's logic `calibrator`, and validate against all of them."""
    is_pivot = phase == "pivot"
    solver_poses = poses
    if not is_pivot and len(poses) >= MIN_POSE_COUNT:  # unlike its pivot solver, its spin solver rejects no outliers
        solver_poses = interleave_by_roll(select_spin_inliers(poses))
    calibrator.SetPivotCalibrationEnabled(is_pivot)
    calibrator.SetSpinCalibrationEnabled(not is_pivot)
    calibrator.SetPivotPositionDifferenceThresholdMm(_MIN_POSE_DIFFERENCE)
    calibrator.SetPivotOrientationDifferenceThresholdDegrees(_MIN_POSE_DIFFERENCE)
    calibrator.SetToolTipToToolMatrix(slicer.util.vtkMatrixFromArray(tip_to_tool))
    for pose in solver_poses:
        calibrator.AddToolToReferenceMatrix(slicer.util.vtkMatrixFromArray(pose))
    is_fitted = calibrator.ComputePivotCalibration(True) if is_pivot else calibrator.ComputeSpinCalibration(False, True)
    if not is_fitted:
        # The engine's rule gives a remedy for too few poses or too little motion, which SlicerIGT's message lacks.
        estimate = _solve_without_slicer_igt(phase, poses, tip_to_tool) if len(poses) >= MIN_POSE_COUNT else tip_to_tool
        validation = _validate_fit(phase, poses, estimate)
        reason = f"SlicerIGT: {calibrator.GetErrorText()}." if validation.accepted else validation.reason
        return PhaseResult(tip_to_tool, ValidationResult(accepted=False, reason=reason, rmse=validation.rmse))
    matrix = vtk.vtkMatrix4x4()
    calibrator.GetToolTipToToolMatrix(matrix)
    fitted_tip_to_tool = slicer.util.arrayFromVTKMatrix(matrix)
    return PhaseResult(fitted_tip_to_tool, _validate_fit(phase, poses, fitted_tip_to_tool))


def _solve_without_slicer_igt(phase: CalibrationPhase, poses: np.ndarray, tip_to_tool: np.ndarray) -> np.ndarray:
    return solve_pivot(poses) if phase == "pivot" else solve_spin(poses, tip_to_tool)


def _validate_fit(phase: CalibrationPhase, poses: np.ndarray, tip_to_tool: np.ndarray) -> ValidationResult:
    validate = validate_pivot_calibration if phase == "pivot" else validate_spin_calibration
    return validate(poses, tip_to_tool)
