"""A trial's advice and scores as rich text. Each point of advice links to its time in the video."""

from collections.abc import Callable, Mapping, Sequence
from html import escape

import qt

from CataractAILib.domain.feedback import RANGE_TITLES, format_range_position, remove_unsupported_points
from CataractAILib.domain.formatting import format_duration, format_trial_notes
from CataractAILib.domain.summary import (
    FeedbackPoint,
    ReferenceComparison,
    ReferenceMeasurement,
    ScoreEstimate,
    TrialSummary,
)
from CataractAISlicer.formatting import format_number, format_score, get_short_title


class FeedbackView:
    """Displays a trial's feedback, and calls `on_link` with the time in seconds of a link that is clicked."""

    def __init__(self, on_link: Callable[[float], object]) -> None:
        self.widget = qt.QTextBrowser()
        self.widget.setOpenLinks(False)
        self.widget.setMinimumHeight(300)
        self.widget.connect("anchorClicked(QUrl)", lambda url: on_link(float(url.toString().removeprefix("#"))))
        self.show(None)

    def show(self, summary: TrialSummary | None) -> None:
        """Display the feedback in `summary`, or hide the widget if it is None."""
        self.widget.setVisible(summary is not None)
        if summary is not None:
            feedback = remove_unsupported_points(summary["feedback"])
            sections = [
                _format_notes(summary),
                _format_feedback_points("To practise", feedback["practise"]),
                _format_feedback_points("Strengths", feedback["strengths"]),
                _format_reference(feedback.get("reference")),
                _format_scores(summary["scores"]),
            ]
            self.widget.setHtml("".join(sections))


def _format_notes(summary: TrialSummary) -> str:
    notes = [*format_trial_notes(summary), *summary["notes"], summary.get("feedback_note")]
    if "incomplete" not in summary:
        notes.append("An earlier release analysed this trial. Press Analyse to check it for missing video.")
    return "".join(f"<p><i>{escape(note)}</i></p>" for note in notes if note)


def _format_feedback_points(heading: str, points: Sequence[FeedbackPoint]) -> str:
    return f"<h3>{heading}</h3>{''.join(map(_format_feedback_point, points))}" if points else ""


def _format_feedback_point(point: FeedbackPoint) -> str:
    low, high = map(format_number, point["range"])
    comparison = f"usually {low}–{high} in {RANGE_TITLES[point['range_of']]}"
    measurement = escape(f"{point['title']}: {format_number(point['value'])} {point['unit']} ({comparison})")
    time = point["time"]
    link = "" if time is None else f' <a href="#{time:.2f}">Watch at {format_duration(time)}</a>'
    return f'<p style="margin: 4px 0">{escape(point["text"])}<br><small>{measurement}{link}</small></p>'


def _format_reference(reference: ReferenceComparison | None) -> str:
    if reference is None:
        return ""
    rows = "".join(map(_format_reference_measurement, reference["measurements"]))
    return f"<h3>Compared with routine surgery</h3>{rows}<p><small>{escape(reference['source'])}</small></p>"


def _format_reference_measurement(measurement: ReferenceMeasurement) -> str:
    low, high = map(format_number, measurement["range"])
    text = (
        f"{measurement['title']}: {format_number(measurement['value'])} {measurement['unit']}, "
        f"{format_range_position(measurement)} the middle half of {measurement['operation_count']} operations "
        f"({low}–{high})"
    )
    return f'<p style="margin: 4px 0">{escape(text)}</p>'


def _format_scores(scores: Mapping[str, ScoreEstimate]) -> str:
    rows = "".join(_format_score_row(criterion_number, estimate) for criterion_number, estimate in scores.items())
    table = f'<table width="100%">{rows}</table><p><small>2 is novice and 5 competent; 90% interval.</small></p>'
    if any(estimate["score"] is not None and estimate.get("provisional") for estimate in scores.values()):
        table += "<p>Provisional: the tear was not seen to go most of the way round.</p>"
    withheld = [estimate for estimate in scores.values() if estimate["score"] is None]
    unique_reasons = dict.fromkeys(f"Withheld: {estimate['withheld']}. {estimate['enable']}" for estimate in withheld)
    notes = "".join(f"<p>{escape(reason)}</p>" for reason in unique_reasons)
    return f"<h3>ICO-OSCAR estimates</h3>{table if len(withheld) < len(scores) else ''}{notes}"


def _format_score_row(criterion_number: str, estimate: ScoreEstimate) -> str:
    title = get_short_title(criterion_number, estimate["title"])
    return f"<tr><td>{escape(title)}</td><td><b>{escape(format_score(estimate))}</b></td></tr>"
