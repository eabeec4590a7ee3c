"""The state of a simulated operation at one instant: the output of the dynamics and the input of the renderer.

The microscope frame is in millimeters: x right, y down, z toward the microscope, with the origin where the optical axis
meets the focal plane. The eye frame has the same axes when the eye is level, and its origin is the center of the
limbus.
"""

from dataclasses import dataclass, field

import cv2
import numpy as np

from CataractAILib.core.constants import LIMBUS_DIAMETER_MM

CAPSULE_DEPTH_MM = 0.7  # apparent depth of the pupil and capsule below the limbus, through the cornea


@dataclass(frozen=True)
class ToolPose:
    name: str
    tip_mm: np.ndarray  # (3,), microscope frame
    direction: np.ndarray  # (3,), unit, from the tip toward the handle
    jaw_opening: float = 0.0  # 0 closed to 1 wide open, for either forceps
    inside_eye: bool = False  # passes through a wound, so that the cornea covers its tip


@dataclass(frozen=True)
class Scene:
    time: float
    step: str | None
    eye_center_mm: np.ndarray  # (3,), the limbus's center in the microscope frame
    tilt_deg: tuple[float, float]  # inclination of the eye's axis toward +x and +y
    pupil_radius_mm: float
    limbus_radius_mm: float = LIMBUS_DIAMETER_MM / 2
    roll_deg: float = 0.0
    tools: tuple[ToolPose, ...] = ()
    tear_path_mm: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))  # (n, 2), eye frame, on the capsule
    flap_mm: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))  # outline of the folded flap, eye frame
    wounds: tuple[tuple[float, float], ...] = ()  # (degrees from +x toward +y, width in mm), on the limbus


def compute_eye_rotation(tilt_deg: tuple[float, float], roll_deg: float = 0.0) -> np.ndarray:
    """Return the (3, 3) rotation from the eye frame to the microscope frame."""
    tilt, _ = cv2.Rodrigues(np.radians([-tilt_deg[1], tilt_deg[0], 0]))
    roll, _ = cv2.Rodrigues(np.radians([0, 0, roll_deg]))
    return np.asarray(tilt @ roll)
