"""Computes scores and feedback from a trial's summary alone, so that a stored trial is rescored in milliseconds."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from CataractAILib.domain.summary import TrialSummary, UnscoredSummary
from CataractAILib.domain.trial_directory import TrialDirectory
from CataractAILib.errors import InputError
from CataractAILib.inference.models import Model, find_model
from CataractAILib.metrics.catalog import Metrics
from CataractAILib.metrics.trial import METRIC_VERSION
from CataractAILib.metrics.withholding import remove_unknown_values
from CataractAILib.report.page import write_report
from CataractAILib.scoring.estimates import estimate_scores
from CataractAILib.scoring.feedback import filter_feedback, generate_feedback
from CataractAILib.scoring.stored_results import add_completeness, get_highlight_times
from CataractAILib.scoring.withholding import Rejection, withhold_estimate


def rescore(
    directory: TrialDirectory,
    models_directory: Path | None = None,
    history: Sequence[TrialSummary] = (),
    cohort: Sequence[Metrics] = (),
) -> TrialSummary:
    """Score a stored trial again, and rewrite its summary and report. Neither its video nor its records are required.

    Args:
        directory: The trial.
        models_directory: Where to look for the score model before the default one.
        history: The trainee's previous trials, oldest first.
        cohort: The metrics of other trials on the same setup.
    """
    summary = directory.summary()
    with suppress(InputError, OSError):  # with no readable records, `add_scores` infers completeness from the summary
        summary = add_completeness(summary, directory.read_records())
    summary = add_scores(summary, find_model("score", models_directory), cohort)
    directory.write_summary(summary)
    write_report(directory, history, summary)
    return summary


def add_scores(summary: UnscoredSummary, model: Model | None, cohort: Sequence[Metrics] = ()) -> TrialSummary:
    """Return a copy of `summary` with the estimates and feedback of `model`, which replace any that it has."""
    summary = add_completeness(summary)
    names_checked = summary["names_checked"]
    metrics = remove_unknown_values(summary["metrics"], names_checked=names_checked)
    highlights = get_highlight_times(summary)
    scores = estimate_scores(
        model,
        metrics,
        summary["setup"],
        perception_id=summary["models"]["perception"],
        steps_seen={step["name"] for step in summary["steps"]},
        incomplete_reasons=summary["incomplete"].get("reasons"),
    )
    feedback = generate_feedback(
        metrics, highlights, model, names_checked=names_checked, setup=summary["setup"], cohort=cohort
    )
    feedback, feedback_note = filter_feedback(feedback, metrics, highlights)
    if metrics and (rejection := _check_measurement(summary)):
        scores = {number: withhold_estimate(estimate["title"], rejection) for number, estimate in scores.items()}
        feedback = {"strengths": [], "practise": []}
        feedback_note = None
    return {
        **summary,
        "models": summary["models"] | {"score": model.id if model else None},
        "scores": scores,
        "feedback": feedback,
        "feedback_note": feedback_note,
    }


def _check_measurement(summary: UnscoredSummary) -> Rejection | None:
    """Return a rejection if the stored metrics cannot be compared with any reference."""
    if not summary["has_times"]:
        return Rejection("the frame rate of the pictures is not known", "Analyse them again with --fps.")
    if summary["metric_version"] != METRIC_VERSION:
        return Rejection("the trial was measured with another version of the metrics", "Analyse it again.")
    return None
