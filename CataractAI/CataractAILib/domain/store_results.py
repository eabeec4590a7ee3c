"""Results of the operations on a trial store. They are JSON-serializable, and cross from the engine to Slicer."""

from collections.abc import Sequence
from typing import TypedDict

type ChartColumns = dict[str, Sequence[float | str | None]]


class ImportResult(TypedDict):
    """The result of importing videos."""

    trials: dict[str, str]  # ids of the new trials, by name
    corrected: dict[str, str]  # ids of the trials whose trainee or date changed, by name
    skipped: list[str]  # names of the recordings that were already in the store
    failed: list[str]  # one error message for each input that failed
    needs_encoding: bool  # whether a table failed because its text encoding must be named
    notes: list[str]  # may contain paths, and are not stored


class ArchiveImportResult(TypedDict):
    """The result of importing a trainee's archive."""

    pseudonym: str
    trials: list[str]  # ids of the new trials


class TrialCharts(TypedDict):
    """The data of one trial's table and chart."""

    metrics: ChartColumns  # in Perk Tutor's layout
    time_series: ChartColumns  # the first column is the time


class LearningCurveChart(TypedDict):
    """The data of one trainee's learning curve."""

    title: str
    columns: ChartColumns  # the first column is the trial number
    point_columns: list[str]  # the columns to plot as points; the others are lines
    summary: str
