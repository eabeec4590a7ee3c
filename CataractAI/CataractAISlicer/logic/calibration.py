"""The logic of the CataractCalibration module: tool tips, the crop, and the check of a setup's detections."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np

from CataractAILib.core.constants import SIX_TOOLS
from CataractAILib.domain.transform_names import find_tool_for_frame, split_transform_name
from CataractAILib.errors import InputError
from CataractAILib.ipc.protocol import Event, FineTuningResult, SetupConfirmation, ToolPosesEvent, TrackToolsRequest
from CataractAILib.ipc.tasks import TaskGenerator
from CataractAILib.records import Crop, FrameRecord
from CataractAILib.store.setups import validate_crop
from CataractAILib.tracking.calibrations import TipCalibration
from CataractAILib.tracking.validation import ValidationResult
from CataractAISlicer import application
from CataractAISlicer.logic.base import run_as_task
from CataractAISlicer.logic.crop_editor import CropEditor
from CataractAISlicer.logic.frame_check import FrameCheck
from CataractAISlicer.logic.site_models import SiteModelLogic, create_temporary_directory
from CataractAISlicer.logic.source import Source
from CataractAISlicer.logic.tool_calibration import PhaseResult, run_calibration_phase

_MAX_VIDEO_COUNT = 6


@dataclass(frozen=True)
class AcceptedPivot:
    """An accepted pivot calibration, with what is needed to run the spin that follows it."""

    tool: str
    node: Any  # the marker's transform
    result: PhaseResult


@dataclass(frozen=True)
class CalibrationResult:
    """The outcome of calibrating one tool."""

    pivot: ValidationResult
    spin: ValidationResult | None  # None if the pivot was rejected
    calibration: TipCalibration | None  # None unless both were accepted
    retained_pivot: AcceptedPivot | None = None  # set if only the spin was rejected


class CalibrationLogic(SiteModelLogic):
    """Calibrates a setup's tools, and adapts the analysis to its video."""

    @run_as_task
    def connect(self, addresses: str, setup: str | None = None) -> TaskGenerator[None]:
        """Keep the `<Marker>ToReference` nodes up to date from PLUS, until the task is canceled.

        The task's progress text lists the current connection errors.
        """
        self._show_tips(setup)
        application.set_view_arrangement("video and 3D")
        call = yield from self.workspace.start_engine_call(TrackToolsRequest(addresses=Source.plus(addresses).value))
        try:
            yield from call.receive_result(self._on_tracking_event)
        finally:
            self.workspace.tool_nodes.update({})

    def calibrations(self, setup: str | None) -> dict[str, TipCalibration]:
        """Return the latest calibration of each tool on `setup`."""
        return self.workspace.calibration_store.load(setup or None)

    @run_as_task
    def calibrate(
        self, tool: str, node: Any = None, countdown_s: float = 5.0, duration_s: float = 10.0
    ) -> TaskGenerator[CalibrationResult]:
        """Run a pivot calibration, then a spin calibration. `node` is the marker's transform, if not from `connect`."""
        if tool not in SIX_TOOLS:
            raise InputError(f"{tool}: not a tool; choose from {', '.join(SIX_TOOLS)}")
        node = node or self.workspace.tool_nodes.get_marker_transform(tool)
        timing = {"countdown_s": countdown_s, "duration_s": duration_s}
        pivot = yield from run_calibration_phase("pivot", node, np.eye(4), **timing)
        if not pivot.validation.accepted:
            return CalibrationResult(pivot.validation, spin=None, calibration=None)
        return (yield from _run_spin(AcceptedPivot(tool, node, pivot), **timing))

    @run_as_task
    def repeat_spin(
        self, attempt: CalibrationResult, countdown_s: float = 5.0, duration_s: float = 10.0
    ) -> TaskGenerator[CalibrationResult]:
        """Run the rejected spin of `attempt` again, with the same pivot calibration and transform node."""
        if attempt.retained_pivot is None:
            raise InputError("repeat_spin requires an attempt whose pivot was accepted and whose spin was refused.")
        return (yield from _run_spin(attempt.retained_pivot, countdown_s=countdown_s, duration_s=duration_s))

    def accept(self, attempt: CalibrationResult, setup: str | None) -> None:
        """Save a calibration that passed. The setup's later trials use it; earlier calibrations are kept."""
        if attempt.calibration is None:
            raise InputError(f"This calibration was refused. {(attempt.spin or attempt.pivot).reason}")
        setup = self.store.setups.add(setup) if setup else None
        self.workspace.calibration_store.save(setup, attempt.calibration)
        self._show_tips(setup)

    def get_crop(self, setup: str) -> Crop | None:
        """Return the setup's crop as (x, y, width, height), or None if the microscope's image is detected."""
        return self.store.setups.get_crop(setup)

    @run_as_task
    def set_crop(self, setup: str, crop: Sequence[int] | None) -> TaskGenerator[None]:
        """Store `crop` (x, y, width, height) for `setup`, or None to detect the image, and reanalyze its trials."""
        setup = self.store.setups.add(setup)
        if crop is not None:
            x, y, width, height = validate_crop(crop, setup)
            record = self.read_latest_record(setup)
            if record is not None and (x + width > record.width or y + height > record.height):
                raise InputError(
                    f"The crop {x},{y},{width},{height} (x, y, width, height) is outside the "
                    f"{record.width}×{record.height} frames of {setup}."
                )
        self.store.setups.set_crop(setup, crop)
        yield from self._update_setup_trials(setup)

    def read_latest_record(self, setup: str) -> FrameRecord | None:
        """Return the first record of the setup's latest analyzed trial, which has its frame size and image box."""
        trial_ids = self._list_analyzed_trials(setup)
        return next(iter(self.store.folder(trial_ids[0]).read_records()), None) if trial_ids else None

    def edit_crop(self, setup: str, crop: Crop, on_change: Callable[[Crop], object]) -> CropEditor:
        """Show `crop` on a frame of the setup's latest trial, with corners to drag. Nothing is stored."""
        if not (trial_ids := self._list_analyzed_trials(setup)):
            raise InputError(f"Record or import a trial on {setup} first.")
        return CropEditor(self.workspace, trial_ids[0], crop, on_change)

    @run_as_task
    def pick_frames(self, setup: str, count: int = 30) -> TaskGenerator[FrameCheck]:
        """Select `count` frames to check from the setup's latest trials. The result is that of `check_frames`."""
        if not (trial_ids := self._list_analyzed_trials(setup)):
            raise InputError(f"Record or import a trial on {setup} first; three or more are best.")
        videos = [self.store.folder(trial_id).video_path for trial_id in trial_ids[:_MAX_VIDEO_COUNT]]
        output_directory = self.store.setups.make_frames_path(setup)
        options = ["--out", output_directory, "--frames", count, *self._build_models_option(setup)]
        yield from self._run_command("Picking frames", "CataractAITraining", "detector", "pick", *videos, *options)
        return self.check_frames(setup)

    def check_frames(self, setup: str) -> FrameCheck:
        """Show the frames that were last picked, starting at the first unconfirmed one."""
        return FrameCheck(self._require_frames_directory(setup), self.workspace.open_views("video")[0])

    @run_as_task
    def confirm_setup(self, setup: str) -> TaskGenerator[SetupConfirmation]:
        """Evaluate the model on the confirmed frames. If its tool names pass, the setup's advice may use them."""
        with create_temporary_directory() as directory:
            model_directory = directory / "perception"
            arguments = self._build_detector_arguments("confirm", setup, model_directory)
            output = yield from self._run_command("Measuring", "CataractAITraining", *arguments)
            result = cast(SetupConfirmation, output.result)
            if result["names_checked"]:
                self.store.setups.install_model(setup, model_directory)
                yield from self._update_setup_trials(setup)
        return result

    @run_as_task
    def fine_tune(self, setup: str, steps: int | None = None) -> TaskGenerator[FineTuningResult]:
        """Fine-tune on the confirmed frames. If that helps, reanalyze the setup's trials and refit its score model."""
        with create_temporary_directory() as directory:
            model_directory = directory / "tuned"
            arguments = self._build_detector_arguments("fine-tune", setup, model_directory)
            if steps is not None:
                arguments += ["--steps", steps]
            output = yield from self._run_command("Fine-tuning", "CataractAITraining", *arguments, needs_torch=True)
            result = cast(FineTuningResult, output.result)
            if not result["improved"]:
                return result
            self.store.setups.install_model(setup, Path(result["model"]))
        yield from self._update_setup_trials(setup)
        if self.store.setups.find_model(setup, "score") is not None:
            result["score_model"] = yield from self._fit_score_model(setup)
        return result

    def _build_detector_arguments(self, command: str, setup: str, output_directory: Path) -> list[object]:
        options = ["--setup", setup, "--out", output_directory, "--json", *self._build_models_option(setup)]
        return ["detector", command, self._require_frames_directory(setup), *options]

    def _list_analyzed_trials(self, setup: str) -> list[str]:
        """Return the ids of the setup's analyzed trials, latest first."""
        return [trial.id for trial in self.store.trials(setup=setup) if trial.duration]

    def _require_frames_directory(self, setup: str) -> Path:
        if (directory := self.store.setups.find_frames_directory(setup)) is None:
            raise InputError(f"No frames have been picked on {setup} yet.")
        return directory

    def _on_tracking_event(self, event: Event) -> None:
        if isinstance(event, ToolPosesEvent):
            self.workspace.tool_nodes.update(event.poses)

    def _show_tips(self, setup: str | None) -> None:
        tips = {tool: calibration.tip_to_tool for tool, calibration in self.calibrations(setup).items()}
        self.workspace.tool_nodes.set_tips(tips)


def _run_spin(pivot: AcceptedPivot, *, countdown_s: float, duration_s: float) -> TaskGenerator[CalibrationResult]:
    pivot_validation = pivot.result.validation
    spin = yield from run_calibration_phase(
        "spin", pivot.node, pivot.result.tip_to_tool, countdown_s=countdown_s, duration_s=duration_s
    )
    if not spin.validation.accepted:
        return CalibrationResult(pivot_validation, spin.validation, calibration=None, retained_pivot=pivot)
    frame, _ = split_transform_name(pivot.node.GetName())
    marker = None if find_tool_for_frame(frame) == pivot.tool else frame
    calibration = TipCalibration(
        pivot.tool, spin.tip_to_tool, marker, None, pivot_validation.rmse, spin.validation.rmse
    )
    return CalibrationResult(pivot_validation, spin.validation, calibration)
