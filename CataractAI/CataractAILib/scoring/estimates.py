"""Estimates one trial's rubric scores. An estimate that has no basis is withheld, with the reason."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from CataractAILib.core.constants import CAPSULORHEXIS, LATER_STEP, STEPS, TITLES
from CataractAILib.domain.rubric import Criterion, load_rubric
from CataractAILib.domain.summary import Measurement, ScoreEstimate, ScoreMeasurement
from CataractAILib.inference.manifest import ScoreManifest
from CataractAILib.inference.models import Model
from CataractAILib.metrics.catalog import Metrics
from CataractAILib.metrics.outcomes import SHAPE_METRICS, has_full_tear
from CataractAILib.metrics.trial import METRIC_VERSION, get_metric_info
from CataractAILib.scoring.partial_trial import TrialCompletion
from CataractAILib.scoring.score_model import (
    Feature,
    ScoreModel,
    compute_level_probabilities,
    compute_normal_scores,
    read_score_model,
    reconcile_normal_scores,
    summarize_probabilities,
)
from CataractAILib.scoring.withholding import Rejection, check_completeness, withhold_estimate

MIN_EYE_SEEN_PERCENT = 70
MIN_MEASURED_FRACTION = 0.5  # of a criterion's weight, on metrics that the trial has
MAX_OUTLIER_FRACTION = 0.2  # of that weight, on metrics far outside the range of the graded trials
_MAX_LISTED_MEASUREMENTS = 3

_FIT_REMEDY = "Have experts grade about 25 trials by 5 or more people on this setup, then fit a score model to them."
_REFIT_REMEDY = "Analyse the graded trials again with the present models, then fit the score model again."
_MORE_GRADES_REMEDY = "Grade more trials, by more people of differing skill, and fit the score model again."
_UNFINISHED_TEAR = Rejection(
    "the tear was not seen to go most of the way round", "Complete the circle with the tip in view."
)


@dataclass(frozen=True)
class _TrialFeatures:
    """A trial as the input of a score model. Each array has one element per feature."""

    values: np.ndarray
    normal_scores: np.ndarray  # as predicted for the end of the trial
    variances: np.ndarray  # of that prediction
    is_final: np.ndarray
    is_measured: np.ndarray
    is_outlier: np.ndarray  # as 0.0 or 1.0


def estimate_scores(
    model: Model | None,
    metrics: Metrics,
    setup: str | None,
    perception_id: str | None,
    steps_seen: Collection[str],
    *,
    provisional: bool = False,
    incomplete_reasons: Mapping[str, str] | None = None,
) -> dict[str, ScoreEstimate]:
    """Return the estimate of each criterion, by criterion number.

    Args:
        model: The score model. With None, every estimate is withheld.
        metrics: The trial's metrics.
        setup: The trial's setup, which `model` must cover.
        perception_id: The id of the detector that produced `metrics`, on which `model` must have been fitted.
        steps_seen: The names of the recognized steps.
        provisional: Whether the last of `steps_seen` is still in progress.
        incomplete_reasons: The reason for each incomplete scope.
    """
    incomplete_reasons = incomplete_reasons or {}
    is_tear_complete = has_full_tear(metrics)
    metrics = {name: None if name in SHAPE_METRICS else value for name, value in metrics.items()}
    score_model = None if model is None else read_score_model(model)
    criteria = (load_rubric() if score_model is None else score_model.rubric).criteria
    if rejection := _check_model(model, metrics, setup, perception_id):
        return {criterion.number: _withhold_criterion(criterion, metrics, rejection) for criterion in criteria}
    assert model is not None
    assert score_model is not None
    manifest = model.get_manifest(ScoreManifest)

    steps = [step for step in STEPS if step in steps_seen]
    active_steps = steps[-1:] if provisional and LATER_STEP not in steps_seen else []
    is_tear_unfinished = (
        manifest["sees_completion"]
        and not is_tear_complete
        and steps[-1:] == [CAPSULORHEXIS]
        and CAPSULORHEXIS not in incomplete_reasons
    )
    if is_tear_unfinished:  # its totals are small because it was abandoned, so they count as still increasing
        active_steps = [CAPSULORHEXIS]
    completion = TrialCompletion(
        finished_steps=set(steps) - set(active_steps) - set(incomplete_reasons),
        is_complete=bool(steps)
        and not active_steps
        and not incomplete_reasons
        and set(manifest["steps"]) <= set(steps),
    )
    features = _compute_features(score_model, metrics, completion)

    estimates = {}
    for criterion in criteria:
        rejection = check_completeness(criterion.steps, incomplete_reasons)
        if rejection is None and is_tear_unfinished and not provisional and CAPSULORHEXIS in criterion.steps:
            rejection = _UNFINISHED_TEAR
        if rejection is None:
            rejection = _check_criterion(criterion, score_model, steps, provisional=provisional)
        if rejection is None:
            rejection = _check_features(criterion, score_model, features, metrics)
        if rejection is None:
            estimate = _estimate_criterion(criterion, score_model, features)
        else:
            estimate = _withhold_criterion(criterion, metrics, rejection)
        estimate["provisional"] = provisional or bool(active_steps)
        estimates[criterion.number] = estimate
    return estimates


def create_measurement(name: str, value: float) -> Measurement:
    """Return `value` with the title and unit of metric `name`."""
    metric = get_metric_info(name)
    return {"metric": name, "title": metric.title, "value": value, "unit": metric.unit}


def _check_model(
    model: Model | None, metrics: Metrics, setup: str | None, perception_id: str | None
) -> Rejection | None:
    """Return a rejection if `model` does not apply to the trial at all."""
    if not metrics:
        return Rejection("no eye in view", "Record with the whole eye in the microscope's view.")
    if model is None:
        return Rejection("there is no score model", _FIT_REMEDY)
    if setup is None:
        reason = "the trial names no setup, and a score model holds only on its own"
        return Rejection(reason, f"Name the setup. {_FIT_REMEDY}")
    manifest = model.get_manifest(ScoreManifest)
    if not model.covers_setup(setup):
        fitted_setups = ", ".join(manifest["setups"]) or "an unnamed setup"
        return Rejection(f"the score model was fitted on {fitted_setups}, not on {setup}", _FIT_REMEDY)
    if manifest["perception"] != perception_id:
        return Rejection("the score model was fitted on another perception model's measurements", _REFIT_REMEDY)
    if manifest["metric_version"] != METRIC_VERSION:
        return Rejection("the score model was fitted on another version of the metrics", _REFIT_REMEDY)
    return None


def _check_criterion(
    criterion: Criterion, score_model: ScoreModel, steps: Sequence[str], *, provisional: bool
) -> Rejection | None:
    """Return a rejection if the criterion's model failed validation, or if `steps` lacks the criterion's steps."""
    if reason := score_model.criteria[criterion.number].withheld:
        return Rejection(reason, _MORE_GRADES_REMEDY)
    missing_steps = [step for step in criterion.steps if step not in steps]
    has_some_steps = len(missing_steps) < len(criterion.steps)
    if steps and (not missing_steps or (provisional and has_some_steps)):
        return None
    subject = f"the {TITLES[missing_steps[0]].lower()} step" if missing_steps else "the first step"
    predicate = "has not begun" if provisional else "was not seen"
    return Rejection(f"{subject} {predicate}", "Record that step from its start.")


def _check_features(
    criterion: Criterion, score_model: ScoreModel, features: _TrialFeatures, metrics: Metrics
) -> Rejection | None:
    """Return a rejection if too much of the criterion's weight lies on missing values or on outliers."""
    prefixes = [f"{step}_" for step in criterion.steps] or [""]
    percentages = [metrics.get(f"{prefix}eye_seen_percent") for prefix in prefixes]
    eye_seen_percent = min(100.0 if percentage is None else percentage for percentage in percentages)
    absolute_weights = np.abs(score_model.criteria[criterion.number].weights)
    is_measurable = [feature.name not in SHAPE_METRICS for feature in score_model.features]
    final_weights = absolute_weights * features.is_final * is_measurable
    measured_weight = final_weights @ features.is_measured
    if eye_seen_percent < MIN_EYE_SEEN_PERCENT or measured_weight < MIN_MEASURED_FRACTION * final_weights.sum():
        return Rejection("too little of the trial was tracked", "Keep the eye in view, lit and in focus.")
    if final_weights @ features.is_outlier > MAX_OUTLIER_FRACTION * absolute_weights.sum():
        outlier = score_model.features[int(np.argmax(final_weights * features.is_outlier))]
        reason = f"the trial is far outside the graded trials ({get_metric_info(outlier.name).title.lower()})"
        return Rejection(reason, "Grade trials like it, and fit again.")
    return None


