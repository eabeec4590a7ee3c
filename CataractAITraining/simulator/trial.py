"""A simulated trial as recorded by a microscope and a tracker, in memory or as files."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from CataractAILib.core.constants import ERRORS, SIMULATOR_SETUP
from CataractAILib.core.tables import write_table
from CataractAILib.forecasting.windows import compute_current_labels
from CataractAILib.formats.error_labels import ERRORS_FILE, write_errors
from CataractAILib.formats.sequence.sequence_file import write_poses
from CataractAILib.formats.video.writer import VideoWriter
from CataractAILib.records import FrameRecord
from CataractAILib.tracking.calibrations import CALIBRATIONS_FILE, write_calibrations
from CataractAITraining.simulator.cohort import TrialPlan
from CataractAITraining.simulator.markers import track_markers
from CataractAITraining.simulator.operation import Operation
from CataractAITraining.simulator.rendering.camera import OrthographicCamera
from CataractAITraining.simulator.rendering.render_style import create_render_style
from CataractAITraining.simulator.rendering.renderer import Renderer
from CataractAITraining.simulator.rendering.truth import compute_true_record

VIDEO_FILE = "video.mp4"
POSES_FILE = "poses.igs.mha"
TRUTH_FILE = "truth.jsonl"
ANGLES_FILE = "angles.csv"
_FIELD_OF_VIEW_RANGE_MM = (15.0, 19.0)  # across the image's short side


@dataclass(frozen=True)
class View:
    """Rendering parameters: the render style (`look`), the frame size and the frame rate."""

    look: str = "real"
    size: tuple[int, int] = (960, 540)
    fps: float = 30.0
    look_seed: int | None = None  # one appearance and zoom for every trial, as on a single rig


@dataclass(frozen=True)
class SimulatedTrial:
    """A planned operation with its video frames, ground truth and marker poses, computed on demand."""

    plan: TrialPlan
    view: View = View()

    @cached_property
    def operation(self) -> Operation:
        return self.plan.operate()

    @cached_property
    def camera(self) -> OrthographicCamera:
        field_of_view_mm = self._create_view_rng("camera").uniform(*_FIELD_OF_VIEW_RANGE_MM)
        return OrthographicCamera(*self.view.size, min(self.view.size) / field_of_view_mm)

    @cached_property
    def times(self) -> list[float]:
        return list(self.operation.compute_frame_times(self.view.fps).round(6).tolist())

    def create_renderer(self) -> Renderer:
        style_seed = int(self._create_view_rng("look").integers(2**31))
        return Renderer(create_render_style(self.view.look, style_seed), self.camera)

    def frames(self) -> Iterator[tuple[float, np.ndarray]]:
        """Yield each frame's time and RGB image."""
        renderer = self.create_renderer()
        return ((time, renderer.render(self.operation.compute_scene_at(time))) for time in self.times)

    def records(self) -> Iterator[FrameRecord]:
        """Yield each frame's ground-truth record, including the step and the active errors."""
        error_flags = compute_current_labels(self.operation.errors, self.times)[:, 1:].tolist()
        for index, (time, flags) in enumerate(zip(self.times, error_flags, strict=True)):
            record = compute_true_record(self.operation.compute_scene_at(time), self.camera, index)
            yield replace(record, errors_now=tuple(error for error, flag in zip(ERRORS, flags, strict=True) if flag))

    def write(self, directory: Path, *, render: bool = True) -> None:
        """Write the error labels, eye angles, ground truth, poses and, if `render` is true, the video."""
        directory.mkdir(parents=True, exist_ok=True)
        write_errors(directory / ERRORS_FILE, self.operation.errors)
        write_table(directory / ANGLES_FILE, map(self._create_angle_row, self.times))
        self._write_truth(directory / TRUTH_FILE)
        self.write_markers(directory)
        if render:
            self.write_video(directory)

    def write_markers(self, directory: Path) -> None:
        tracks, calibrations = track_markers(self.operation, self.plan.create_rng("markers"))
        write_poses(directory / POSES_FILE, tracks, SIMULATOR_SETUP)
        write_calibrations(directory / CALIBRATIONS_FILE, calibrations)

    def write_video(self, directory: Path, *, crf: int = 23, preset: str = "superfast") -> None:
        with VideoWriter(
            directory / VIDEO_FILE, self.view.size, SIMULATOR_SETUP, fps=self.view.fps, crf=crf, preset=preset
        ) as video:
            for time, rgb in self.frames():
                video.write(rgb, time)

    def _create_view_rng(self, purpose: str) -> np.random.Generator:
        plan = self.plan if self.view.look_seed is None else TrialPlan(self.view.look_seed, 0, 0)
        return plan.create_rng(purpose)

    def _create_angle_row(self, time: float) -> dict[str, float]:
        """Return a row of angles.csv. Tilt toward +y is a rotation about -x, and tilt toward +x is one about +y."""
        tilt_deg = self.operation.get_state_at(time).tilt_deg
        return {"time": time, "theta_x": round(-tilt_deg.imag, 3), "theta_y": round(tilt_deg.real, 3), "theta_z": 0.0}

    def _write_truth(self, path: Path) -> None:
        written_point_count = 0
        with path.open("w", encoding="utf-8", newline="\n") as file:
            for record in self.records():
                state = self.operation.get_state_at(record.time)
                points = self.operation.tear_path[written_point_count : state.path_point_count].round(3)
                written_point_count = state.path_point_count
                truth = {
                    "new_tear_points_mm": [[point.real, point.imag] for point in points.tolist()],
                    "flap_is_held": state.flap_is_held,
                    "capsule_tension": round(state.tension, 3),
                }
                row = json.loads(record.to_json()) | {"truth": truth}
                file.write(json.dumps(row, separators=(",", ":")) + "\n")
