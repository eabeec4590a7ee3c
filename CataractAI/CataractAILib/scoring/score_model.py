"""A fitted score model and its evaluation: metrics -> normal scores -> ability -> level probabilities.

The fields of the dataclasses are the keys of score.json.
"""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import TypedDict

import numpy as np

from CataractAILib.domain.rubric import Rubric
from CataractAILib.errors import InputError
from CataractAILib.inference.models import Model
from CataractAILib.metrics.catalog import Metrics

SCORE_FILE = "score.json"
INTERVAL_COVERAGE = 0.9
QUARTILE_PERCENTILES = (25, 50, 75)
_SLOPE_UNCERTAINTY = 0.3  # weights are fitted on few participants, so uncertainty grows with distance from the mean
_MAX_SHORTFALL = 1.0  # in standard deviations; a tool's total further below its implied value was partly undetected
_PRIOR_INFORMATION = 0.3  # shrinks the skill that a few weak metrics imply toward 0

normal_cdf = np.vectorize(lambda z: 0.5 * math.erfc(-z / math.sqrt(2)), otypes=[float])


@dataclass(frozen=True)
class Feature:
    """Maps a metric to its normal score among the graded trials. It uses ranks, since metrics are skewed."""

    name: str
    knots: list[float]  # values of the metric, ascending
    normal_scores: list[float]  # the standard normal quantile of each knot
    usual: list[float]  # the metric's quartiles
    zero_is_missing: bool = False  # the step requires the tool, so 0 means that it was never detected
    may_be_partial: bool = False  # it counts only the frames in which one named tool was detected
    loading: float = 0.0  # its correlation with overall skill


@dataclass(frozen=True)
class CriterionModel:
    """An ordered probit: ability has mean `normal_scores @ weights` and deviation `spread`; `cuts` divide levels."""

    weights: list[float]
    cuts: list[float]
    spread: float
    withheld: str | None = None  # why its estimates may not be shown


@dataclass(frozen=True)
class ScoreModel:
    """The contents of score.json."""

    rubric: Rubric
    features: list[Feature]
    criteria: dict[str, CriterionModel]  # by criterion number

    def extract_features(self, metrics: Metrics) -> np.ndarray:
        """Return the value of each of `features` in `metrics`, with NaN for none."""
        return np.array([metrics.get(feature.name) for feature in self.features], dtype=float)

    def to_dict(self) -> dict[str, object]:
        return asdict(self) | {"rubric": self.rubric.to_dict()}


class LevelSummary(TypedDict):
    """Statistics of distributions over a rubric's levels."""

    score: np.ndarray  # the median level
    expected: np.ndarray  # the mean
    low: np.ndarray  # the bounds of the narrowest interval around the median with at least `INTERVAL_COVERAGE`
    high: np.ndarray


def read_score_model(model: Model) -> ScoreModel:
    """Parse the score.json of `model`. Raise `InputError` if it is malformed."""
    try:
        data = json.loads(model.read_file(SCORE_FILE))
        criteria = {number: CriterionModel(**fields) for number, fields in data["criteria"].items()}
        features = [Feature(**fields) for fields in data["features"]]
        return ScoreModel(Rubric.from_dict(data["rubric"]), features, criteria)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{model.directory / SCORE_FILE}: not a score model") from error


def compute_normal_scores(features: Sequence[Feature], values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Convert `values`, of shape (..., features) with NaN for none, to normal scores.

    Returns:
        The normal scores, 0 where a value is missing, and the mask of measured values.
    """
    normal_scores = np.zeros(values.shape)
    is_measured = np.zeros(values.shape, bool)
    for index, feature in enumerate(features):
        column = values[..., index]
        is_measured[..., index] = ~np.isnan(column) & ((column != 0) | (not feature.zero_is_missing))
        normal_scores[..., index] = np.interp(column, feature.knots, feature.normal_scores)
    return np.where(is_measured, normal_scores, 0.0), is_measured


def reconcile_normal_scores(
    features: Sequence[Feature], normal_scores: np.ndarray, is_known: np.ndarray, loadings: np.ndarray
) -> np.ndarray:
    """Correct `normal_scores`, of shape (..., features), for missed detections, using the skill that they imply.

    An unknown score is imputed from that skill. A tool's total is raised to within `_MAX_SHORTFALL` of it.
    """
    information = (is_known * loadings**2).sum(axis=-1, keepdims=True) + _PRIOR_INFORMATION
    weighted_sum = (is_known * normal_scores * loadings).sum(axis=-1, keepdims=True)
    implied_scores = loadings * weighted_sum / information
    max_shortfalls = np.array([_MAX_SHORTFALL if feature.may_be_partial else np.inf for feature in features])
    return np.where(is_known, np.maximum(normal_scores, implied_scores - max_shortfalls), implied_scores)


def compute_level_probabilities(
    ability: np.ndarray | float,
    cuts: np.ndarray | Sequence[float],
    spread: np.ndarray | float,
    cdf: Callable[[np.ndarray], np.ndarray] = normal_cdf,
) -> np.ndarray:
    """Return the probability of each level along a new last axis. `cuts` has its own last axis; the rest broadcast."""
    deviation = np.hypot(spread, _SLOPE_UNCERTAINTY * ability)
    distances = np.asarray(cuts) - np.asarray(ability)[..., None]
    cumulative = cdf(distances / deviation[..., None])
    return np.diff(cumulative, prepend=0.0, append=1.0, axis=-1)


def summarize_probabilities(probabilities: np.ndarray, levels: Sequence[int]) -> LevelSummary:
    """Summarize the distributions along the last axis of `probabilities`, which has one element per level."""
    scale = np.asarray(levels)
    zeros = np.zeros_like(probabilities[..., :1])
    cumulative = np.concatenate([zeros, probabilities.cumsum(axis=-1)], axis=-1)
    median_index = (cumulative[..., 1:-1] < 0.5).sum(axis=-1)
    low_indices, high_indices = np.triu_indices(len(scale))
    coverage = cumulative[..., high_indices + 1] - cumulative[..., low_indices]
    contains_median = (low_indices <= median_index[..., None]) & (median_index[..., None] <= high_indices)
    costs = high_indices - low_indices - coverage / 2  # the width, with ties broken by coverage
    best_index = np.where((coverage >= INTERVAL_COVERAGE) & contains_median, costs, np.inf).argmin(axis=-1)
    return {
        "score": scale[median_index],
        "expected": probabilities @ scale,
        "low": scale[low_indices[best_index]],
        "high": scale[high_indices[best_index]],
    }
