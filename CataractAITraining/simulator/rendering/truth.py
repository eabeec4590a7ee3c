"""Ground-truth detections for a scene."""

import cv2
import numpy as np

from CataractAILib.records import Box, Eye, FrameRecord, Region, ToolDetection
from CataractAITraining.simulator.rendering.camera import OrthographicCamera, transform_points
from CataractAITraining.simulator.rendering.patterns import to_unit_vector
from CataractAITraining.simulator.rendering.tool_shapes import build_tool_shape
from CataractAITraining.simulator.scene import CAPSULE_DEPTH_MM, Scene, ToolPose

_UNIT_CIRCLE = to_unit_vector(np.linspace(0, 2 * np.pi, 72, endpoint=False))


def compute_true_record(scene: Scene, camera: OrthographicCamera, index: int) -> FrameRecord:
    """Return the record that a perfect detector would produce for frame `index`."""
    lens = _project_disc(camera, scene, scene.pupil_radius_mm, CAPSULE_DEPTH_MM)
    limbus = _project_disc(camera, scene, scene.limbus_radius_mm, 0.0)
    x, y = camera.project(scene.eye_center_mm).round(2).tolist()
    tilt = round(float(scene.tilt_deg[0]), 2), round(float(scene.tilt_deg[1]), 2)
    eye = Eye((x, y), 1 / camera.pixels_per_mm, tilt) if lens else None
    tools = tuple(tool for pose in scene.tools if (tool := _project_tool(camera, pose)))
    return FrameRecord(index, scene.time, *camera.size, lens, tools, limbus=limbus, eye=eye, step=scene.step)


def _project_disc(camera: OrthographicCamera, scene: Scene, radius_mm: float, depth_mm: float) -> Region | None:
    transform = camera.compute_eye_transform(scene, depth_mm)
    box = _compute_visible_box(camera, [transform_points(transform, _UNIT_CIRCLE * radius_mm)])
    if box is None:
        return None
    radius = radius_mm * camera.pixels_per_mm
    minor_radius = radius * np.cos(np.radians(np.hypot(*scene.tilt_deg)))
    long_axis_deg = (np.degrees(np.arctan2(scene.tilt_deg[1], scene.tilt_deg[0])) + 90) % 180
    ellipse = np.round([*transform[:, 2], radius, minor_radius, long_axis_deg], 2)
    return Region(box, 1.0, tuple(ellipse.tolist()))


def _project_tool(camera: OrthographicCamera, pose: ToolPose) -> ToolDetection | None:
    transform = camera.compute_plane_transform(pose.tip_mm, pose.direction)
    outlines = [outline for part in build_tool_shape(pose.name, pose.jaw_opening) for outline in part.outlines]
    box = _compute_visible_box(camera, [transform_points(transform, outline) for outline in outlines])
    if box is None:
        return None
    x, y = transform[:, 2].round(2).tolist()
    heading_deg = round(float(np.degrees(np.arctan2(-pose.direction[1], -pose.direction[0]))), 1)
    return ToolDetection(pose.name, box, (x, y), 1.0, raw_name=pose.name, heading_deg=heading_deg)


def _compute_visible_box(camera: OrthographicCamera, outlines: list[np.ndarray]) -> Box | None:
    """Return the bounding box of `outlines` clipped to the frame, or None if nothing is visible."""
    visible = []
    for outline in outlines:
        if (outline >= 0).all() and (outline <= camera.size).all():
            visible += [outline.min(axis=0), outline.max(axis=0)]
            continue
        corners = [tuple(corner) for corner in np.round(outline * 16).astype(int).tolist()]  # clipLine takes integers
        for start, end in zip(corners, corners[1:] + corners[:1], strict=True):
            crosses, first, last = cv2.clipLine((0, 0, camera.width * 16 + 1, camera.height * 16 + 1), start, end)
            if crosses:
                visible += [np.divide(first, 16), np.divide(last, 16)]
    if not visible:
        return None
    x0, y0, x1, y1 = np.round([*np.min(visible, axis=0), *np.max(visible, axis=0)], 1).tolist()
    return (x0, y0, x1, y1) if min(x1 - x0, y1 - y0) >= 1 else None
