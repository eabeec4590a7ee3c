"""Random placement of varied instruments in an image, over a slightly wider range of poses than surgeons use."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from CataractAILib.core.constants import OTHER_TOOL, TOOL_NAMES
from CataractAITraining.detection.heatmap.example import ToolMask
from CataractAITraining.detection.heatmap.traced_shapes import TracedShapes
from CataractAITraining.simulator.rendering.camera import OrthographicCamera
from CataractAITraining.simulator.rendering.canvas import RgbaCanvas
from CataractAITraining.simulator.rendering.patterns import sample_direction, to_unit_vector
from CataractAITraining.simulator.rendering.renderer import draw_tool
from CataractAITraining.simulator.rendering.tool_finish import ToolFinish, sample_tool_finish
from CataractAITraining.simulator.rendering.tool_shapes import ToolShape, build_tool_shape
from CataractAITraining.simulator.scene import Scene, ToolPose

_TOOL_PROBABILITIES = (0.11, 0.09, 0.13, 0.13, 0.09, 0.17, 0.28)  # in the order of TOOL_NAMES


def scatter_tools(
    rng: Generator,
    frame: RgbaCanvas,
    camera: OrthographicCamera,
    scene: Scene,
    count: int,
    traced_shapes: TracedShapes,
    *,
    is_uniform: bool = False,
) -> list[ToolMask]:
    """Draw `count` random tools on `frame`, and return their masks."""
    masks: list[ToolMask] = []
    entry_angle = rng.uniform(0, 2 * np.pi)
    for _ in range(count):
        name = str(rng.choice(TOOL_NAMES, p=_TOOL_PROBABILITIES))
        if masks and masks[0].name == OTHER_TOOL and rng.random() < 0.6:
            name = OTHER_TOOL
        pose = _sample_pose(rng, name, scene, entry_angle)
        masks.append(
            _draw_tool_with_mask(
                frame,
                camera,
                scene,
                pose,
                _sample_shape(rng, pose, traced_shapes),
                sample_tool_finish(rng, is_uniform=is_uniform),
            )
        )
        entry_angle += rng.choice([-1, 1]) * rng.uniform(0.6, rng.choice([1.7, 3.1]))
    return masks


def draw_scene_tools(
    rng: Generator, frame: RgbaCanvas, camera: OrthographicCamera, scene: Scene, *, is_uniform: bool
) -> list[ToolMask]:
    """Draw the tools of `scene` with their standard shapes, and return their masks."""
    return [
        _draw_tool_with_mask(
            frame,
            camera,
            scene,
            pose,
            build_tool_shape(pose.name, pose.jaw_opening),
            sample_tool_finish(rng, is_uniform=is_uniform),
        )
        for pose in scene.tools
    ]


def _draw_tool_with_mask(
    frame: RgbaCanvas, camera: OrthographicCamera, scene: Scene, pose: ToolPose, shape: ToolShape, finish: ToolFinish
) -> ToolMask:
    draw_tool(frame, camera, scene, pose, shape, finish)
    outlines = [outline for part in shape for outline in part.outlines]
    transform = camera.compute_plane_transform(pose.tip_mm, pose.direction)
    return ToolMask(pose.name, RgbaCanvas(frame.pixels, transform).compute_coverage(outlines), transform[:, 2])


def _sample_pose(rng: Generator, name: str, scene: Scene, entry_angle: float) -> ToolPose:
    outward = to_unit_vector(entry_angle)
    limbus_radius_mm = scene.limbus_radius_mm
    is_inside = rng.random() < {"forceps": 0.08, "keratome_straight": 0.55, "keratome_angled": 0.55}.get(name, 0.85)
    if not is_inside:
        tip = outward * (limbus_radius_mm - 0.3 + rng.exponential(1.8))
        heading = to_unit_vector(entry_angle + rng.normal(0, 0.6 if name == "forceps" else 0.35))
    elif name.startswith("keratome"):
        tip = outward * (limbus_radius_mm - rng.uniform(0.2, 4))
        heading = to_unit_vector(entry_angle + rng.normal(0, 0.15))
    else:
        tip = sample_direction(rng) * 4.4 * rng.random() ** 0.6
        heading = (outward * limbus_radius_mm - tip) / np.hypot(*(outward * limbus_radius_mm - tip))
    elevation = np.radians(rng.uniform(5, 38))
    direction = np.array([*(heading * np.cos(elevation)), np.sin(elevation)])
    return ToolPose(name, scene.eye_center_mm + np.array([*tip, 0]), direction, max(0, rng.uniform(-0.6, 1)), is_inside)


def _sample_shape(rng: Generator, pose: ToolPose, traced_shapes: TracedShapes) -> ToolShape:
    choice = rng.random()
    if choice < 0.15:
        return build_tool_shape(pose.name, pose.jaw_opening)
    if choice > 0.55 and (variants := traced_shapes.get(pose.name)):
        shape = variants[rng.integers(len(variants))]
        width_scale = rng.uniform(0.7, 1.05)  # labeled outlines are wider than the tools
        axis_scales = np.array([rng.uniform(1, 1.25), rng.choice([-1, 1]) * width_scale])
        return tuple(
            replace(part, outlines=tuple(outline * axis_scales for outline in part.outlines)) for part in shape
        )
    return build_tool_shape(pose.name, pose.jaw_opening, rng)
