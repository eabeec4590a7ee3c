"""Selects up to three strengths and three items to practice, each with its measurement, range and video time."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from CataractAILib.core.constants import CAPSULORHEXIS, STEPS, TITLES
from CataractAILib.domain.summary import Feedback, FeedbackPoint, Highlight, ReferenceComparison, ReferenceMeasurement
from CataractAILib.inference.manifest import ScoreManifest
from CataractAILib.inference.models import Model
from CataractAILib.metrics.catalog import Metrics
from CataractAILib.metrics.trial import get_metric_info
from CataractAILib.scoring.estimates import MIN_EYE_SEEN_PERCENT, create_measurement
from CataractAILib.scoring.feedback_topics import COHORT_TOPICS, ROUTINE_TOPICS, TOPICS, FeedbackTopic
from CataractAILib.scoring.reference_ranges import load_reference_ranges
from CataractAILib.scoring.score_model import QUARTILE_PERCENTILES, read_score_model

MAX_POINTS = 3
MIN_COHORT_SIZE = 5

type Highlights = Mapping[str, Highlight]  # by metric name


@dataclass(frozen=True)
class _Comparison:
    """A metric's value relative to a reference range."""

    topic: FeedbackTopic
    value: float
    deviation: float  # positive is worse; the magnitude exceeds 1 only outside `range`
    is_notable: bool  # whether the value is praised or criticized; never true within `range`
    range: list[float]
    range_of: Literal["cohort", "routine"]


def generate_feedback(
    metrics: Metrics,
    highlights: Highlights,
    model: Model | None,
    *,
    names_checked: bool,
    setup: str | None = None,
    cohort: Sequence[Metrics] = (),
) -> Feedback:
    """Return the topics on which the trial deviates most from its reference, which each point's `range_of` names.

    The reference is the graded trials of `model` if that covers `setup`, else `cohort` (the metrics of other trials
    on this setup), else the bundled ranges of routine surgery. Advice names a tool only if `names_checked`.
    """
    quartiles, cohort_steps = _compute_reference(model, setup, cohort)
    if quartiles:
        comparisons = _compare_with_cohort(metrics, highlights, quartiles, cohort_steps)
        return _select_points(comparisons, highlights, names_checked=names_checked)
    comparisons = _compare_with_routine_surgery(metrics, highlights)
    feedback = _select_points(comparisons, highlights, names_checked=names_checked)
    if comparisons:
        feedback["reference"] = _create_reference(comparisons)
    return feedback


def filter_feedback(feedback: Feedback, metrics: Metrics, highlights: Highlights) -> tuple[Feedback, str | None]:
    """Return the points of `feedback` that have a value and enough video, and a note on the topics with too little."""
    measured_topics = [topic for topic in TOPICS if metrics.get(topic.metric) is not None]
    supported_metrics = {topic.metric for topic in measured_topics if _has_enough_video(topic, metrics, highlights)}
    filtered = feedback.copy()
    filtered["strengths"] = [point for point in feedback["strengths"] if point["metric"] in supported_metrics]
    filtered["practise"] = [point for point in feedback["practise"] if point["metric"] in supported_metrics]
    shortfalls = [
        _format_shortfall(topic, metrics, highlights)
        for topic in measured_topics
        if topic.metric not in supported_metrics
    ]
    note = f"Too little was measured to advise on: {'; '.join(shortfalls)}." if shortfalls else None
    return filtered, note


def find_majority_steps(cohort: Sequence[Metrics]) -> set[str]:
    """Return the steps that more than half of the trials in `cohort` have, complete or not."""
    return {step for step in STEPS if 2 * sum(_has_step(metrics, step) for metrics in cohort) > len(cohort)}


def _has_step(metrics: Metrics, step: str) -> bool:
    return any((metrics.get(f"{step}_{name}") or 0) > 0 for name in ("duration_s", "eye_seen_percent"))


def _compute_reference(
    model: Model | None, setup: str | None, cohort: Sequence[Metrics]
) -> tuple[dict[str, list[float]], set[str]]:
    """Return the quartiles of the reference trials by metric name, and the steps that those trials have."""
    if model is not None and model.covers_setup(setup):
        quartiles = {feature.name: feature.usual for feature in read_score_model(model).features}
        if any(topic.metric in quartiles for topic in COHORT_TOPICS):
            return quartiles, set(model.get_manifest(ScoreManifest)["steps"])
    quartiles = {}
    for topic in COHORT_TOPICS:
        values = [value for metrics in cohort if (value := metrics.get(topic.metric)) is not None]
        if len(values) >= MIN_COHORT_SIZE:
            quartiles[topic.metric] = np.percentile(values, QUARTILE_PERCENTILES).round(4).tolist()
    return quartiles, find_majority_steps(cohort)


def _compare_with_cohort(
    metrics: Metrics, highlights: Highlights, quartiles: Mapping[str, Sequence[float]], cohort_steps: set[str]
) -> list[_Comparison]:
    has_cohort_steps = find_majority_steps([metrics]) == cohort_steps
    comparisons = []
    for topic, value in _iter_measured_topics(COHORT_TOPICS, metrics, highlights):
        metric = get_metric_info(topic.metric)
        is_comparable = metric.kind == "average" or metric.step is not None or has_cohort_steps
        if is_comparable and topic.metric in quartiles:
            low, _, high = quartiles[topic.metric]
            deviation = _compute_deviation(topic, value, quartiles[topic.metric])
            comparisons.append(_Comparison(topic, value, deviation, abs(deviation) > 1, [low, high], "cohort"))
    return comparisons


