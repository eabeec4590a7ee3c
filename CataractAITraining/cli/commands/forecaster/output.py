"""The terminal output of the forecaster commands."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import typer

from CataractAILib.cli.terminal import print_status

if TYPE_CHECKING:
    from CataractAITraining.forecasting.pixels.results import AucRow
    from CataractAITraining.forecasting.tracks.results import ForecastMetrics


def print_progress_line(_fraction: float, text: str) -> None:
    """Print every progress report on its own line, since a bar would overwrite estimates and epoch results."""
    print_status(text)


def print_aucs(rows: Sequence["AucRow"]) -> None:
    """Print the AUC for any error at each horizon."""
    for row in rows:
        if row["class"] != "any":
            continue
        if row["auc"] is None:
            typer.echo(f"Horizon {row['horizon']} s: no AUC, which needs moments with and without an error")
        else:
            interval = "" if row["low"] is None else f" (95% by video: {row['low']:.3f} to {row['high']:.3f})"
            typer.echo(f"Horizon {row['horizon']} s: overall AUC {row['auc']:.3f}{interval}")


def print_forecast_metrics(metrics: "ForecastMetrics") -> None:
    """Print the track-based forecaster's main metrics, one on each line."""
    alerts = metrics["alerts"]
    lines: dict[str, Sequence[float | None]] = {
        "Trials, people, errors": [metrics["trials"], metrics["people"], metrics["errors"]],
        "AUC of any error in 1–2 s": [metrics["auc"]["any"]],
        "  95% interval": metrics["auc_interval"] or [None],
        "  with no error under way": [metrics["auc_with_no_error_under_way"]],
        "  if the present state persists": [metrics["present_state_persists"]["auc"]],
        "Calibration error": [metrics["calibration_error"]],
        "Share of errors announced 1–5 s ahead": [alerts["recall"]],
        "False alerts a minute": [alerts["false_alerts_per_minute"]],
        "Share of error-free time with an alert on": [alerts["share_of_error_free_time_on"]],
    }
    for title, values in lines.items():
        typer.echo(f"{title:<44}{', '.join('unknown' if value is None else str(value) for value in values)}")
