"""The calibration of the track-based forecaster on one setup."""

import json
from dataclasses import dataclass
from typing import Self, TypedDict

import numpy as np

from CataractAILib.core.constants import SIMULATOR_SETUP
from CataractAILib.inference.models import Model
from CataractAILib.perception.output_channels import sigmoid

CALIBRATION_FILE = "calibration.json"


class StoredCalibration(TypedDict):
    """One setup's entry in calibration.json: the fields of `ForecastCalibration`."""

    slopes: list[list[float]]
    intercepts: list[list[float]]
    alert_rates: list[tuple[float, float]]


@dataclass(frozen=True)
class ForecastCalibration:
    """Platt scaling from logits to probabilities, and the false-alert rate at each alert threshold."""

    slopes: list[list[float]]  # for each of the network's outputs
    intercepts: list[list[float]]
    alert_rates: list[tuple[float, float]]  # descending thresholds, each with a bound on false alerts per minute

    @classmethod
    def from_model(cls, model: Model, setup: str | None) -> Self:
        """Load the calibration for `setup`, or the simulator's if `model` does not cover it."""
        return cls(**read_calibrations(model)[str(setup) if model.covers_setup(setup) else SIMULATOR_SETUP])

    def compute_probabilities(self, logits: np.ndarray) -> np.ndarray:
        """Convert (..., output rows, risk classes) `logits` to probabilities."""
        probabilities = sigmoid(logits * self.slopes + self.intercepts)
        probabilities[..., 0] = probabilities.max(axis=-1)  # any error is at least as likely as each one
        return np.asarray(probabilities)

    def select_threshold(self, false_alerts_per_minute: float) -> float:
        """Return the lowest threshold within `false_alerts_per_minute`; infinity if there is none."""
        selected_threshold = np.inf
        for threshold, rate in self.alert_rates:
            if rate > false_alerts_per_minute or false_alerts_per_minute == 0:
                break
            selected_threshold = threshold
        return selected_threshold


def read_calibrations(model: Model) -> dict[str, StoredCalibration]:
    """Return the stored calibrations of `model`, by setup name."""
    return dict(json.loads(model.read_file(CALIBRATION_FILE)))
