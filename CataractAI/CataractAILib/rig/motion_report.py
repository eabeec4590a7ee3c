"""Motion metrics of one transform in a recording."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

from CataractAILib.domain.transform_names import TIP, split_transform_name
from CataractAILib.formats.sequence.sequence_file import read_poses
from CataractAILib.recording.recovery import resolve_poses_path
from CataractAILib.tracking.lookup import require_visible_track
from CataractAILib.tracking.motion import MotionMetrics, measure_motion
from CataractAILib.tracking.tips import find_tip_to_marker, load_recording_calibrations, transform_to_tip


@dataclass(frozen=True, kw_only=True)
class MotionReport:
    """The result of `cataractai motion`."""

    transform: str
    point: Literal["tip", "marker"]  # the origin of `transform`
    metrics: MotionMetrics
    calibrated_tip: MotionMetrics | None  # of the tip, if `transform` is a marker that has a tip calibration

    def to_dict(self) -> dict[str, object]:
        """Return the command's output, in which `metrics` is flattened into the top level."""
        output: dict[str, object] = {"transform": self.transform, "point": self.point, **asdict(self.metrics)}
        if self.calibrated_tip is not None:
            output["calibrated_tip"] = asdict(self.calibrated_tip)
        return output


def measure_recorded_motion(path: Path, transform: str, setup: str | None) -> MotionReport:
    """Measure `transform` in a sequence file or trial directory. `setup` supplies calibrations if it has none."""
    poses_path = resolve_poses_path(path)
    poses = read_poses(poses_path)
    calibrations = load_recording_calibrations(poses_path, setup)
    track = require_visible_track(poses, transform, calibrations, path)
    frame = split_transform_name(transform)[0]
    tip_to_tool = find_tip_to_marker(frame, poses, calibrations)
    return MotionReport(
        transform=transform,
        point="tip" if frame.endswith(TIP) else "marker",
        metrics=measure_motion(track),
        calibrated_tip=None if tip_to_tool is None else measure_motion(transform_to_tip(track, tip_to_tool)),
    )
