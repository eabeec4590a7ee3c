"""Predicts a trial's final normal scores from an unfinished one, whose totals are only lower bounds."""

from collections.abc import Collection
from dataclasses import dataclass
from statistics import NormalDist

from CataractAILib.metrics.catalog import Metric
from CataractAILib.scoring.score_model import Feature

_STANDARD_NORMAL = NormalDist()


@dataclass(frozen=True)
class TrialCompletion:
    """Which parts of a trial have ended."""

    finished_steps: Collection[str]
    is_complete: bool  # the trial has ended, and has every step of the graded trials

    def is_final(self, metric: Metric) -> bool:
        """Return whether the value of `metric` can no longer change."""
        return self.is_complete if metric.step is None else metric.step in self.finished_steps

    def predict_final_normal_score(
        self, metric: Metric, feature: Feature, value: float, normal_score: float
    ) -> tuple[float, float]:
        """Return the mean and variance of the metric's normal score at the end of the trial."""
        if self.is_final(metric):
            return normal_score, 0.0
        if metric.kind == "average":
            return normal_score / 2, 0.75
        if metric.kind == "outcome" or value <= feature.knots[0]:
            return 0.0, 1.0
        # A total only increases, so its final normal score follows the normal truncated at the current one.
        mean = _STANDARD_NORMAL.pdf(normal_score) / (1 - _STANDARD_NORMAL.cdf(normal_score))
        return min(mean, feature.normal_scores[-1]), 1 - mean * (mean - normal_score)
