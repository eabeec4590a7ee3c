"""The microscope's lamp and camera: illumination, specular reflections, defocus, color response and noise."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from CataractAILib.perception.tilt import CORNEAL_CENTER_DEPTH_MM
from CataractAITraining.simulator.rendering.camera import OrthographicCamera
from CataractAITraining.simulator.rendering.canvas import RgbaCanvas, blur_image
from CataractAITraining.simulator.rendering.patterns import (
    WHITE,
    sample_blob,
    sample_color,
    sample_direction,
    smoothstep,
)
from CataractAITraining.simulator.scene import Scene

_COLOR_CASTS = [(255, 255, 255), (255, 255, 255), (255, 240, 205), (255, 205, 150), (255, 205, 215), (215, 255, 210)]
_COLOR_CASTS += [(215, 230, 255), (255, 250, 200)]
_BLUR_MM_PER_MM_OUT_OF_FOCUS = 0.035


@dataclass(frozen=True)
class Optics:
    """The parameters of a microscope's lamp and camera."""

    spot_center_mm: np.ndarray
    spot_radius_mm: float
    spot_edge_mm: float
    lamp_gain: np.ndarray  # per channel, inside the illuminated spot
    ambient_gain: np.ndarray  # per channel, outside the spot
    black_level: np.ndarray
    gamma: float
    blur_mm: float
    sharpening: float
    grain: float
    glints_mm: tuple[np.ndarray, ...]  # outlines of the lamp's reflection in the cornea
    glare: float

    def compute_illumination(self, camera: OrthographicCamera) -> np.ndarray:
        """Return the per-pixel gain as uint8 RGBA, in which 128 represents 1."""
        coarse = RgbaCanvas(np.zeros((camera.height // 4, camera.width // 4, 4), np.uint8), np.zeros((2, 3)))
        coarse.transform = camera.compute_plane_transform(self.spot_center_mm, np.array([1.0, 0.0])) / 4
        distance = np.hypot(*coarse.compute_grid())
        spot = smoothstep(distance, self.spot_radius_mm + self.spot_edge_mm, self.spot_radius_mm - self.spot_edge_mm)
        gain = self.ambient_gain + (self.lamp_gain - self.ambient_gain) * spot[..., None]
        rgba_gain = cv2.cvtColor(cv2.convertScaleAbs(gain, alpha=128), cv2.COLOR_RGB2RGBA)
        return np.asarray(cv2.resize(rgba_gain, camera.size))

    def draw_lamp_reflection(self, frame: RgbaCanvas, camera: OrthographicCamera, scene: Scene) -> None:
        transform = camera.compute_plane_transform(np.zeros(2), np.array([1.0, 0.0]))
        transform[:, 2] = camera.compute_eye_transform(scene, CORNEAL_CENTER_DEPTH_MM)[:, 2]
        cornea = RgbaCanvas(frame.pixels, transform)
        cornea.draw(self.glints_mm, WHITE, self.glare, 0.2, line_mm=0.5)
        cornea.draw(self.glints_mm, WHITE, 1, 0.04)

    def apply_camera_effects(self, frame: RgbaCanvas, out_of_focus_mm: float, rng: Generator) -> np.ndarray:
        """Apply defocus, sharpening, gamma and noise to an illuminated frame, and return the RGB image."""
        blur_mm = np.hypot(self.blur_mm, out_of_focus_mm * _BLUR_MM_PER_MM_OUT_OF_FOCUS)
        image = blur_image(cv2.cvtColor(frame.pixels, cv2.COLOR_RGBA2RGB), blur_mm * frame.pixels_per_mm)
        if self.sharpening > 0:
            halo = blur_image(image, max(0.9, 0.09 * frame.pixels_per_mm))
            image = cv2.addWeighted(image, 1 + self.sharpening, halo, -self.sharpening, 0)
        levels = np.linspace(0, 1, 256)[:, None] ** self.gamma
        image = cv2.LUT(image, (self.black_level + (255 - self.black_level) * levels).astype(np.uint8)[None])
        noise = np.frombuffer(rng.bytes(image.size), np.uint8).reshape(image.shape)
        noise_gain = self.grain / 74  # the standard deviation of uniform bytes
        return np.asarray(cv2.addWeighted(image, 1, noise, noise_gain, -127.5 * noise_gain))


def sample_optics(rng: Generator, kind: str) -> Optics:
    """Sample a lamp and a camera for the render style `kind`."""
    if kind == "clean":
        lamp_gain = np.ones(3, np.float32)
        glints = (sample_blob(rng, np.zeros(2), 0.2),)
        return Optics(
            spot_center_mm=np.zeros(2),
            spot_radius_mm=12.5,
            spot_edge_mm=0.3,
            lamp_gain=lamp_gain,
            ambient_gain=lamp_gain * 0,
            black_level=lamp_gain * 0,
            gamma=1,
            blur_mm=0.01,
            sharpening=0,
            grain=0,
            glints_mm=glints,
            glare=0.1,
        )
    lamp_gain = sample_color(rng, _COLOR_CASTS, 0.04) / 255 * np.float32(rng.uniform(0.8, 1.35))
    ambient_ratio = rng.uniform(0.02, 0.25) if rng.random() < 0.45 else rng.uniform(0.4, 1)
    return Optics(
        spot_center_mm=rng.normal(0, 1.1, 2),
        spot_radius_mm=rng.uniform(8, 14) if ambient_ratio < 0.3 else rng.uniform(9, 20),
        spot_edge_mm=rng.uniform(1, 6),
        lamp_gain=lamp_gain,
        ambient_gain=lamp_gain * np.float32(ambient_ratio) * sample_color(rng, _COLOR_CASTS, 0.1) / 255,
        black_level=rng.uniform(0, 14) * sample_color(rng, [(60, 255, 90), (255, 255, 255), (120, 160, 255)]) / 200,
        gamma=rng.lognormal(0.05, 0.17),
        blur_mm=rng.uniform(0.01, 0.06),
        sharpening=rng.uniform(-0.8, 1.6),
        grain=rng.uniform(0.3, 3.5),
        glints_mm=_sample_glints(rng),
        glare=rng.uniform(0, 0.6),
    )


def _sample_glints(rng: Generator) -> tuple[np.ndarray, ...]:
    """Sample the reflections of one to three near-axis lamps, and occasionally of room lights."""
    count = int(rng.integers(1, 4))
    size = rng.uniform(0.1, 0.35)
    centers = rng.normal(0, 0.35, (count, 2))
    centers += rng.normal(0, 0.15, 2) - centers.mean(axis=0)
    glints = [sample_blob(rng, center, size * rng.uniform(0.7, 1.2), rng.uniform(0, 0.25), 12) for center in centers]
    glints += [
        sample_blob(rng, sample_direction(rng) * rng.uniform(0.8, 3.5), size / 2, 0.3, 8)
        for _ in range(rng.poisson(0.8))
    ]
    return tuple(glints)
