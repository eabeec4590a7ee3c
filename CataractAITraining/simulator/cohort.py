"""Plans for a seeded cohort. Each trial has its own random streams, so it can be simulated independently."""

import math
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np

from CataractAITraining.simulator.dynamics.surgeon import sample_surgeon
from CataractAITraining.simulator.operation import Operation, StepSelection, simulate_operation

_TRIALS_PER_PARTICIPANT = 5
_FIRST_DATE = date(2026, 1, 5)
_DAYS_BETWEEN_TRIALS = 3
_RNG_PURPOSES = ("operation", "raters", "markers", "camera", "look", "observation")


@dataclass(frozen=True)
class TrialPlan:
    """The parameters that determine an operation. Render style, frame size and frame rate do not affect it."""

    seed: int
    participant_index: int
    trial_index: int  # the participant's number of previous trials
    steps: StepSelection = "all"

    @property
    def participant(self) -> str:
        return f"sim{self.seed}-p{self.participant_index + 1:02d}"

    @property
    def name(self) -> str:
        return f"{self.participant}-t{self.trial_index + 1:02d}"

    @property
    def date(self) -> str:
        return (_FIRST_DATE + timedelta(_DAYS_BETWEEN_TRIALS * self.trial_index)).isoformat()

    def create_rng(self, purpose: str) -> np.random.Generator:
        """Return this trial's independent random stream for `purpose`, one of `_RNG_PURPOSES`."""
        return np.random.default_rng(
            [self.seed, self.participant_index, 2, self.trial_index, _RNG_PURPOSES.index(purpose)]
        )

    def operate(self) -> Operation:
        """Simulate the planned operation."""
        surgeon = sample_surgeon(self.seed, self.participant_index, self.trial_index)
        return simulate_operation(surgeon, self.create_rng("operation"), self.steps)


def plan_cohort(trials: int, seed: int, people: int | None = None, steps: StepSelection = "all") -> list[TrialPlan]:
    """Assign `trials` trials to `people` participants in round-robin order.

    By default each participant has five trials. Different seeds have no participant in common.
    """
    participant_count = people or math.ceil(trials / _TRIALS_PER_PARTICIPANT)
    return [TrialPlan(seed, index % participant_count, index // participant_count, steps) for index in range(trials)]
