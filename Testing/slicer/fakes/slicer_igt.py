"""SlicerIGT's vtkSlicerPivotCalibrationLogic, with the methods of IGSIO's pivot and spin algorithms.

Automatic calibration is off, as upstream's default is, so the pose buffers are neither limited nor validated.
"""
# ruff: noqa: N802

from dataclasses import dataclass, field

import numpy as np
import slicer

_MIN_SPIN_POSE_COUNT = 10
_MIN_VARIATION_DEG = 15
_MIN_EQUATION_COUNT = 8
_MAX_RESIDUAL_SIGMAS = 3
_PARALLEL_THRESHOLD_DEG = 20


@dataclass
class _PoseBuffer:
    """Keeps a pose only if it differs from the last kept pose by both thresholds."""

    min_distance_mm: float
    min_angle_deg: float = 5
    is_enabled: bool = True
    poses: list = field(default_factory=list)

    def add_pose(self, pose):
        if self.is_enabled and (not self.poses or self._is_distinct(pose)):
            self.poses.append(pose)

    def _is_distinct(self, pose):
        distance_mm = np.linalg.norm(pose[:3, 3] - self.poses[-1][:3, 3])
        return distance_mm >= self.min_distance_mm and _compute_angle_deg(pose, self.poses[-1]) >= self.min_angle_deg


class PivotCalibrationLogic:
    def __init__(self):
        self._pivot_buffer = _PoseBuffer(min_distance_mm=3)
        self._spin_buffer = _PoseBuffer(min_distance_mm=0)
        self._tip_to_tool = np.eye(4)
        self._error_text = ""

    def SetPivotCalibrationEnabled(self, is_enabled):
        self._pivot_buffer.is_enabled = is_enabled

    def SetSpinCalibrationEnabled(self, is_enabled):
        self._spin_buffer.is_enabled = is_enabled

    def SetPivotPositionDifferenceThresholdMm(self, distance_mm):
        self._pivot_buffer.min_distance_mm = distance_mm

    def SetPivotOrientationDifferenceThresholdDegrees(self, angle_deg):
        self._pivot_buffer.min_angle_deg = angle_deg

    def AddToolToReferenceMatrix(self, matrix):
        pose = slicer.util.arrayFromVTKMatrix(matrix)
        self._pivot_buffer.add_pose(pose)
        self._spin_buffer.add_pose(pose)

    def SetToolTipToToolMatrix(self, matrix):
        self._tip_to_tool = slicer.util.arrayFromVTKMatrix(matrix)

    def GetToolTipToToolMatrix(self, matrix):
        slicer.util.updateVTKMatrixFromArray(matrix, self._tip_to_tool)

    def GetErrorText(self):
        return self._error_text

    def ComputePivotCalibration(self, auto_orient=True):
        """Solve R @ tip - pivot = -t by least squares, and repeat without the equations that are outliers."""
        poses = np.array(self._pivot_buffer.poses)
        if not self._validate_poses(poses, min_count=1):
            return False
        coefficients = np.vstack([np.c_[pose[:3, :3], -np.eye(3)] for pose in poses])
        constants = -poses[:, :3, 3].ravel()
        while len(constants) > _MIN_EQUATION_COUNT:
            solution = np.linalg.lstsq(coefficients, constants)[0]
            residuals = coefficients @ solution - constants
            is_inlier = np.abs(residuals - residuals.mean()) <= _MAX_RESIDUAL_SIGMAS * residuals.std()
            if is_inlier.all():
                tip = solution[:3]
                self._tip_to_tool[:3, 3] = tip
                self._set_z_axis(tip / np.linalg.norm(tip), auto_orient)
                return True
            coefficients = coefficients[is_inlier]
            constants = constants[is_inlier]
        self._error_text = "Couldn't perform calibration"
        return False

    def ComputeSpinCalibration(self, snap_rotation=False, auto_orient=True):
        """Find the direction that the rotations between consecutive poses change least. No outlier is rejected."""
        poses = np.array(self._spin_buffer.poses)
        if not self._validate_poses(poses, min_count=_MIN_SPIN_POSE_COUNT):
            return False
        relative_poses = np.linalg.inv(poses[1:]) @ poses[:-1]
        differences = (relative_poses[:, :3, :3] - np.eye(3)).reshape(-1, 3)
        shaft = np.linalg.eigh(differences.T @ differences).eigenvectors[:, 0]
        if snap_rotation:
            shaft = np.eye(3)[np.abs(shaft).argmax()]
        self._set_z_axis(-shaft, auto_orient)
        return True

    def _validate_poses(self, poses, min_count):
        if len(poses) < min_count:
            self._error_text = "Couldn't perform calibration; not enough points"
        elif max(_compute_angle_deg(pose, poses[0]) for pose in poses) < _MIN_VARIATION_DEG:
            self._error_text = "Couldn't perform calibration; not enough variation"
        else:
            self._error_text = ""
        return not self._error_text

    def _set_z_axis(self, z_axis, auto_orient):
        if auto_orient and z_axis @ self._tip_to_tool[:3, 3] < 0:
            z_axis = -z_axis
        is_parallel_to_x = abs(z_axis[0]) > np.cos(np.radians(_PARALLEL_THRESHOLD_DEG))
        y_axis = np.cross(z_axis, [0, 1, 0] if is_parallel_to_x else [1, 0, 0])
        y_axis /= np.linalg.norm(y_axis)
        self._tip_to_tool[:3, :3] = np.c_[np.cross(y_axis, z_axis), y_axis, z_axis]


def _compute_angle_deg(first_pose, second_pose):
    cosine = (np.trace(first_pose[:3, :3].T @ second_pose[:3, :3]) - 1) / 2
    return np.degrees(np.arccos(np.clip(cosine, -1, 1)))