def _compare_with_routine_surgery(metrics: Metrics, highlights: Highlights) -> list[_Comparison]:
    """Compare a trial that has a capsulorhexis. Without one, its metrics may cover any part of an operation.

    The ranges cover all of `STEPS`. A trial with fewer has less time to drift, and a lower duration, so it is not
    praised, and its duration is compared only if that exceeds the limit even so.
    """
    if not _has_step(metrics, CAPSULORHEXIS):
        return []
    is_whole = metrics.get("duration_s") is not None and find_majority_steps([metrics]) == set(STEPS)
    comparisons = []
    for topic, value in _iter_measured_topics(ROUTINE_TOPICS, metrics, highlights):
        reference = load_reference_ranges()["metrics"][topic.metric]
        low, _, high = reference["quartiles"]
        is_notable = value > reference["limit"] or (is_whole and value < low)
        if is_whole or is_notable or get_metric_info(topic.metric).kind == "average":
            deviation = _compute_deviation(topic, value, reference["quartiles"])
            comparisons.append(_Comparison(topic, value, deviation, is_notable, [low, high], "routine"))
    return comparisons


def _iter_measured_topics(
    topics: Iterable[FeedbackTopic], metrics: Metrics, highlights: Highlights
) -> Iterator[tuple[FeedbackTopic, float]]:
    for topic in topics:
        value = metrics.get(topic.metric)
        if value is not None and _has_enough_video(topic, metrics, highlights):
            yield topic, value


def _compute_deviation(topic: FeedbackTopic, value: float, quartiles: Sequence[float]) -> float:
    low, median, high = quartiles
    scale = (high - median if value > median else median - low) or high - low
    sign = -1 if get_metric_info(topic.metric).better == "higher" else 1
    return (value - median) / scale * sign if scale else 0.0


def _select_points(comparisons: Iterable[_Comparison], highlights: Highlights, *, names_checked: bool) -> Feedback:
    notable = [comparison for comparison in comparisons if comparison.is_notable]
    strengths = []
    weaknesses = []
    for comparison in sorted(notable, key=lambda comparison: -abs(comparison.deviation)):
        highlight = highlights.get(comparison.topic.metric, {})
        if comparison.deviation > 0:
            advice = _format_advice(comparison.topic, highlight.get("tool") if names_checked else None)
            weaknesses.append(_create_point(comparison, advice, highlight.get("worst")))
        elif comparison.topic.strength is not None:
            strengths.append(_create_point(comparison, comparison.topic.strength, highlight.get("best")))
    return {"strengths": strengths[:MAX_POINTS], "practise": weaknesses[:MAX_POINTS]}


def _create_reference(comparisons: Iterable[_Comparison]) -> ReferenceComparison:
    ranges = load_reference_ranges()
    measurements: list[ReferenceMeasurement] = [
        {
            **create_measurement(comparison.topic.metric, comparison.value),
            "range": comparison.range,
            "limit": ranges["metrics"][comparison.topic.metric]["limit"],
            "operation_count": ranges["metrics"][comparison.topic.metric]["operation_count"],
        }
        for comparison in comparisons
    ]
    source = (
        f"The ranges are {ranges['description']}, from the first incision to the end of the capsulorhexis: "
        f"{ranges['credit']}. Only a value far above its range is criticised. A camera that is mounted off centre "
        "changes the distance off centre, but not the drift."
    )
    return {"source": source, "measurements": measurements}


def _create_point(comparison: _Comparison, text: str, time: float | None) -> FeedbackPoint:
    return {
        **create_measurement(comparison.topic.metric, comparison.value),
        "range": comparison.range,
        "range_of": comparison.range_of,
        "text": text,
        "time": time,
    }


def _format_advice(topic: FeedbackTopic, tool: str | None) -> str:
    if tool and topic.named_advice:
        return topic.named_advice.format(tool=TITLES[tool].lower())
    return topic.advice


def _get_measured_s(topic: FeedbackTopic, highlights: Highlights) -> float:
    return float(highlights.get(topic.metric, {}).get("measured_s", np.inf))


def _get_eye_seen_percent(topic: FeedbackTopic, metrics: Metrics) -> float:
    """Return 100 for an average: only a total is underestimated while the eye is not tracked."""
    metric = get_metric_info(topic.metric)
    percent = metrics.get(f"{metric.step}_eye_seen_percent" if metric.step else "eye_seen_percent")
    return 100.0 if percent is None or metric.kind == "average" else percent


def _has_enough_video(topic: FeedbackTopic, metrics: Metrics, highlights: Highlights) -> bool:
    is_long_enough = _get_measured_s(topic, highlights) >= topic.min_measured_s
    return is_long_enough and _get_eye_seen_percent(topic, metrics) >= MIN_EYE_SEEN_PERCENT


def _format_shortfall(topic: FeedbackTopic, metrics: Metrics, highlights: Highlights) -> str:
    title = get_metric_info(topic.metric).title.lower()
    measured_s = _get_measured_s(topic, highlights)
    if measured_s < topic.min_measured_s:
        return f"{title} ({measured_s:.1f} s of the {topic.min_measured_s:g} s needed)"
    return f"{title} (eye tracked for {_get_eye_seen_percent(topic, metrics):.0f}%, {MIN_EYE_SEEN_PERCENT}% needed)"
