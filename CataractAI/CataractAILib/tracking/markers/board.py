"""Calibration of a marker camera from images of the ChArUco board in the marker PDF."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from CataractAILib.domain.frame import Size
from CataractAILib.errors import InputError
from CataractAILib.tracking.markers.camera_intrinsics import CameraIntrinsics
from CataractAILib.tracking.markers.layout import get_aruco_dictionary

BOARD_SQUARES = (7, 9)
SQUARE_MM = 24
_MIN_CORNER_COUNT = 12
_MIN_VIEW_COUNT = 8
_MAX_VIEW_COUNT = 40
_MIN_VIEW_SHIFT_FRACTION = 0.02  # of the frame width, since the previous view
_MAX_RMSE_PIXELS = 1.0
_MIN_TILT_SPREAD_DEG = 8.0


@dataclass(frozen=True)
class CameraCalibrationResult:
    """The fitted intrinsics, and whether they are usable."""

    intrinsics: CameraIntrinsics
    rmse: float  # pixels
    view_count: int
    accepted: bool
    reason: str


class _BoardView(NamedTuple):
    object_points: np.ndarray
    image_points: np.ndarray


def create_calibration_board() -> cv2.aruco.CharucoBoard:
    """Create the ChArUco board, which is detectable when partly out of frame. The tools use another dictionary."""
    return cv2.aruco.CharucoBoard(BOARD_SQUARES, SQUARE_MM, SQUARE_MM * 0.75, get_aruco_dictionary("4X4_50"))


def calibrate_camera(images: Iterable[np.ndarray], origin: object) -> CameraCalibrationResult:
    """Fit and validate the camera's intrinsics, from RGB images of the board.

    Raises:
        InputError: The images show too few distinct views. The message starts with `origin`.
    """
    views, size = _collect_distinct_views(images)
    if len(views) < _MIN_VIEW_COUNT:
        raise InputError(
            f"{origin}: shows the calibration board in {len(views)} different positions; {_MIN_VIEW_COUNT} are needed"
        )
    indices = np.unique(np.linspace(0, len(views) - 1, _MAX_VIEW_COUNT).astype(int))
    object_points, image_points = zip(*(views[index] for index in indices), strict=True)
    rmse, matrix, distortion, rotation_vectors, _ = cv2.calibrateCamera(
        object_points, image_points, size, None, None, flags=cv2.CALIB_FIX_K3
    )
    normals = np.array([cv2.Rodrigues(vector)[0][:, 2] for vector in rotation_vectors])
    tilt_spread_deg = np.degrees(np.sqrt(normals.var(axis=0).sum()))
    rejection_reason = None
    if tilt_spread_deg < _MIN_TILT_SPREAD_DEG:
        rejection_reason = (
            "The board always faced one way, which leaves the focal length open. Tilt it 30° to each side."
        )
    elif rmse > _MAX_RMSE_PIXELS:
        rejection_reason = f"The fit is off by {rmse:.1f} pixels. Glue the board flat, fix the focus, and move slowly."
    return CameraCalibrationResult(
        intrinsics=CameraIntrinsics(matrix, distortion, size),
        rmse=float(rmse),
        view_count=len(indices),
        accepted=rejection_reason is None,
        reason=rejection_reason or f"The fit is within {rmse:.2f} pixels.",
    )


def _collect_distinct_views(images: Iterable[np.ndarray]) -> tuple[list[_BoardView], Size]:
    """Return the detections in which the board has moved since the previous one, and the image size."""
    board = create_calibration_board()
    detector = cv2.aruco.CharucoDetector(board)
    views = []
    size = (0, 0)
    previous_box = np.full(4, np.inf)
    for rgb in images:
        size = (rgb.shape[1], rgb.shape[0])
        corners, ids, _, _ = detector.detectBoard(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY))
        if ids is None or len(ids) < _MIN_CORNER_COUNT or board.checkCharucoCornersCollinear(ids):
            continue
        image_points = corners.reshape(-1, 2)
        box = np.concatenate([image_points.min(axis=0), image_points.max(axis=0)])
        if np.abs(box - previous_box).max() > _MIN_VIEW_SHIFT_FRACTION * size[0]:
            views.append(_BoardView(np.asarray(board.getChessboardCorners())[ids.ravel()], image_points))
            previous_box = box
    return views, size
