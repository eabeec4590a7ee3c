"""An endless stream of rendered eyes, with much more variation than simulated trials have."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import count

import cv2
import numpy as np
from numpy.random import Generator

from CataractAILib.perception.tilt import CORNEAL_CENTER_DEPTH_MM
from CataractAITraining.detection.heatmap.example import TRAINING_SIZE, DetectionExample
from CataractAITraining.detection.heatmap.scene_sampling import generate_simulated_scenes
from CataractAITraining.detection.heatmap.textures import add_texture
from CataractAITraining.detection.heatmap.tool_scatter import draw_scene_tools, scatter_tools
from CataractAITraining.detection.heatmap.traced_shapes import TracedShapes
from CataractAITraining.simulator.rendering.background import paint_background
from CataractAITraining.simulator.rendering.camera import OrthographicCamera
from CataractAITraining.simulator.rendering.canvas import RgbaCanvas
from CataractAITraining.simulator.rendering.fixtures import paint_fixtures, paint_guidance
from CataractAITraining.simulator.rendering.interior import paint_interior
from CataractAITraining.simulator.rendering.optics import sample_optics
from CataractAITraining.simulator.rendering.patterns import (
    BLACK,
    WHITE,
    create_arc,
    sample_blob,
    sample_color,
    sample_direction,
    sample_random_walk,
)
from CataractAITraining.simulator.rendering.render_style import Appearance
from CataractAITraining.simulator.rendering.renderer import capture_image, compute_background_transform, draw_eye
from CataractAITraining.simulator.rendering.sclera import paint_sclera
from CataractAITraining.simulator.scene import CAPSULE_DEPTH_MM, Scene

_TEXTURE_PIXELS_PER_MM = 13
_CENTER = np.zeros(2)
_SMOOTH_EDGE_PIXELS = 0.5  # the distance by which OpenCV's antialiasing dilates an outline
# A background or a sclera costs as much to paint as ten images, so recent ones are cached and recombined.
_IMAGES_PER_TEXTURE = 30
_IMAGES_PER_INTERIOR = 3
_TEXTURE_CACHE_SIZE = 12
_SIMULATED_SCENE_FRACTION = 0.3
_FIXTURE_PROBABILITY = 0.15


def generate_synthetic_examples(rng: Generator, kind: str, traced_shapes: TracedShapes) -> Iterator[DetectionExample]:
    """Yield rendered examples in the render style `kind`, indefinitely."""
    scleras: deque[RgbaCanvas] = deque(maxlen=_TEXTURE_CACHE_SIZE)
    backgrounds: deque[tuple[RgbaCanvas, np.ndarray]] = deque(maxlen=_TEXTURE_CACHE_SIZE)
    simulated_scenes = generate_simulated_scenes(rng)
    for index in count():
        if index % _IMAGES_PER_TEXTURE == 0:
            scleras.append(paint_sclera(rng, kind, _TEXTURE_PIXELS_PER_MM))
            backgrounds.append(paint_background(rng, kind, _TEXTURE_PIXELS_PER_MM, min_opening_mm=5.5))
        if index % _IMAGES_PER_INTERIOR == 0:
            pupil_radius_mm = rng.uniform(1.5, 3) if rng.random() < 0.1 else rng.uniform(2.8, 4.8)
            interior = paint_interior(rng, kind, _TEXTURE_PIXELS_PER_MM, pupil_radius_mm, any_stage=kind == "real")
        background, opening = backgrounds[rng.integers(len(backgrounds))]
        rotation = rng.uniform(0, 7) if rng.random() < 0.3 else rng.normal(0, 0.15)
        sclera = scleras[rng.integers(len(scleras))]
        appearance = Appearance(interior, sclera, background, sample_optics(rng, kind), {}, rotation)
        scene = (
            next(simulated_scenes) if rng.random() < _SIMULATED_SCENE_FRACTION else _sample_scene(rng, pupil_radius_mm)
        )
        yield _render_example(
            rng, kind, appearance, opening, replace(scene, pupil_radius_mm=pupil_radius_mm), traced_shapes
        )


def _render_example(
    rng: Generator, kind: str, appearance: Appearance, opening: np.ndarray, scene: Scene, traced_shapes: TracedShapes
) -> DetectionExample:
    centered = OrthographicCamera(*TRAINING_SIZE, float(np.clip(rng.lognormal(2.42, 0.33), 5, 27)))
    view_mm = np.divide(centered.size, centered.pixels_per_mm)
    relative_offset = rng.normal(0, rng.choice([0.06, 0.12, 0.22]), 2).clip(-0.45, 0.45)
    camera = replace(centered, center_mm=tuple(relative_offset * view_mm))
    frame = draw_eye(appearance, camera, scene)
    limbus_canvas = RgbaCanvas(frame.pixels, camera.compute_eye_transform(scene))
    if kind != "clean":
        _paint_clutter(rng, limbus_canvas)
        paint_fixtures(rng, limbus_canvas, scene.pupil_radius_mm, _FIXTURE_PROBABILITY)
    if scene.tools:
        tools = draw_scene_tools(rng, frame, camera, scene, is_uniform=kind == "clean")
    else:
        tool_count = rng.choice(3, p=(0.15, 0.53, 0.32))
        tools = scatter_tools(rng, frame, camera, scene, tool_count, traced_shapes, is_uniform=kind == "clean")
    if rng.random() < _FIXTURE_PROBABILITY:
        paint_guidance(rng, limbus_canvas)
    if kind != "clean" and rng.random() < 0.3:
        _paint_bubbles(rng, limbus_canvas)
    rgb = capture_image(frame, appearance, appearance.optics.compute_illumination(camera), camera, scene, rng)

    opening_mask = RgbaCanvas(frame.pixels, compute_background_transform(appearance, camera, scene)).compute_coverage(
        [opening]
    )
    lens_canvas = RgbaCanvas(frame.pixels, camera.compute_eye_transform(scene, CAPSULE_DEPTH_MM))
    lens = lens_canvas.compute_coverage([appearance.interior.pupil_outline_mm])
    limbus = limbus_canvas.compute_coverage(
        [sample_blob(rng, _CENTER, scene.limbus_radius_mm - _SMOOTH_EDGE_PIXELS / camera.pixels_per_mm)]
    )
    if kind != "clean" and rng.random() < 0.4:
        rgb = add_texture(rng, rgb, limbus)
    # The lids occlude the lens mask, as in real labels. The limbus mask is complete, because it gives the scale.
    return DetectionExample(
        rgb,
        cv2.min(lens, opening_mask),
        limbus,
        tools,
        camera.compute_eye_transform(scene, CORNEAL_CENTER_DEPTH_MM)[:, 2],
    )


def _sample_scene(rng: Generator, pupil_radius_mm: float) -> Scene:
    tilt = rng.normal(0, rng.choice([4, 11]), 2).clip(-26, 26)
    center = np.array([*rng.normal(0, 1.2, 2), rng.normal(0, rng.choice([0.5, 0.5, 3]))])
    wounds = tuple((rng.uniform(0, 360), rng.uniform(1, 2.8)) for _ in range(rng.integers(3)))
    scene = Scene(
        time=0,
        step=None,
        eye_center_mm=center,
        tilt_deg=(tilt[0], tilt[1]),
        pupil_radius_mm=pupil_radius_mm,
        limbus_radius_mm=rng.uniform(5.6, 6.1),
        roll_deg=rng.uniform(0, 360),
        wounds=wounds,
    )
    if rng.random() < 0.5:
        return scene
    tear = sample_blob(rng, rng.normal(0, 0.25, 2), rng.uniform(2, 3.1), 0.04)[: rng.integers(6, 49)]
    flap = sample_blob(rng, tear[-1] * rng.uniform(0.3, 0.7), rng.uniform(0.6, 1.6), 0.25, int(rng.integers(3, 8)))
    return replace(scene, tear_path_mm=tear, flap_mm=flap)


def _paint_clutter(rng: Generator, eye: RgbaCanvas) -> None:
    """Paint distractors that are not tools: ripples, strands of viscoelastic, dye and stray light."""
    for _ in range(rng.poisson(1.2)):
        strand = sample_random_walk(
            rng, rng.normal(0, 3, 2), rng.uniform(0, 7), rng.uniform(1, 7), rng.uniform(0.1, 0.6)
        )
        shade = WHITE if rng.random() < 0.6 else BLACK
        eye.draw([strand], shade, rng.uniform(0.15, 0.8), rng.uniform(0.02, 0.1), rng.uniform(0.04, 0.18))
    if rng.random() < 0.3:
        color = sample_color(rng, [(235, 235, 230), (235, 235, 230), (40, 60, 170), (190, 40, 30), (90, 220, 60)])
        patch = sample_blob(rng, rng.normal(0, 3.5, 2), rng.uniform(0.7, 3), 0.3)
        eye.draw([patch], color, rng.uniform(0.15, 0.6), rng.uniform(0.15, 0.8))
    if rng.random() < 0.25:
        eye.draw([sample_blob(rng, _CENTER, 5.8)], (200, 200, 195), rng.uniform(0.05, 0.35), 0.4)  # a hazy cornea


def _paint_bubbles(rng: Generator, eye: RgbaCanvas) -> None:
    cluster = sample_direction(rng) * rng.uniform(0, 9)
    cluster_std = rng.uniform(0.5, 3)
    bubbles = [(cluster + rng.normal(0, cluster_std, 2), rng.lognormal(-0.9, 0.5)) for _ in range(rng.integers(1, 9))]
    eye.draw(
        [create_arc(center, radius, 0, 6.3) for center, radius in bubbles], BLACK, rng.uniform(0.1, 0.5), 0.04, 0.14
    )
    rims = [create_arc(center, radius * 0.85, rng.uniform(0, 7), rng.uniform(3, 6.3)) for center, radius in bubbles]
    eye.draw(rims, WHITE, rng.uniform(0.3, 1), 0.03, 0.09)
    eye.draw([sample_blob(rng, center, radius * 0.15, point_count=8) for center, radius in bubbles], WHITE, 0.9, 0.03)
