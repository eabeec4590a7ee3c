"""Text output of the commands: progress on stderr, which is also emitted as events, and a trial's results on stdout."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

import typer

from CataractAILib.core.progress import ProgressCallback
from CataractAILib.domain.summary import ScoreEstimate
from CataractAILib.domain.trial_directory import TrialDirectory
from CataractAILib.ipc.event_channel import get_event_writer
from CataractAILib.ipc.protocol import ProgressEvent

_LOG_INTERVAL_S = 10.0
_EVENT_INTERVAL_S = 1.0


def print_status(text: str) -> None:
    """Print the current activity on stderr, and emit it as a progress event with no fraction."""
    typer.echo(text, err=True)
    get_event_writer().write(ProgressEvent(text))


@contextmanager
def open_progress_bar() -> Iterator[ProgressCallback]:
    """Yield a callback that draws a bar if stderr is a terminal, and otherwise logs lines and emits events."""
    if not sys.stderr.isatty():
        yield _ProgressLogger()
        return

    from rich import console, progress

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
    )
    with progress.Progress(
        *columns, console=console.Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task_id = bar.add_task("", total=1, visible=False)
        yield lambda fraction, text: bar.update(task_id, completed=fraction, description=text, visible=True)


class _ProgressLogger:
    """A rate-limited `ProgressCallback` for a command whose stderr is not a terminal."""

    def __init__(self) -> None:
        self._last_log_time = -math.inf
        self._last_event_time = -math.inf

    def __call__(self, fraction: float, text: str) -> None:
        now = monotonic()
        if now - self._last_log_time >= _LOG_INTERVAL_S:
            self._last_log_time = now
            typer.echo(f"{fraction:4.0%} {text}", err=True)
        if now - self._last_event_time >= _EVENT_INTERVAL_S:
            self._last_event_time = now
            get_event_writer().write(ProgressEvent(text, float(fraction)))


def print_trial(directory: TrialDirectory, status: str = "", show_scores: bool = True) -> None:
    """Print a trial's overview, its notes, its scores if `show_scores`, and the path of its report."""
    from CataractAILib.report.sections import build_score_section, collect_notes
    from CataractAILib.scoring.stored_results import get_results

    summary = get_results(directory.summary())
    scores = build_score_section(summary)
    overview = [status, f"{summary['frames']} frames", f"{summary['duration']:.1f} s"]
    overview.append(f"alerts: {len(summary['alerts'])}" if summary["eye_in_view"] else "no eye in view")
    typer.echo(f"{summary['name']}: {', '.join(filter(None, overview))}")
    problems = summary["recording"].get("problems", []) if "recording" in summary else []
    for note in (*collect_notes(summary), *problems):
        typer.echo(f"  {note}")
    if summary["feedback_note"]:
        typer.echo(f"  {summary['feedback_note']}")
    if scores["withheld"]:
        typer.echo(f"  Scores withheld: {scores['withheld']}.")
    elif show_scores:
        title_width = max(len(estimate["title"]) for estimate in scores["criteria"].values())
        for number, estimate in scores["criteria"].items():
            typer.echo(f"  {number:>2}  {estimate['title']:<{title_width}}  {_format_estimate(estimate)}")
    typer.echo(f"  Report: {directory.report_path.absolute()}")


def _format_estimate(estimate: ScoreEstimate) -> str:
    if estimate["score"] is None:
        return f"withheld: {estimate['withheld']}"
    text = f"{estimate['score']}  ({estimate['low']} to {estimate['high']})"
    return f"{text}  provisional: the tear was not seen to go round" if estimate.get("provisional") else text
