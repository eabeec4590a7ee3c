"""A model's uncalibrated forecasts for one labeled trial, computed by the engine's own code."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from CataractAILib.core.constants import RISK_CLASSES
from CataractAILib.forecasting.track_network import OUTPUT_ROW_COUNT, TrackNetwork
from CataractAILib.forecasting.track_sampler import RATE_HZ
from CataractAILib.forecasting.windows import SampleClock
from CataractAILib.inference.models import Model
from CataractAILib.records import Interval
from CataractAITraining.forecasting.tracks.track import LabeledTrack, compute_targets


@dataclass(frozen=True)
class TrialForecasts:
    """One trial's logits over time, and its error labels."""

    trial: str
    participant: str
    errors: list[Interval]
    times: np.ndarray  # (n,), at most ten a second
    logits: np.ndarray  # (n, output rows, risk classes); NaN where there is no forecast

    @cached_property
    def has_forecast(self) -> np.ndarray:
        return np.asarray(~np.isnan(self.logits[:, 0, 0]))

    @cached_property
    def targets(self) -> np.ndarray:
        return compute_targets(self.times, self.errors)

    @cached_property
    def durations_s(self) -> np.ndarray:
        """The time for which each forecast was in effect, or zero where there is none."""
        return np.asarray(np.diff(self.times, append=self.times[-1:]) * self.has_forecast)


def forecast_track(model: Model, track: LabeledTrack) -> TrialForecasts:
    """Stream `track` through the model, and sample its logits at `RATE_HZ`."""
    network = TrackNetwork(model)
    clock = SampleClock(RATE_HZ)
    missing_logits = np.full((OUTPUT_ROW_COUNT, len(RISK_CLASSES)), np.nan, np.float32)
    times = []
    rows = []
    for time, observation in track.frames:
        logits = network.update(time, observation)
        if clock.advance(time):
            times.append(time)
            rows.append(missing_logits if logits is None else logits)
    return TrialForecasts(track.trial, track.participant, track.errors, np.array(times), np.array(rows))
