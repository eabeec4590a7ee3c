"""Compositing of a scene's layers, from the lens outward."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from CataractAILib.core.constants import RED_REFLEX_TILT_DEG
from CataractAITraining.simulator.rendering.camera import OrthographicCamera
from CataractAITraining.simulator.rendering.canvas import RgbaCanvas
from CataractAITraining.simulator.rendering.patterns import BLACK, WHITE, create_arc, to_unit_vector
from CataractAITraining.simulator.rendering.render_style import Appearance, RenderStyle
from CataractAITraining.simulator.rendering.sclera import BLOOD_COLORS, LIMBUS_RADIUS_MM
from CataractAITraining.simulator.rendering.tool_finish import ToolFinish, paint_tool
from CataractAITraining.simulator.rendering.tool_shapes import ToolShape, build_tool_shape
from CataractAITraining.simulator.scene import CAPSULE_DEPTH_MM, Scene, ToolPose

_MAX_PIXELS_PER_MM = 28  # about a microscope camera's resolution; larger frames are upscaled
_LID_MOTION_RATIO = 0.45


class Renderer:
    """Renders the frames of one trial, with the standard tool set."""

    def __init__(self, style: RenderStyle, camera: OrthographicCamera) -> None:
        self._style = style
        self._size = camera.size
        width = round(camera.width * min(1.0, _MAX_PIXELS_PER_MM / camera.pixels_per_mm))
        scale = width / camera.width
        self._camera = OrthographicCamera(
            width, round(camera.height * scale), camera.pixels_per_mm * scale, camera.center_mm
        )
        self._cached_layers: tuple[Appearance, np.ndarray] | None = None

    def render(self, scene: Scene) -> np.ndarray:
        """Return the RGB image of `scene`. The textures are created on the first call."""
        if self._cached_layers is None:
            appearance = self._style.create_appearance(self._camera.pixels_per_mm, scene.pupil_radius_mm)
            self._cached_layers = appearance, appearance.optics.compute_illumination(self._camera)
        appearance, illumination = self._cached_layers
        frame = draw_eye(appearance, self._camera, scene)
        for pose in scene.tools:
            shape = build_tool_shape(pose.name, pose.jaw_opening)
            draw_tool(frame, self._camera, scene, pose, shape, appearance.finishes[pose.name])
        noise_rng = np.random.default_rng([self._style.seed, round(abs(scene.time) * 1000)])
        image = capture_image(frame, appearance, illumination, self._camera, scene, noise_rng)
        return image if self._camera.size == self._size else np.asarray(cv2.resize(image, self._size))


def draw_eye(appearance: Appearance, camera: OrthographicCamera, scene: Scene) -> RgbaCanvas:
    """Draw the eye and its background, without illumination or tools."""
    frame = RgbaCanvas(
        np.full((camera.height, camera.width, 4), 90, np.uint8),
        camera.compute_plane_transform(np.zeros(2), to_unit_vector(0)),
    )
    reflex_strength = np.interp(
        np.hypot(*scene.tilt_deg), [RED_REFLEX_TILT_DEG / 2, RED_REFLEX_TILT_DEG + 3], [1, 0.05]
    )
    interior = appearance.interior.blend_lens(float(reflex_strength))
    _draw_capsule(interior, scene)
    interior.composite(appearance.interior.iris)
    frame.composite_warped(interior, camera.compute_eye_transform(scene, CAPSULE_DEPTH_MM))
    scale = scene.limbus_radius_mm / LIMBUS_RADIUS_MM
    frame.composite_warped(appearance.sclera, camera.compute_eye_transform(scene) * (scale, scale, 1))
    _draw_wounds(RgbaCanvas(frame.pixels, camera.compute_eye_transform(scene)), scene.wounds, scene.limbus_radius_mm)
    frame.composite_warped(appearance.background, compute_background_transform(appearance, camera, scene), tiled=True)
    return frame


def compute_background_transform(appearance: Appearance, camera: OrthographicCamera, scene: Scene) -> np.ndarray:
    return camera.compute_plane_transform(
        scene.eye_center_mm * _LID_MOTION_RATIO, to_unit_vector(appearance.background_rotation)
    )


def draw_tool(
    frame: RgbaCanvas, camera: OrthographicCamera, scene: Scene, pose: ToolPose, shape: ToolShape, finish: ToolFinish
) -> None:
    transform = camera.compute_plane_transform(pose.tip_mm, pose.direction)
    depth_mm = _compute_length_inside_limbus(scene, pose) if pose.inside_eye else 0.0
    paint_tool(
        frame,
        shape,
        transform,
        finish,
        depth_in_eye_mm=depth_mm,
        reflection_offset_mm=8 * pose.direction[0] + 0.6 * pose.tip_mm[1],
    )


def capture_image(
    frame: RgbaCanvas,
    appearance: Appearance,
    illumination: np.ndarray,
    camera: OrthographicCamera,
    scene: Scene,
    rng: Generator,
) -> np.ndarray:
    """Illuminate `frame` and return the camera's RGB image of it."""
    illuminated = RgbaCanvas(cv2.multiply(frame.pixels, illumination, scale=1 / 128), frame.transform)
    appearance.optics.draw_lamp_reflection(illuminated, camera, scene)
    return appearance.optics.apply_camera_effects(illuminated, float(scene.eye_center_mm[2]), rng)


def _compute_length_inside_limbus(scene: Scene, pose: ToolPose) -> float:
    """Return the distance in millimeters along the shaft from the tip to the limbus."""
    offset = (pose.tip_mm - scene.eye_center_mm)[:2]
    heading = pose.direction[:2]
    squared_heading = heading @ heading
    projection = offset @ heading
    discriminant = projection**2 - squared_heading * (offset @ offset - scene.limbus_radius_mm**2)
    return float(max(0.0, (np.sqrt(max(discriminant, 0.0)) - projection) / squared_heading))


def _draw_capsule(lens: RgbaCanvas, scene: Scene) -> None:
    if len(scene.tear_path_mm) > 2:
        lens.draw([scene.tear_path_mm], (255, 225, 190), 0.08, 0.1)
        lens.draw([scene.tear_path_mm], BLACK, 0.35, 0.02, line_mm=0.08)
        lens.draw([scene.tear_path_mm * 0.975], (255, 225, 190), 0.4, 0.02, line_mm=0.06)
    if len(scene.flap_mm) > 2:
        lens.draw([scene.flap_mm], (235, 225, 215), 0.16, 0.03)
        lens.draw([np.vstack([scene.flap_mm, scene.flap_mm[:1]])], (255, 235, 210), 0.35, 0.02, line_mm=0.06)


def _draw_wounds(limbus: RgbaCanvas, wounds: Sequence[tuple[float, float]], radius_mm: float) -> None:
    for angle_deg, width_mm in wounds:
        sweep = width_mm / radius_mm
        cut = create_arc(np.zeros(2), radius_mm, np.radians(angle_deg) - sweep / 2, sweep)
        limbus.draw([np.vstack([cut, cut[::-1] * 0.8])], WHITE, 0.13, 0.12)
        limbus.draw([cut], BLOOD_COLORS[1], 0.3, 0.08, line_mm=0.15)
