"""The microscope's projection, which is orthographic because its field of view is narrow."""

from dataclasses import dataclass

import numpy as np

from CataractAITraining.simulator.scene import Scene, compute_eye_rotation


@dataclass(frozen=True)
class OrthographicCamera:
    width: int
    height: int
    pixels_per_mm: float
    center_mm: tuple[float, float] = (0.0, 0.0)  # the point at the center of the image

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    def project(self, point_mm: np.ndarray) -> np.ndarray:
        """Project points in the microscope frame to pixels."""
        return np.asarray((point_mm[..., :2] - self.center_mm) * self.pixels_per_mm + (self.width / 2, self.height / 2))

    def compute_eye_transform(self, scene: Scene, depth_mm: float = 0.0) -> np.ndarray:
        """Return the (2, 3) transform to pixels from millimeters on the eye's plane `depth_mm` below the limbus."""
        rotation = compute_eye_rotation(scene.tilt_deg, scene.roll_deg)
        origin = self.project(scene.eye_center_mm - depth_mm * rotation[:, 2])
        return np.column_stack([rotation[:2, :2] * self.pixels_per_mm, origin])

    def compute_plane_transform(self, origin_mm: np.ndarray, x_axis: np.ndarray) -> np.ndarray:
        """Return the (2, 3) transform to pixels from a plane along `x_axis`, foreshortened by that axis's elevation."""
        y_axis = np.array([-x_axis[1], x_axis[0]]) / np.hypot(*x_axis[:2])
        return np.column_stack([x_axis[:2] * self.pixels_per_mm, y_axis * self.pixels_per_mm, self.project(origin_mm)])


def transform_points(transform: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Apply a (2, 3) affine transform to (n, 2) points."""
    return np.asarray(points @ transform[:, :2].T + transform[:, 2])
