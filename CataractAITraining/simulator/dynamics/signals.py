"""The simulation's time step, planar vector functions, and filtered noise for drift, tremor and attention."""

import cmath
import math
from collections.abc import Iterator

import numpy as np
import scipy  # imports `signal` lazily, which saves a second in commands that do not simulate

TICKS_PER_S = 60
TICK_S = 1 / TICKS_PER_S
_CHUNK_SIZE = 2048


def normalize(vector: complex) -> complex:
    """Return `vector` scaled to unit length, or +x for the zero vector."""
    return vector / abs(vector) if vector else 1 + 0j


def to_direction(degrees: float) -> complex:
    return cmath.rect(1.0, math.radians(degrees))


def compute_dot_product(first: complex, second: complex) -> float:
    return first.real * second.real + first.imag * second.imag


def generate_drift(rng: np.random.Generator, std: float, time_constant_s: float) -> Iterator[complex]:
    """Yield low-pass noise, one value per tick. Each component has the standard deviation `std`."""
    pole = math.exp(-TICK_S / time_constant_s)
    return _generate_filtered_noise(rng, std, [1.0, -2 * pole, pole**2])


def generate_tremor(rng: np.random.Generator, std: float, frequency_hz: float) -> Iterator[complex]:
    """Yield narrow-band noise around `frequency_hz`, one value per tick."""
    pole = math.exp(-TICK_S / 0.25)
    return _generate_filtered_noise(rng, std, [1.0, -2 * pole * math.cos(math.tau * frequency_hz * TICK_S), pole**2])


def _generate_filtered_noise(rng: np.random.Generator, std: float, denominator: list[float]) -> Iterator[complex]:
    """Yield white noise through an all-pole filter, without the first chunk, which holds the transient.

    The child generator is spawned on the call and not on first iteration, so that the order of spawning is fixed.
    """
    noise_rng = rng.spawn(1)[0]
    impulse_response = scipy.signal.lfilter([1.0], denominator, np.eye(1, 2 * _CHUNK_SIZE)[0])
    gain = std / np.linalg.norm(impulse_response)

    def generate_samples() -> Iterator[complex]:
        state = np.zeros(2, complex)
        is_settled = False
        while True:
            white_noise = noise_rng.standard_normal(2 * _CHUNK_SIZE).view(complex)
            chunk, state = scipy.signal.lfilter([gain], denominator, white_noise, zi=state)
            if is_settled:
                yield from chunk.tolist()
            is_settled = True

    return generate_samples()
