"""Detection of each tool's ArUco markers, and estimation of its pose in the camera's coordinate frame."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from CataractAILib.domain.frame import Frame
from CataractAILib.domain.poses import PoseTrack, compute_rotation_angles_deg
from CataractAILib.domain.samples import PoseSample
from CataractAILib.domain.transform_names import sanitize_transform_name
from CataractAILib.errors import InputError
from CataractAILib.tracking.markers.camera_intrinsics import CameraIntrinsics
from CataractAILib.tracking.markers.layout import MarkerLayout

_MAX_RMSE_PIXELS = 3.0
_AMBIGUOUS_RMSE_RATIO = 3.0
_CORNER_NOISE_PIXELS = 0.1
_MAX_PREVIOUS_POSE_AGE_S = 0.5


class _PoseFit(NamedTuple):
    rmse: float  # reprojection error, in pixels
    matrix: np.ndarray


class MarkerTracker:
    """Tracks the rigid bodies of `layout` through consecutive frames of one camera."""

    def __init__(self, intrinsics: CameraIntrinsics, layout: MarkerLayout) -> None:
        parameters = cv2.aruco.DetectorParameters()
        parameters.cornerRefinementMethod = cv2.aruco.CORNER_REFINE_SUBPIX
        self._detector = cv2.aruco.ArucoDetector(layout.dictionary, parameters)
        self._intrinsics = intrinsics
        self._bodies = {sanitize_transform_name(frame): body for frame, body in layout.bodies.items()}
        self._previous_poses: dict[str, tuple[float, np.ndarray]] = {}

    def track_frame(self, rgb: np.ndarray, timestamp: float) -> list[PoseSample]:
        """Return a pose for every rigid body of the layout. A hidden body's matrix is None."""
        height, width = rgb.shape[:2]
        if self._intrinsics.size is not None and self._intrinsics.size != (width, height):
            calibrated_size = "×".join(map(str, self._intrinsics.size))
            raise InputError(f"the marker camera gives {width}×{height}, but was calibrated at {calibrated_size}")
        corners_by_id = self._detect_markers(rgb)
        return [
            PoseSample(name, timestamp, self._estimate_pose(name, corners_by_id, timestamp)) for name in self._bodies
        ]

    def track_video(self, frames: Iterable[Frame]) -> dict[str, PoseTrack]:
        """Return the track of every rigid body, by transform name."""
        poses_by_frame = [self.track_frame(frame.rgb, frame.time) for frame in frames]
        return {
            poses[0].device: PoseTrack(
                np.array([pose.timestamp for pose in poses]),
                np.array([np.eye(4) if pose.matrix is None else pose.matrix for pose in poses]),
                np.array([pose.matrix is not None for pose in poses]),
            )
            for poses in zip(*poses_by_frame, strict=True)
        }

    def _detect_markers(self, rgb: np.ndarray) -> dict[int, np.ndarray]:
        """Return the corners (4, 2) by marker id. Duplicate ids are omitted, since one may be a spare printout."""
        all_corners, id_array, _ = self._detector.detectMarkers(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY))
        marker_ids = [] if id_array is None else id_array.ravel().tolist()
        id_counts = Counter(marker_ids)
        return {
            marker_id: corners.reshape(4, 2)
            for marker_id, corners in zip(marker_ids, all_corners, strict=True)
            if id_counts[marker_id] == 1
        }

    def _estimate_pose(self, name: str, corners_by_id: dict[int, np.ndarray], timestamp: float) -> np.ndarray | None:
        body = self._bodies[name]
        if not (marker_ids := body.keys() & corners_by_id.keys()):
            return None
        object_points = np.concatenate([body[marker_id] for marker_id in marker_ids])
        image_points = np.concatenate([corners_by_id[marker_id] for marker_id in marker_ids])
        fits = self._solve_pnp(object_points, image_points)
        if not fits or fits[0].rmse > _MAX_RMSE_PIXELS:
            return None
        # Two poses fit a planar marker. If their errors are similar, choose the one nearer to the previous pose.
        max_rmse = _AMBIGUOUS_RMSE_RATIO * max(fits[0].rmse, _CORNER_NOISE_PIXELS)
        candidates = [fit.matrix for fit in fits if fit.rmse <= max_rmse]
        previous_time, previous_matrix = self._previous_poses.get(name, (-np.inf, candidates[0]))
        if timestamp - previous_time < _MAX_PREVIOUS_POSE_AGE_S:
            candidates.sort(key=lambda matrix: float(compute_rotation_angles_deg(matrix, previous_matrix)))
        self._previous_poses[name] = (timestamp, candidates[0])
        return candidates[0]

    def _solve_pnp(self, object_points: np.ndarray, image_points: np.ndarray) -> list[_PoseFit]:
        """Return the poses that project `object_points` (mm) onto `image_points`, lowest error first."""
        camera = (self._intrinsics.matrix, self._intrinsics.distortion)
        problem = (object_points, image_points.astype(float), *camera)
        is_planar = np.linalg.matrix_rank(object_points - object_points[0], tol=1e-3) < 3
        method = cv2.SOLVEPNP_IPPE if is_planar else cv2.SOLVEPNP_SQPNP
        _, rotations, translations, _ = cv2.solvePnPGeneric(*problem, flags=method)
        fits = []
        for initial_rotation, initial_translation in zip(rotations, translations, strict=True):
            rotation, translation = cv2.solvePnPRefineLM(*problem, initial_rotation, initial_translation)
            projected_points = cv2.projectPoints(object_points, rotation, translation, *camera)[0].reshape(-1, 2)
            matrix = np.eye(4)
            matrix[:3, :3] = cv2.Rodrigues(rotation)[0]
            matrix[:3, 3] = translation.ravel()
            if np.isfinite(matrix).all():
                squared_errors = np.square(projected_points - image_points).sum(axis=1)
                fits.append(_PoseFit(float(np.sqrt(squared_errors.mean())), matrix))
        return sorted(fits, key=lambda fit: fit.rmse)
