"""Pivot and spin calibration from recorded poses."""

from dataclasses import replace
from pathlib import Path
from typing import Literal, TypedDict

from CataractAILib.core.constants import SIX_TOOLS
from CataractAILib.domain.transform_names import find_tool_for_frame, split_transform_name
from CataractAILib.errors import InputError
from CataractAILib.formats.sequence.sequence_file import read_poses
from CataractAILib.recording.recovery import resolve_poses_path
from CataractAILib.tracking.calibration_store import CalibrationStore
from CataractAILib.tracking.calibrations import TipCalibration
from CataractAILib.tracking.lookup import require_visible_track
from CataractAILib.tracking.pivot import build_tip_to_tool, solve_pivot
from CataractAILib.tracking.spin import solve_spin
from CataractAILib.tracking.validation import ValidationResult, validate_pivot_calibration, validate_spin_calibration

type ErrorUnit = Literal["mm", "degrees"]


class TipCalibrationReport(TypedDict):
    """The output of `cataractai calibrate pivot` and `spin`, whether or not the calibration is accepted."""

    tip: list[float]  # in the marker's coordinate frame, in millimeters
    shaft: list[float]  # the unit vector from the tip toward the handle
    rmse: float
    unit: ErrorUnit  # of `rmse`
    accepted: bool
    reason: str
    poses: int  # the number of distinct valid poses
    tip_to_tool: list[list[float]]
    saved: str | None  # the path of the stored calibration


class TipCalibrator:
    """Calibrates a tool from one recorded transform. Only an accepted calibration is ever saved.

    Args:
        path: A sequence file or a trial directory.
        transform: The name of the marker's transform, such as CystotomeToReference.
        tool: The tool's name. By default, it is derived from `transform`.
        setup: The setup whose calibrations are read and saved.
    """

    def __init__(self, path: Path, transform: str, *, tool: str | None, setup: str | None) -> None:
        track = require_visible_track(read_poses(resolve_poses_path(path)), transform, {}, path)
        self._poses = track.drop_repeats().select_valid().matrices
        self._marker = split_transform_name(transform)[0]
        self._tool = tool or find_tool_for_frame(self._marker)
        self._setup = setup
        self._store = CalibrationStore()

    def calibrate_pivot(self, *, save: bool) -> TipCalibrationReport:
        """Fit the tip."""
        tip_to_tool = solve_pivot(self._poses)
        validation = validate_pivot_calibration(self._poses, tip_to_tool)
        marker = None if find_tool_for_frame(self._marker) == self._tool else self._marker
        calibration = TipCalibration(self._tool or "", tip_to_tool, marker, pivot_rmse_mm=validation.rmse)
        return self._finish_calibration(calibration, validation, "mm", save=save)

    def calibrate_spin(self, *, save: bool) -> TipCalibrationReport:
        """Fit the shaft. The tip is that of the saved pivot or, as in SlicerIGT, the marker's origin without one."""
        saved_calibration = self._store.load(self._setup).get(self._tool or "")
        if saved_calibration is None and save:
            raise InputError(f"{self._marker}: no pivot is saved for it on this setup; pivot first, then spin")
        initial_calibration = saved_calibration or TipCalibration("", build_tip_to_tool((0, 0, 0)))
        tip_to_tool = solve_spin(self._poses, initial_calibration.tip_to_tool)
        validation = validate_spin_calibration(self._poses, tip_to_tool)
        if saved_calibration is None:
            validation = replace(validation, reason=f"{validation.reason} No pivot is saved, so the tip is not known.")
        calibration = replace(initial_calibration, tip_to_tool=tip_to_tool, spin_error_deg=validation.rmse)
        return self._finish_calibration(calibration, validation, "degrees", save=save)

    def _finish_calibration(
        self, calibration: TipCalibration, validation: ValidationResult, unit: ErrorUnit, *, save: bool
    ) -> TipCalibrationReport:
        """Save `calibration` if that is requested and it is accepted, and return its report."""
        if save and calibration.tool not in SIX_TOOLS:
            raise InputError(f"{self._marker}: specify the tool with --tool, one of {', '.join(SIX_TOOLS)}")
        saved_path = self._store.save(self._setup, calibration) if save and validation.accepted else None
        return TipCalibrationReport(
            tip=calibration.tip_to_tool[:3, 3].tolist(),
            shaft=(-calibration.tip_to_tool[:3, 2]).tolist(),
            rmse=validation.rmse,
            unit=unit,
            accepted=validation.accepted,
            reason=validation.reason,
            poses=len(self._poses),
            tip_to_tool=calibration.tip_to_tool.tolist(),
            saved=None if saved_path is None else str(saved_path),
        )
