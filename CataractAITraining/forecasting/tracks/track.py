"""One labeled trial as the forecaster observes it, and the training examples built from it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from CataractAILib.core.constants import HORIZONS_S
from CataractAILib.forecasting.observation import Observation, extract_observation
from CataractAILib.forecasting.track_features import HISTORY_LENGTH, compute_track_features
from CataractAILib.forecasting.track_network import DROPOUT_S
from CataractAILib.forecasting.track_sampler import RATE_HZ, TIP_AGE, Sample, TrackSampler
from CataractAILib.forecasting.windows import compute_current_labels, compute_horizon_labels
from CataractAILib.formats.error_labels import POINT_ERRORS
from CataractAILib.records import FrameRecord, Interval

_POINT_ERROR_DURATION_S = 0.7  # a corner becomes visible only just after it is torn


@dataclass(frozen=True)
class LabeledTrack:
    """One trial's timestamped observations and its error labels."""

    trial: str
    participant: str
    frames: list[tuple[float, Observation | None]]
    errors: list[Interval]
    auxiliary_targets: np.ndarray | None = None  # of a simulated trial, at every tick from its start


@dataclass(frozen=True)
class TrackExample:
    """One uninterrupted segment of samples, as network input and targets."""

    times: np.ndarray  # (n,)
    features: np.ndarray  # (n, features)
    targets: np.ndarray  # (n, output rows, risk classes)
    has_tip: np.ndarray  # (n,)
    auxiliary_targets: np.ndarray  # (n, auxiliary targets)


def extract_observations(records: Iterable[FrameRecord]) -> list[tuple[float, Observation | None]]:
    return [(record.time, extract_observation(record)) for record in records]


def build_examples(track: LabeledTrack) -> list[TrackExample]:
    """Return one example for each segment of sampling. A long absence of the tool ends a segment."""
    assert track.auxiliary_targets is not None, "only simulated trials are trained on"
    sampler = TrackSampler()
    segments: list[list[tuple[float, Sample]]] = []
    for time, observation in track.frames:
        samples = sampler.update(time, observation)
        if samples and sampler.sample_count == len(samples):
            segments.append([])
        for offset, sample in enumerate(samples, start=1 - len(samples)):
            segments[-1].append((time + offset / RATE_HZ, sample))
    return [_build_example(segment, track.errors, track.auxiliary_targets) for segment in segments]


def compute_targets(times: np.ndarray, errors: Sequence[Interval]) -> np.ndarray:
    """Return the label of each of the network's outputs, as (times, output rows, risk classes)."""
    extended_errors = [
        Interval(error.name, error.start, error.end + _POINT_ERROR_DURATION_S * (error.name in POINT_ERRORS))
        for error in errors
    ]
    return np.stack(
        [
            compute_current_labels(extended_errors, times),
            *(compute_horizon_labels(errors, times, horizon) for horizon in HORIZONS_S),
        ],
        axis=1,
    )


def _build_example(
    segment: list[tuple[float, Sample]], errors: Sequence[Interval], auxiliary_targets: np.ndarray
) -> TrackExample:
    times = np.array([time for time, _ in segment])
    samples = np.array([sample for _, sample in segment])
    windows = sliding_window_view(np.pad(samples, ((HISTORY_LENGTH - 1, 0), (0, 0)), "edge"), HISTORY_LENGTH, axis=0)
    has_tip = samples[:, TIP_AGE].real <= DROPOUT_S
    ticks = np.clip(np.round(times * RATE_HZ).astype(int), 0, len(auxiliary_targets) - 1)
    return TrackExample(
        times, compute_track_features(windows), compute_targets(times, errors), has_tip, auxiliary_targets[ticks]
    )
