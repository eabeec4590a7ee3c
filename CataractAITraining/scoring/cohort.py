"""A cohort of graded trials, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from CataractAILib.domain.rubric import Rubric
from CataractAITraining.datasets.splits import assign_folds

MIN_PARTICIPANT_COUNT = 3
MAX_FOLD_COUNT = 20


@dataclass(frozen=True)
class Cohort:
    """The metrics and the experts' ratings of a set of trials."""

    rubric: Rubric
    trials: list[str]
    participants: np.ndarray  # (trials,), each trial's participant as 0, 1, 2, ...
    metric_names: list[str]
    values: np.ndarray  # (trials, metrics), NaN for none
    ratings: np.ndarray  # (trials, criteria), the raters' mean, NaN where not assessed
    ratings_by_rater: np.ndarray | None = None  # (raters, trials, criteria)
    setups: list[str] = field(default_factory=list)  # by trial, "" for unnamed
    notes: list[str] = field(default_factory=list)  # what was excluded when the tables were read
    grading_order: list[int] = field(default_factory=list)  # the graded trials' indices, in the scores table's order

    @property
    def scores(self) -> np.ndarray:
        """The (trials, criteria) integer scores."""
        return round_up(self.ratings)

    @property
    def participant_count(self) -> int:
        return len(np.unique(self.participants))

    def select_metrics(self, names: Sequence[str]) -> Self:
        columns = [self.metric_names.index(name) for name in names]
        return replace(self, metric_names=list(names), values=self.values[:, columns])

    def create_folds(self) -> list[np.ndarray]:
        """Return each fold's mask of held-out trials: one participant, or several beyond `MAX_FOLD_COUNT`."""
        participants = self.participants.tolist()
        fold_by_participant = assign_folds(participants, MAX_FOLD_COUNT)
        trial_folds = np.array([fold_by_participant[participant] for participant in participants])
        return [trial_folds == fold for fold in np.unique(trial_folds)]


def round_up(ratings: np.ndarray) -> np.ndarray:
    """Round the raters' mean up to an integer score, as in Hisey et al."""
    return np.asarray(np.ceil(ratings - 1e-6))


def average_ignoring_nan(values: np.ndarray, axis: int) -> np.ndarray:
    """Compute `np.nanmean`, without its warning for a slice that is all NaN."""
    count = (~np.isnan(values)).sum(axis=axis)
    return np.asarray(np.nansum(values, axis=axis) / np.where(count, count, np.nan))
