"""Random fields, colors and outlines from which the textures are built."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

type Color = tuple[float, float, float]
WHITE: Color = (255, 255, 255)
BLACK: Color = (0, 0, 0)


def sample_noise(rng: Generator, shape: tuple[int, ...], cell_count: float | tuple[float, float]) -> np.ndarray:
    """Sample smooth noise with a standard deviation of about 1, and `cell_count` features per axis."""
    rows, columns = cell_count if isinstance(cell_count, tuple) else (cell_count, cell_count)
    coarse = rng.standard_normal((int(rows) + 2, int(columns) + 2), dtype=np.float32)
    return np.asarray(cv2.resize(coarse, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC))


def sample_fractal_noise(
    rng: Generator, shape: tuple[int, ...], cell_count: float, roughness: float = 0.55
) -> np.ndarray:
    """Sample three octaves of smooth noise, each `roughness` times the amplitude of the previous one."""
    field = sample_noise(rng, shape, cell_count)
    for octave in (1, 2):
        field += roughness**octave * sample_noise(rng, shape, cell_count * 2.7**octave)
    return field


def smoothstep(values: np.ndarray, zero_edge: float, one_edge: float) -> np.ndarray:
    """Interpolate smoothly from 0 at `zero_edge` to 1 at `one_edge`. The edges may be in either order."""
    fraction = np.clip((values - np.float32(zero_edge)) / np.float32(one_edge - zero_edge), 0, 1)
    return np.asarray(fraction * fraction * (3 - 2 * fraction))


def sample_color(rng: Generator, palette: Sequence[Color], sigma: float = 0.1) -> np.ndarray:
    """Sample a color near one entry of `palette`, or between two entries."""
    first, second = np.array(palette, np.float32)[rng.integers(len(palette), size=2)]
    mixed = first + (second - first) * rng.random() ** 4 * 0.5
    gain = np.exp(rng.normal(0, sigma) + rng.normal(0, sigma / 2, 3))
    return np.clip(mixed * gain, 0, 255).astype(np.float32)


def to_unit_vector(angle: float | np.ndarray) -> np.ndarray:
    """Convert angles in radians to unit vectors along a new last axis."""
    return np.stack([np.cos(angle), np.sin(angle)], axis=-1)


def sample_direction(rng: Generator) -> np.ndarray:
    return to_unit_vector(rng.uniform(0, 2 * np.pi))


def sample_blob(
    rng: Generator, center: np.ndarray, radius: float, irregularity: float = 0.0, point_count: int = 48
) -> np.ndarray:
    """Sample a closed outline: a circle perturbed by harmonics in proportion to `irregularity`."""
    angles = np.linspace(0, 2 * np.pi, point_count, endpoint=False)
    harmonics = np.arange(2, 7)[:, None]
    amplitudes = rng.normal(0, irregularity * 2 / harmonics)
    phases = rng.uniform(0, 7, harmonics.shape)
    radii = radius * np.exp((amplitudes * np.cos(harmonics * angles + phases)).sum(axis=0))
    return np.asarray(center + to_unit_vector(angles) * radii[:, None])


def sample_random_walk(
    rng: Generator, start: np.ndarray, heading: float, length: float, heading_std: float, step_count: int = 12
) -> np.ndarray:
    """Sample a polyline whose heading changes at each step with the standard deviation `heading_std` radians."""
    headings = heading + np.cumsum(rng.normal(0, heading_std, step_count))
    return np.asarray(start + np.vstack([[0, 0], np.cumsum(to_unit_vector(headings), axis=0)]) * length / step_count)


def create_arc(center: np.ndarray, radius: float, start: float, sweep: float) -> np.ndarray:
    """Return a circular arc as a polyline. `start` and `sweep` are in radians."""
    return np.asarray(center + radius * to_unit_vector(np.linspace(start, start + sweep, 4 + int(abs(sweep) * 8))))


def create_ribbon(line: np.ndarray, widths: Sequence[float] | np.ndarray | float) -> np.ndarray:
    """Return the outline of a band of `widths` around the polyline `line`."""
    tangents = np.gradient(line, axis=0)
    normals = tangents[:, ::-1] * (-1, 1) / np.maximum(np.linalg.norm(tangents, axis=1, keepdims=True), 1e-9)
    offset = normals * np.reshape(widths, (-1, 1)) / 2
    return np.vstack([line + offset, (line - offset)[::-1]])
