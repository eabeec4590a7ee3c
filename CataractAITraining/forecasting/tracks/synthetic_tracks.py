"""Synthetic tracks: the simulator's ground truth with a model of the detector's noise, and no rendering.

They cost a hundredth of a rendered trial. Each samples its own frame rate and noise level, from below that of the
pretrained detector in the clean style to far above its level on real video.
"""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from CataractAILib.core.constants import CAPSULORHEXIS, LIMBUS_DIAMETER_MM
from CataractAILib.forecasting.observation import Observation
from CataractAITraining.forecasting.tracks.auxiliary_targets import compute_auxiliary_targets
from CataractAITraining.forecasting.tracks.track import LabeledTrack
from CataractAITraining.simulator.cohort import TrialPlan
from CataractAITraining.simulator.operation import Operation

FRAME_RATES = (5, 6, 10, 10, 15, 25, 30, 30, 60)
_LATE_START_PROBABILITY = 0.1
_NO_REFLEX_PROBABILITY = 0.25  # plastic eyes and dense cataracts have none to lose
_NO_TILT_PROBABILITY = 0.07  # box detectors measure neither tilt nor red reflex


def compute_true_observations(operation: Operation, times: np.ndarray) -> list[tuple[float, Observation | None]]:
    centers, tilts, tips, shafts = _compute_ground_truth(operation, times)
    return _build_observations(times, centers, tilts, np.zeros(len(times)), tips, shafts)


def generate_synthetic_track(plan: TrialPlan, variant: int = 0) -> LabeledTrack:
    """Return a noisy track of the plan's operation. Each `variant` has independent noise."""
    operation = plan.operate()
    rng = [plan.create_rng("observation"), *plan.create_rng("observation").spawn(variant)][variant]
    fps = float(rng.choice(FRAME_RATES))
    times = operation.compute_frame_times(fps)
    if rng.random() < _LATE_START_PROBABILITY:
        times = times[int(rng.uniform(0, 0.7) * len(times)) :]
    centers, tilts, tips, shafts = _compute_ground_truth(operation, times)
    noise_level = rng.lognormal(0, 0.5)

    def sample_noise(bias: float, drift: float, jitter: float) -> np.ndarray:
        """Return complex noise: a constant bias, a drift over about a second, and per-frame jitter."""
        white_noise = rng.standard_normal((2, len(times), 2)).view(complex)[..., 0]
        sigma_frames = fps * rng.uniform(0.2, 1.0)
        smooth_noise = gaussian_filter1d(white_noise[0], sigma_frames, mode="wrap") * np.sqrt(
            2 * np.sqrt(np.pi) * sigma_frames
        )
        amplitude = noise_level * rng.lognormal(0, 0.25)
        return np.asarray(
            amplitude * (bias * complex(*rng.normal(0, 1, 2)) + drift * smooth_noise + jitter * white_noise[1])
        )

    def sample_segments(rate_per_s: float, mean_duration_s: float) -> np.ndarray:
        mask = np.zeros(len(times), bool)
        for start in np.flatnonzero(rng.random(len(times)) < noise_level**2 * rate_per_s / fps):
            mask[start : start + 1 + int(rng.exponential(mean_duration_s) * fps)] = True
        return mask

    min_reflex = rng.uniform(0, 0.7) if rng.random() > _NO_REFLEX_PROBABILITY else 1.0
    reflexes = np.interp(np.abs(tilts), [7.5, 18], [1, min_reflex]) - rng.uniform(0, 0.08) * np.isfinite(tips)
    reflexes = np.clip(rng.uniform(0.1, 1) * (reflexes + sample_noise(0, 0.012, 0.003).real), 0, 1)
    tilts = tilts * rng.normal(1, 0.04) + sample_noise(0.7, 0.6, 0.4)
    tilts += sample_segments(0.03, 0.3) * sample_noise(3, 4, 1)  # another highlight is mistaken for the lamp's
    tilts[sample_segments(0.05, 0.3)] = np.nan
    if rng.random() < _NO_TILT_PROBABILITY:
        tilts = np.nan * tilts
        reflexes = 0 * reflexes
    scale = LIMBUS_DIAMETER_MM / 2 / operation.limbus_radius_mm * rng.normal(1, 0.012 * noise_level)
    tips = scale * (tips + sample_noise(0.03, 0.04, 0.04) + shafts * sample_noise(0.05, 0.05, 0.04).real)
    tips += sample_segments(0.04, 0.1) * shafts * np.abs(sample_noise(0, 1.0, 0.3))  # the end of a faint tool is missed
    tips[sample_segments(0.03, 0.3)] = np.nan
    shafts = shafts * np.exp(1j * sample_noise(0.03, 0.05, 0.03).real)
    frames = _build_observations(
        times, scale * (centers + sample_noise(0, 0.018, 0.007)), tilts, reflexes, tips, shafts
    )
    return LabeledTrack(plan.name, plan.participant, frames, operation.errors, compute_auxiliary_targets(operation))


def _compute_ground_truth(
    operation: Operation, times: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the eye's centers and tilts, and the tool's tips (NaN outside the eye) and shafts, as projected."""
    states = [operation.get_state_at(time) for time in times.tolist()]
    centers, tilts = np.array([[state.center_mm, state.tilt_deg] for state in states]).T
    tools = [state.working_tool if state.step == CAPSULORHEXIS else None for state in states]
    tips, shafts = np.array(
        [(tool.tip, tool.shaft) if tool and tool.inside_eye else (np.nan, 0j) for tool in tools], complex
    ).T
    tilt_directions = np.exp(1j * np.angle(tilts))
    foreshortening = (tips / tilt_directions).real * tilt_directions * (1 - np.cos(np.radians(np.abs(tilts))))
    return centers, tilts, tips - foreshortening, shafts


def _build_observations(times: np.ndarray, *columns: np.ndarray) -> list[tuple[float, Observation | None]]:
    """Pair `times` with observations whose fields are `columns`, in which NaN marks a missing value."""
    values = (np.where(np.isnan(column), np.array(None), column).tolist() for column in columns)
    return list(zip(times.tolist(), map(Observation, *values), strict=True))
