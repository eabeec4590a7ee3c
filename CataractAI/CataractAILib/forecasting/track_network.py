"""Runs the track-based forecaster's recurrent network, one step for each sample."""

import numpy as np

from CataractAILib.core.constants import HORIZONS_S
from CataractAILib.errors import InputError
from CataractAILib.forecasting.observation import Observation
from CataractAILib.forecasting.track_features import FEATURE_COUNT, HISTORY_LENGTH, compute_track_features
from CataractAILib.forecasting.track_sampler import Sample, TrackSampler
from CataractAILib.inference.models import Model
from CataractAILib.inference.sessions import open_network

# The network's output has a column for each risk class, and these rows. Row h is the horizon of h seconds.
NOW = 0  # an error is in progress
OUTPUT_ROW_COUNT = 1 + len(HORIZONS_S)
NETWORK_FILE = "model.onnx"
WARM_UP_SAMPLES = 3
DROPOUT_S = 0.5  # alerts and present errors outlast a lost tip by this much


class TrackNetwork:
    """Holds the sampler, the feature window and the recurrent state for one trial."""

    def __init__(self, model: Model) -> None:
        self._network = open_network(model, NETWORK_FILE)
        feature_count = self._network.get_inputs()[0].shape[-1]
        if feature_count != FEATURE_COUNT:
            raise InputError(
                f"{model.directory}: this forecaster reads other track features than this release gives "
                f"(its input size is {feature_count}, expected {FEATURE_COUNT})"
            )
        self._state = np.zeros(self._network.get_inputs()[1].shape, np.float32)
        self._sampler = TrackSampler()
        self._logits: np.ndarray | None = None
        self.window = np.empty((0, HISTORY_LENGTH), complex)  # (columns, samples): the latest samples, oldest first

    def reset(self) -> None:
        """Discard the history. Forecasts resume after `WARM_UP_SAMPLES`."""
        self._sampler = TrackSampler()

    def update(self, time: float, observation: Observation | None) -> np.ndarray | None:
        """Return the latest (OUTPUT_ROW_COUNT, risk classes) logits, as the same object until there is a new sample.

        The result is None during the warm-up, and once the tip has been missing for `DROPOUT_S`.
        """
        samples = self._sampler.update(time, observation)
        for sample_index, sample in enumerate(samples, start=self._sampler.sample_count - len(samples)):
            self._logits = self._run_step(sample, is_first=sample_index == 0)
        is_current = self._sampler.sample_count >= WARM_UP_SAMPLES and time - self._sampler.tip_time <= DROPOUT_S
        return self._logits if is_current else None

    def _run_step(self, sample: Sample, *, is_first: bool) -> np.ndarray:
        column = np.array(sample)[:, None]
        if is_first:
            self.window = np.repeat(column, HISTORY_LENGTH, axis=1)
            self._state = np.zeros_like(self._state)
        self.window = np.concatenate([self.window[:, 1:], column], axis=1)
        inputs = {"features": compute_track_features(self.window)[None, None], "state": self._state}
        logits, self._state = self._network.run(None, inputs)
        return np.asarray(logits[0, 0])
