"""The trial report: one HTML page that needs no script, no other file and no network."""

import math
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

import jinja2

from CataractAILib.core.constants import LIMBUS_DIAMETER_MM, SIMULATOR_SETUP, TARGET_DIAMETER_MM, TITLES
from CataractAILib.core.files import write_text
from CataractAILib.domain.feedback import RANGE_TITLES, format_range_position
from CataractAILib.domain.formatting import format_duration
from CataractAILib.domain.summary import TrialSummary
from CataractAILib.domain.trial_directory import TrialDirectory
from CataractAILib.domain.trial_title import get_title
from CataractAILib.report import sections
from CataractAILib.report.figures import MAX_PATH_RADIUS_MM, read_figures
from CataractAILib.report.progress import build_progress_charts
from CataractAILib.report.validation import validate_summary
from CataractAILib.scoring.stored_results import get_results


def write_report(
    trial_directory: TrialDirectory,
    history: Sequence[TrialSummary] = (),
    summary: TrialSummary | None = None,
    *,
    validate: bool = True,
) -> None:
    """Render the trial's report.html.

    Args:
        trial_directory: The trial.
        history: The trainee's previous trials, oldest first.
        summary: The contents of trial.json, if the caller has them already.
        validate: False if the caller has just computed `summary` and figures.json, which saves importing pydantic.

    Raises:
        InputError: A stored summary or figures.json is damaged. Any other exception is a programming error.
    """
    summary = summary or trial_directory.summary()
    if validate:
        validate_summary(summary, trial_directory.summary_path)
    for previous in history:
        validate_summary(previous, f"trial.json of the earlier trial {previous.get('name')}")
    figures = read_figures(trial_directory.figures_path, validate=validate)
    summary = get_results(summary)
    page = _load_template().render(
        trial=summary,
        title=get_title(summary),
        figures=figures,
        is_simulated=summary["setup"] == SIMULATOR_SETUP,
        notes=sections.collect_notes(summary),
        scores=sections.build_score_section(summary),
        events=sections.collect_events(summary),
        ticks=sections.compute_time_ticks(summary["duration"]),
        tables=sections.build_measurement_tables(summary["metrics"], summary["incomplete"].get("metrics", ())),
        progress=build_progress_charts(summary, history),
    )
    write_text(trial_directory.report_path, page)


def format_quantity(value: float | str | None, unit: str = "") -> str:
    """Format `value` and `unit` with about three significant digits and no exponent."""
    if value is None:
        return "–"
    if isinstance(value, str):
        return value
    decimals = 0 if value == int(value) else min(2, max(0, 2 - math.floor(math.log10(abs(value)))))
    space = "" if unit in ("", "%", "°") else "\u00a0"
    return f"{value:,.{decimals}f}{space}{unit}".replace("-", "−", value < 0)


def _format_points(path: Iterable[Sequence[float]]) -> str:
    return " ".join(f"{x:.2f},{y:.2f}" for x, y in path)


@cache
def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        undefined=jinja2.StrictUndefined,
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "format_duration": format_duration,
        "format_points": _format_points,
        "format_quantity": format_quantity,
        "format_range_position": format_range_position,
        "round_for_display": sections.round_for_display,
    }
    environment.globals |= {
        "titles": TITLES,
        "range_titles": RANGE_TITLES,
        "limbus_radius_mm": LIMBUS_DIAMETER_MM / 2,
        "max_path_radius_mm": MAX_PATH_RADIUS_MM,
        "default_target_mm": TARGET_DIAMETER_MM,
    }
    return environment.get_template("report.html")