def _compute_features(score_model: ScoreModel, metrics: Metrics, completion: TrialCompletion) -> _TrialFeatures:
    features = score_model.features
    values = score_model.extract_features(metrics)
    normal_scores, is_measured = compute_normal_scores(features, values)
    definitions = [get_metric_info(feature.name) for feature in features]
    is_final = np.array([completion.is_final(metric) for metric in definitions], dtype=bool)
    loadings = np.array([feature.loading for feature in features])
    reconciled = reconcile_normal_scores(features, normal_scores, is_measured & is_final, loadings)
    normal_scores = np.where(is_final, reconciled, normal_scores)
    variances = np.ones(len(features))
    is_outlier = np.zeros(len(features))
    for index in np.flatnonzero(is_measured):
        normal_scores[index], variances[index] = completion.predict_final_normal_score(
            definitions[index], features[index], values[index], normal_scores[index]
        )
        is_outlier[index] = _is_outlier(features[index], values[index])
    return _TrialFeatures(values, normal_scores, variances, is_final, is_measured, is_outlier)


def _is_outlier(feature: Feature, value: float) -> bool:
    """Return whether `value` is beyond the graded range by its width, or under a third of a positive minimum."""
    low = feature.knots[0]
    high = feature.knots[-1]
    width = high - low
    return value > high + width or value < low - width or value < low / 3 < low


