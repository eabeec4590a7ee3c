"""Calibration of the marker camera from a recording of the board."""

from pathlib import Path
from typing import TypedDict

from CataractAILib.core.files import ensure_absent
from CataractAILib.formats.video.reader import VideoReader
from CataractAILib.tracking.markers.board import calibrate_camera
from CataractAILib.tracking.markers.camera_intrinsics import write_camera_intrinsics


class CameraCalibrationReport(TypedDict):
    """The output of `cataractai calibrate camera`, whether or not the calibration is accepted."""

    camera_matrix: list[list[float]]
    rmse: float  # pixels
    views: int  # the number of board views in the fit
    accepted: bool
    reason: str


def calibrate_camera_from_video(video_path: Path, output_path: Path) -> CameraCalibrationReport:
    """Fit the intrinsics to a video or a directory of images, and write them to `output_path` if they are accepted."""
    ensure_absent(output_path)
    result = calibrate_camera((frame.rgb for frame in VideoReader(video_path).read_frames()), video_path)
    if result.accepted:
        write_camera_intrinsics(output_path, result.intrinsics)
    return CameraCalibrationReport(
        camera_matrix=result.intrinsics.matrix.tolist(),
        rmse=result.rmse,
        views=result.view_count,
        accepted=result.accepted,
        reason=result.reason,
    )
