"""Acceptance criteria for pivot and spin calibrations, applied alike to SlicerIGT's solvers and to this package's."""

from dataclasses import dataclass

import numpy as np

from CataractAILib.tracking.pivot import fit_tip, select_pivot_inliers
from CataractAILib.tracking.spin import fit_axis, select_spin_inliers

MIN_POSE_COUNT = 10
MAX_PIVOT_RMSE_MM = 1.0
MAX_SPIN_RMSE_DEG = 2.0
# RMS angular spreads. Tracker noise alone gives 1 to 2 degrees, which must not count as motion.
_MIN_PIVOT_SPREAD_DEG = 5.0
_MIN_SPIN_SPREAD_DEG = 15.0
# Differences between the fits to the two halves of a recording.
_MAX_SPLIT_HALF_ERROR_MM = 2.0
_MAX_SPLIT_HALF_ERROR_DEG = 3.0


@dataclass(frozen=True)
class ValidationResult:
    """Whether a calibration is usable, with an explanation for the user."""

    accepted: bool
    reason: str
    rmse: float  # millimeters for a pivot, degrees for a spin


def validate_pivot_calibration(tool_to_reference: np.ndarray, tip_to_tool: np.ndarray) -> ValidationResult:
    """Validate a tip against all collected poses (n, 4, 4), in time order. `rmse` is the tip's 3-D RMS deviation."""
    if not len(tool_to_reference):
        return ValidationResult(False, _format_too_few_poses(0), 0.0)
    tip_poses = select_pivot_inliers(tool_to_reference) @ tip_to_tool
    rmse = float(np.sqrt(tip_poses[:, :3, 3].var(axis=0).sum()))
    reason = _get_pivot_rejection_reason(tip_poses, rmse)
    return ValidationResult(reason is None, reason or f"The tip stayed within {rmse:.2f} mm.", rmse)


def validate_spin_calibration(tool_to_reference: np.ndarray, tip_to_tool: np.ndarray) -> ValidationResult:
    """Validate a shaft against all collected poses (n, 4, 4), in time order. `rmse` is its RMS angular deviation."""
    if not len(tool_to_reference):
        return ValidationResult(False, _format_too_few_poses(0), 0.0)
    poses = select_spin_inliers(tool_to_reference)
    shafts = poses[:, :3, :3] @ tip_to_tool[:3, 2]
    rmse = _convert_chord_to_deg(float(np.sqrt(shafts.var(axis=0).sum())))
    reason = _get_spin_rejection_reason(poses, rmse)
    return ValidationResult(reason is None, reason or f"The shaft stayed within {rmse:.2f}°.", rmse)


def _get_pivot_rejection_reason(tip_poses: np.ndarray, rmse: float) -> str | None:
    if len(tip_poses) < MIN_POSE_COUNT:
        return _format_too_few_poses(len(tip_poses))
    max_spread_deg, min_spread_deg = _measure_spreads_deg(tip_poses)
    if max_spread_deg < _MIN_PIVOT_SPREAD_DEG:
        return "Too little spread to find the tip. Keep the tip still and sweep the handle round a cone of 30° or more."
    if min_spread_deg < _MIN_PIVOT_SPREAD_DEG:
        return "The tool swung in one plane, which leaves the tip undetermined. Sweep the handle round a cone."
    if rmse >= MAX_PIVOT_RMSE_MM:
        return (
            f"The tip wandered by {rmse:.2f} mm; the limit is {MAX_PIVOT_RMSE_MM:g} mm. "
            "Seat it in a dimple, move slowly and keep the marker facing the camera."
        )
    first_half, second_half = _split_into_halves(tip_poses)
    # Each fit is an offset from the tip, and `rcond` zeroes it along any direction that its half barely constrains.
    error_mm = float(np.linalg.norm(fit_tip(first_half, rcond=0.25) - fit_tip(second_half, rcond=0.25)))
    if error_mm > _MAX_SPLIT_HALF_ERROR_MM:
        return (
            f"The two halves of the recording put the tip {error_mm:.1f} mm apart. "
            "Check that neither the tip nor the marker slipped, and repeat."
        )
    return None


def _get_spin_rejection_reason(poses: np.ndarray, rmse: float) -> str | None:
    if len(poses) < MIN_POSE_COUNT:
        return _format_too_few_poses(len(poses))
    max_spread_deg, _ = _measure_spreads_deg(poses)
    if max_spread_deg < _MIN_SPIN_SPREAD_DEG:
        return "Too little spin to find the shaft. Roll the tool about its shaft, 45° or more each way."
    if rmse >= MAX_SPIN_RMSE_DEG:
        return f"The shaft wobbled by {rmse:.1f}°; the limit is {MAX_SPIN_RMSE_DEG:g}°. Roll the tool in a groove."
    first_half, second_half = _split_into_halves(poses)
    cross_product = np.cross(fit_axis(first_half), fit_axis(second_half))
    error_deg = _convert_chord_to_deg(float(np.linalg.norm(cross_product)))
    if error_deg > _MAX_SPLIT_HALF_ERROR_DEG:
        return f"The two halves of the recording put the shaft {error_deg:.1f}° apart. Check that the marker is firm."
    return None


def _split_into_halves(poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split at half of the cumulative rotation, so that a pause at either end does not fill a half."""
    rotations = poses[:, :3, :3]
    squared_deviations = np.square(rotations - np.median(rotations, axis=0)).sum(axis=(1, 2))
    cumulative_deviation = np.cumsum(squared_deviations)
    index = np.searchsorted(cumulative_deviation, cumulative_deviation[-1] / 2)
    split_index = int(np.clip(index, 1, len(poses) - 1))
    return poses[:split_index], poses[split_index:]


def _measure_spreads_deg(poses: np.ndarray) -> tuple[float, float]:
    """Return the maximum and minimum angular spread over the tool's directions.

    The tip is undetermined along a direction that has no spread.
    """
    centered = poses[:, :3, :3] - poses[:, :3, :3].mean(axis=0)
    chords = np.linalg.svd(centered.reshape(-1, 3), compute_uv=False) / np.sqrt(len(poses))
    return _convert_chord_to_deg(chords[0]), _convert_chord_to_deg(chords[-1])


def _convert_chord_to_deg(chord: float) -> float:
    return float(np.degrees(np.arcsin(min(chord, 1.0))))


def _format_too_few_poses(pose_count: int) -> str:
    return f"Only {pose_count} poses were seen; {MIN_POSE_COUNT} are needed. Keep the tool and the reference in view."