def _estimate_criterion(criterion: Criterion, score_model: ScoreModel, features: _TrialFeatures) -> ScoreEstimate:
    criterion_model = score_model.criteria[criterion.number]
    levels = list(score_model.rubric.levels)
    weights = np.array(criterion_model.weights)
    effects = weights * features.normal_scores
    # The metrics are correlated, so their uncertainties add nearly linearly, not in quadrature.
    feature_uncertainty = 0.5 * np.abs(weights) @ np.sqrt(features.variances)
    spread = np.hypot(criterion_model.spread, feature_uncertainty)
    probabilities = compute_level_probabilities(effects.sum(), criterion_model.cuts, spread)
    summary = summarize_probabilities(probabilities, levels)

    strongest_indices = np.argsort(-np.abs(effects * features.is_measured))[:_MAX_LISTED_MEASUREMENTS]
    measurements: list[ScoreMeasurement] = [
        {
            **create_measurement(score_model.features[index].name, float(features.values[index])),
            "effect": "raised" if effects[index] > 0 else "lowered",
            "usual": score_model.features[index].usual[::2],
        }
        for index in strongest_indices
        if effects[index] and features.is_measured[index]
    ]
    return {
        "title": criterion.title,
        "score": summary["score"].item(),
        "expected": round(summary["expected"].item(), 2),
        "low": summary["low"].item(),
        "high": summary["high"].item(),
        "probabilities": {
            str(level): round(float(probability), 3) for level, probability in zip(levels, probabilities, strict=True)
        },
        "measurements": measurements,
    }


def _withhold_criterion(criterion: Criterion, metrics: Metrics, rejection: Rejection) -> ScoreEstimate:
    """Return a withheld estimate that lists the metrics which the rubric associates with `criterion`."""
    measurements: list[ScoreMeasurement] = [
        {**create_measurement(name, value)}
        for name in criterion.measurements
        if (value := metrics.get(name)) is not None
    ]
    return withhold_estimate(criterion.title, rejection, measurements)
