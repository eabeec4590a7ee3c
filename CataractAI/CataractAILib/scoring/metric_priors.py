"""Prior knowledge about the metrics: their missing values, direction, and relevance to each criterion."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from CataractAILib.core.constants import CAPSULORHEXIS_TOOLS
from CataractAILib.domain.rubric import Criterion
from CataractAILib.metrics.bounding_box import LENS
from CataractAILib.metrics.catalog import Metric
from CataractAILib.scoring.score_model import QUARTILE_PERCENTILES, Feature

_MAX_KNOT_COUNT = 41
_MIN_SAMPLE_COUNT = 4
_SIGNS = {"lower": -1.0, "higher": 1.0, None: 0.0}


def fit_features(metrics: Sequence[Metric], values: np.ndarray) -> tuple[list[Feature], list[int]]:
    """Return a feature for each metric that varies in `values`, and the column index of each."""
    features = []
    columns = []
    for column, metric in enumerate(metrics):
        is_tool_total = metric.tool is not None and metric.kind == "total"
        zero_is_missing = is_tool_total and metric.tool != "forceps"  # only the toothed forceps are optional
        samples = values[:, column]
        samples = np.sort(samples[~np.isnan(samples) & ((samples != 0) | (not zero_is_missing))])
        if len(samples) < _MIN_SAMPLE_COUNT or samples[0] == samples[-1]:
            continue
        knots = np.unique(samples[np.linspace(0, len(samples) - 1, _MAX_KNOT_COUNT).round().astype(int)])
        mid_ranks = (np.searchsorted(samples, knots, "left") + np.searchsorted(samples, knots, "right")) / 2
        normal_scores = ndtri(mid_ranks / len(samples))
        normal_scores -= np.interp(samples, knots, normal_scores).mean()
        quartiles = np.percentile(samples, QUARTILE_PERCENTILES).round(4).tolist()
        missing_value_flags = zero_is_missing, is_tool_total and not metric.robust
        features.append(
            Feature(metric.name, knots.tolist(), normal_scores.round(4).tolist(), quartiles, *missing_value_flags)
        )
        columns.append(column)
    return features, columns


def compute_general_direction(metrics: Sequence[Metric]) -> np.ndarray:
    """Return each metric's expected signed association with overall skill."""
    return np.array([_SIGNS[metric.better] * _get_importance(metric) for metric in metrics])


def compute_criterion_direction(metrics: Sequence[Metric], criterion: Criterion) -> np.ndarray:
    """Return the same for `criterion`: strong for its measurements, and weak for its steps and tools."""

    def get_relevance(metric: Metric) -> float:
        if metric.name in criterion.measurements:
            return 1.0
        return 0.15 * (metric.tool in criterion.tools if metric.tool else metric.step in criterion.steps)

    return np.array([_SIGNS[metric.better] * get_relevance(metric) for metric in metrics])


def _get_importance(metric: Metric) -> float:
    if metric.tool and metric.robust:
        return 0.4  # from the tracker, and largely a repeat of what the video shows
    if metric.tool in CAPSULORHEXIS_TOOLS:
        return 1.25  # the hardest step, and the longest, so the best measured
    if metric.tool == LENS and metric.kind == "total":
        return 0.75
    return 0.4 if metric.step and not metric.tool and metric.kind != "outcome" else 1.0
