"""The dialogs of Export > Clip: the part of the trial, the overlay and the output file."""

import re
from dataclasses import asdict

from CataractAILib.core.constants import TITLES
from CataractAILib.domain.clip_selection import ClipSelection
from CataractAILib.domain.formatting import format_duration
from CataractAILib.domain.summary import TrialSummary
from CataractAILib.errors import InputError
from CataractAISlicer.logic.tutor import TutorLogic
from CataractAISlicer.widgets import dialogs
from CataractAISlicer.widgets.status_bar import StatusBar

_TIME_PATTERN = re.compile(r"(?:(\d+):(?=[0-5]\d(?!\d)))?(\d+(?:[.,]\d+)?)")


def export_clip(logic: TutorLogic, status_bar: StatusBar, trial_id: str) -> None:
    """Ask for a clip's parameters, and start its export unless the user cancels a dialog."""
    if logic.store.trial(trial_id).duration is None:
        raise InputError(f"Trial {trial_id} is unfinished. Analyse it, then export a clip.")
    if (selection := _ask_selection(logic.summary(trial_id))) is None:
        return
    overlay = dialogs.ask_choice("Draw the tracks and alerts?", [("Without overlay", False), ("With overlay", True)])
    if overlay is not None and (path := dialogs.ask_save_path(f"{trial_id}-clip.mp4", "Video (*.mp4)")):
        task = logic.export_clip(trial_id, path, **asdict(selection), overlay=overlay.value, replace=True)
        status_bar.monitor_task(task, lambda _: status_bar.show_message(f"Saved {path}"))


def parse_time(text: str) -> float:
    """Return the seconds of `text`, which is m:ss or a number of seconds."""
    if (match := _TIME_PATTERN.fullmatch(text)) is None:
        raise InputError(f"Expected a time such as 1:30 or 90, got {text!r}.")
    return 60 * int(match[1] or 0) + float(match[2].replace(",", "."))


def _ask_selection(summary: TrialSummary) -> ClipSelection | None:
    step_names = dict.fromkeys(step["name"] for step in summary["steps"])
    items: list[tuple[str, ClipSelection | None]] = [
        ("Highlights", ClipSelection(highlights=True)),
        *((TITLES[name], ClipSelection(step=name)) for name in step_names),
        ("Time span…", None),
        ("Whole trial", ClipSelection()),
    ]
    if (choice := dialogs.ask_choice("Which part of the trial?", items)) is None:
        return None
    return choice.value or _ask_span(summary["duration"])


def _ask_span(duration: float) -> ClipSelection | None:
    if (start_text := dialogs.ask_text("Start, as m:ss or seconds:", "0:00")) is None:
        return None
    start = parse_time(start_text)
    if (end_text := dialogs.ask_text("End, as m:ss or seconds:", format_duration(duration + 1))) is None:
        return None
    return ClipSelection(start=start, end=parse_time(end_text))
