"""A marker camera's intrinsics, in the OpenCV file format that PLUS also reads."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from CataractAILib.core.files import write_text
from CataractAILib.domain.frame import Size
from CataractAILib.errors import InputError

_DISTORTION_LENGTHS = (4, 5, 8, 12, 14)


@dataclass(frozen=True, eq=False)
class CameraIntrinsics:
    """OpenCV's pinhole camera model."""

    matrix: np.ndarray
    distortion: np.ndarray
    size: Size | None  # of the calibration images, if the file states it


def read_camera_intrinsics(path: Path) -> CameraIntrinsics:
    """Read OpenCV's YAML or XML, or SciKit-Surgery's `.txt` (three rows of the matrix and one of distortion)."""
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    try:
        intrinsics = _parse_number_rows(text) if path.suffix.lower() == ".txt" else _parse_file_storage(text)
        _validate_intrinsics(intrinsics)
    except (cv2.error, SystemError, ValueError, AttributeError) as error:
        raise InputError(f"{path}: not a camera calibration; make one with `cataractai calibrate camera`") from error
    return intrinsics


def write_camera_intrinsics(path: Path, intrinsics: CameraIntrinsics) -> None:
    """Write the older YAML dialect that PLUS's OpenCV reads, regardless of the installed OpenCV version."""
    assert intrinsics.size is not None
    width, height = intrinsics.size
    lines = ["%YAML:1.0", "---", f"image_width: {width}", f"image_height: {height}"]
    matrices = {"camera_matrix": intrinsics.matrix, "distortion_coefficients": intrinsics.distortion.reshape(1, -1)}
    for name, matrix in matrices.items():
        row_count, column_count = matrix.shape
        data = ", ".join(f"{value:.12e}" for value in matrix.flat)
        lines += [f"{name}: !!opencv-matrix", f"   rows: {row_count}", f"   cols: {column_count}", "   dt: d"]
        lines.append(f"   data: [ {data} ]")
    write_text(path, "\n".join([*lines, ""]))


def _validate_intrinsics(intrinsics: CameraIntrinsics) -> None:
    if intrinsics.matrix.shape != (3, 3) or not intrinsics.matrix[0, 0] > 0:
        raise ValueError(f"expected a 3x3 matrix with a positive focal length, got {intrinsics.matrix.tolist()}")
    if intrinsics.distortion.size not in _DISTORTION_LENGTHS:
        raise ValueError(f"expected {_DISTORTION_LENGTHS} distortion coefficients, got {intrinsics.distortion.size}")


def _parse_number_rows(text: str) -> CameraIntrinsics:
    values = np.array(text.split(), float)
    return CameraIntrinsics(values[:9].reshape(3, 3), values[9:], None)


def _parse_file_storage(text: str) -> CameraIntrinsics:
    storage = cv2.FileStorage(text, cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
    width = int(storage.getNode("image_width").real())
    height = int(storage.getNode("image_height").real())
    matrix = storage.getNode("camera_matrix").mat()
    distortion = storage.getNode("distortion_coefficients").mat()
    return CameraIntrinsics(matrix, distortion, (width, height) if width and height else None)
