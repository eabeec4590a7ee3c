"""Images without an eye, many with round, eye-like shapes, in which nothing may be detected."""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.random import Generator

from CataractAITraining.detection.heatmap.example import TRAINING_SIZE, DetectionExample
from CataractAITraining.detection.heatmap.recording_artifacts import burn_in_text
from CataractAITraining.detection.heatmap.textures import sample_stock_image
from CataractAITraining.simulator.rendering.camera import OrthographicCamera
from CataractAITraining.simulator.rendering.canvas import RgbaCanvas
from CataractAITraining.simulator.rendering.optics import sample_optics
from CataractAITraining.simulator.rendering.patterns import (
    sample_blob,
    sample_fractal_noise,
    sample_random_walk,
    to_unit_vector,
)


def generate_negative_examples(rng: Generator) -> Iterator[DetectionExample]:
    while True:
        render_image = (sample_stock_image, _render_test_card, _render_objects)[rng.choice(3, p=(0.4, 0.1, 0.5))]
        yield DetectionExample.create_negative(render_image(rng))


def _render_test_card(rng: Generator) -> np.ndarray:
    """Render color bars, a blank screen with a message, or noise."""
    rows, columns = rng.integers(1, rng.choice([(2, 2), (2, 9), (9, 9), (200, 200)]))
    patches = (rng.random((rows, columns, 3)).round() * rng.uniform(0, 255)).astype(np.uint8)
    rgb = np.asarray(cv2.resize(patches, TRAINING_SIZE, interpolation=cv2.INTER_NEAREST))
    burn_in_text(rng, rgb, max_font_scale=1.3)
    return rgb


def _render_objects(rng: Generator) -> np.ndarray:
    """Render an illuminated surface, which may have discs, cards, cables and markers on it."""
    camera = OrthographicCamera(*TRAINING_SIZE, rng.uniform(5, 16))
    frame = RgbaCanvas(
        np.zeros((camera.height, camera.width, 4), np.uint8),
        camera.compute_plane_transform(np.zeros(2), to_unit_vector(0)),
    )
    frame.fill(_sample_any_color(rng))
    frame.apply_gain(1 + rng.uniform(0, 0.2) * sample_fractal_noise(rng, frame.shape, rng.uniform(1, 30)))
    for _ in range(rng.choice([0, 1, 2, 8])):
        outline = sample_blob(
            rng, rng.normal(0, 5, 2), rng.uniform(1, 9), rng.choice([0, 0.15]), int(rng.choice([4, 48]))
        )
        frame.draw([outline], _sample_any_color(rng), 1, rng.uniform(0, 0.5))
        cable = sample_random_walk(rng, rng.normal(0, 9, 2), rng.uniform(0, 7), 30, 0.4)
        frame.draw([cable], _sample_any_color(rng), float(rng.choice([0, 1])), 0.1, rng.uniform(0.1, 1))
    for _ in range(rng.choice([0, 0, 1, 6])):
        bits = np.pad(np.pad(rng.integers(0, 2, (6, 6)), 1), 1, constant_values=1).repeat(4, 0).repeat(4, 1)
        marker = RgbaCanvas(cv2.cvtColor((20 + bits * 210).astype(np.uint8), cv2.COLOR_GRAY2RGBA), np.eye(2, 3))
        frame.composite_warped(
            marker,
            camera.compute_plane_transform(rng.normal(0, 7, 2), to_unit_vector(rng.uniform(0, 7))) * (0.15, 0.15, 1),
        )
    optics = sample_optics(rng, "clean" if rng.random() < 0.2 else "real")
    frame.pixels = cv2.multiply(frame.pixels, optics.compute_illumination(camera), scale=1 / 128)
    return optics.apply_camera_effects(frame, 0, rng)


def _sample_any_color(rng: Generator) -> np.ndarray:
    return np.clip(rng.uniform(10, 250) + rng.normal(0, rng.choice([10, 60]), 3), 0, 255)
