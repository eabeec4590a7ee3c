"""Applies the current withholding rules to a stored trial, from any release, before it is displayed or exported."""

from collections.abc import Iterable, Mapping

from CataractAILib.core.constants import CAPSULORHEXIS, STEPS
from CataractAILib.domain.feedback import remove_unsupported_points
from CataractAILib.domain.formatting import format_incomplete, format_reasons
from CataractAILib.domain.rubric import load_rubric
from CataractAILib.domain.summary import Highlight, ScoreEstimate, TrialSummary, UnscoredSummary
from CataractAILib.metrics.catalog import Metrics
from CataractAILib.metrics.completeness import PARTIAL_TEAR, STARTS_INSIDE, TRIAL_SCOPE, add_trial_scope
from CataractAILib.metrics.outcomes import has_full_tear
from CataractAILib.metrics.trial import assess_records, get_metric_info, withhold_totals
from CataractAILib.metrics.withholding import depends_on_frame_rate, remove_unknown_values
from CataractAILib.records import FrameRecord
from CataractAILib.scoring.feedback import filter_feedback
from CataractAILib.scoring.withholding import check_completeness, withhold_estimate

INCOMPLETE_COLUMN = "incomplete"
_NO_FRAME_RATE = "the frame rate of the images is not known (give --fps)"
_MIN_RECOGNITION_TIME_S = 1.0  # a step that is recognized sooner had its tool in the eye from the first frame


def add_completeness[Summary: UnscoredSummary](
    summary: Summary, records: Iterable[FrameRecord] | None = None
) -> Summary:
    """Return a copy of `summary` with its `incomplete` key, which format 1 trials of the first release lack.

    Their `records` reveal lost frames and a tool in the eye at either end; the summary alone reveals less.
    Any trial whose frame rate was assumed loses the metrics that depend on it.
    """
    summary = summary.copy()
    if "incomplete" not in summary:
        reasons = _infer_reasons(summary) if records is None else assess_records(records)
        measurement = withhold_totals(summary["metrics"], reasons)
        summary["metrics"] = measurement.metrics
        summary["incomplete"] = measurement.incomplete
    if not summary.get("has_times", True) and summary["metrics"]:
        _withhold_timed_metrics(summary)
    return summary


def get_results(summary: TrialSummary) -> TrialSummary:
    """Return a copy of `summary` with only the metrics, estimates and feedback that have a basis."""
    results = _filter_metrics(summary)
    if "feedback" not in results:  # not scored yet
        return results
    results["feedback"] = remove_unsupported_points(results["feedback"])
    if "feedback_note" in results:  # scored under the current withholding rules
        return results
    steps_by_criterion = {criterion.number: criterion.steps for criterion in load_rubric().criteria}
    reasons = results["incomplete"].get("reasons", {})
    results["scores"] = {
        number: _filter_estimate(estimate, steps_by_criterion.get(number, ()), results["metrics"], reasons)
        for number, estimate in results["scores"].items()
    }
    feedback, feedback_note = filter_feedback(results["feedback"], results["metrics"], get_highlight_times(results))
    results["feedback"] = feedback
    results["feedback_note"] = feedback_note
    return results


def get_metric_columns(summary: TrialSummary) -> dict[str, str | float | None]:
    """Return a trial's cells in a table of metrics: the `incomplete` text, then each metric."""
    results = _filter_metrics(summary)
    return {INCOMPLETE_COLUMN: format_incomplete(results["incomplete"]), **results["metrics"]}


def get_metric_reasons(results: TrialSummary) -> dict[str, str]:
    """Return why each withheld total of `get_results` is incomplete, by metric name."""
    reasons = results["incomplete"].get("reasons", {})
    text_by_scope = {scope: format_reasons({scope: reason}) for scope, reason in reasons.items()}
    text_by_scope[TRIAL_SCOPE] = format_reasons(reasons)
    return {name: text_by_scope[entry["scope"]] for name, entry in results["incomplete"].get("metrics", {}).items()}


def get_highlight_times(summary: UnscoredSummary) -> dict[str, Highlight]:
    """Return the trial's `moments`. Where the first release stored no `measured_s`, the step's duration bounds it."""
    partial_totals = {name: entry["seen"] for name, entry in summary["incomplete"].get("metrics", {}).items()}
    metrics = summary["metrics"] | partial_totals
    highlights: dict[str, Highlight] = {}
    for name, highlight in summary["moments"].items():
        prefix = next((f"{step}_" for step in STEPS if name.startswith(f"{step}_")), "")
        duration_s = metrics.get(f"{prefix}duration_s") or 0
        eye_seen_percent = metrics.get(f"{prefix}eye_seen_percent") or 0
        highlights[name] = {"measured_s": duration_s * eye_seen_percent / 100, **highlight}
    return highlights


def _filter_metrics(summary: TrialSummary) -> TrialSummary:
    """Return a copy of `summary` with None for each incomplete or unknown metric."""
    results = add_completeness(summary)
    results["metrics"] = remove_unknown_values(results["metrics"], names_checked=results.get("names_checked", True))
    return results


def _withhold_timed_metrics(summary: UnscoredSummary) -> None:
    """Withhold, in place, each metric that was computed from an assumed frame rate. No partial value is kept."""
    metrics = summary["metrics"]
    timed_names = [
        name for name, value in metrics.items() if value is not None and depends_on_frame_rate(get_metric_info(name))
    ]
    withheld_names = [*summary["incomplete"].get("metrics", {}), *timed_names]
    summary["metrics"] = metrics | dict.fromkeys(timed_names)
    summary["incomplete"] = {
        "reasons": {TRIAL_SCOPE: _NO_FRAME_RATE},
        "metrics": {name: {"scope": TRIAL_SCOPE, "seen": None} for name in withheld_names},
    }


def _infer_reasons(summary: UnscoredSummary) -> dict[str, str]:
    """Return the reason for each scope that `summary` shows to be incomplete, without the trial's records."""
    steps = summary.get("steps") or []
    reasons = {}
    if steps and steps[-1]["name"] == CAPSULORHEXIS and not has_full_tear(summary["metrics"]):
        reasons[CAPSULORHEXIS] = PARTIAL_TEAR
    if steps and steps[0]["name"] in STEPS and steps[0]["start"] < _MIN_RECOGNITION_TIME_S:
        reasons[steps[0]["name"]] = STARTS_INSIDE
    return add_trial_scope(reasons)


def _filter_estimate(
    estimate: ScoreEstimate, steps: Iterable[str], metrics: Metrics, incomplete_reasons: Mapping[str, str]
) -> ScoreEstimate:
    """Withhold `estimate` if one of its `steps` is incomplete; otherwise drop its measurements that have no value."""
    rejection = check_completeness(steps, incomplete_reasons)
    if rejection is not None and estimate["score"] is not None:
        return withhold_estimate(estimate["title"], rejection)
    measurements = [item for item in estimate["measurements"] if metrics.get(item["metric"]) is not None]
    return {**estimate, "measurements": measurements}
