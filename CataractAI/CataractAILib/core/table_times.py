"""Reads the `start` and `end` columns of a table as seconds into a video."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING

from CataractAILib.core.table_files import HOUR_MINUTE_SUFFIX
from CataractAILib.core.tables import RowLabel, get_headings, log_table_note, normalize_heading, parse_numbers
from CataractAILib.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_SYNONYMS = {"start": ("start", "begin", "onset", "from"), "end": ("end", "stop", "finish", "to")}
_MINUTE_SECOND_UNITS = ("mm_ss", "m_ss", "min_sec", "min_s")
_SECONDS_PER_UNIT = {
    **dict.fromkeys(("", "s", "sec", "secs", "seconds", "hh_mm_ss", "h_mm_ss", *_MINUTE_SECOND_UNITS), 1.0),
    **dict.fromkeys(("min", "mins", "minutes"), 60.0),
    **dict.fromkeys(("ms", "msec", "milliseconds"), 0.001),
}
# Heading key -> (column, unit). A heading with a unit precedes "Start time", which may be the time of day.
_TIME_HEADINGS = {
    normalize_heading(f"{pattern.format(word)} {unit and preposition} {unit}"): (column, unit)
    for column, words in _SYNONYMS.items()
    for word, unit, preposition, pattern in product(
        words,
        sorted(_SECONDS_PER_UNIT, key=lambda unit: not unit),
        ("", "in"),
        ("{}", "{} time", "{}time", "time {}", "video {}"),
    )
}
TIME_ALIASES = {key: column for key, (column, _) in _TIME_HEADINGS.items()}

_CLOCK = re.compile(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]\d(?:[.,]\d+)?)")
_WITH_UNITS = re.compile(
    r"(?=\d)(?:(\d+) ?h ?)?(?:(\d+) ?m(?:in)? ?)?(?:(\d+(?:[.,]\d+)?) ?s(?:ec)?)?", flags=re.IGNORECASE
)
_END_TOLERANCE_S = 1.0  # users round the end of a video up


@dataclass(frozen=True)
class TimeCell:
    """A parsed time. A spreadsheet stores a typed 0:20 as 20 minutes, so a time with zero seconds is ambiguous."""

    row: RowLabel
    column: str
    text: str
    seconds: float  # as stored; NaN if blank
    may_be_shifted: bool = False  # its hours and minutes may have been typed as minutes and seconds

    @property
    def is_hour_minute(self) -> bool:
        return self.may_be_shifted and self.text.endswith(HOUR_MINUTE_SUFFIX)


def parse_time_columns(table: pd.DataFrame) -> dict[RowLabel, tuple[TimeCell, TimeCell]]:
    """Parse each row's `start` and `end`: a number in the heading's unit, 1:30, 0:01:30 or 1m30s."""
    starts = _parse_time_column(table, "start")
    ends = _parse_time_column(table, "end")
    return {start.row: (start, end) for start, end in zip(starts, ends, strict=True)}


def resolve_times(path: object, cells: Sequence[TimeCell], get_duration_s: Callable[[], float | None]) -> list[float]:
    """Return the seconds of `cells`, which refer to one video. Its duration resolves ambiguous cells."""
    stored_seconds = [cell.seconds for cell in cells]
    ambiguous_cells = [cell for cell in cells if cell.may_be_shifted]
    if not ambiguous_cells:
        return stored_seconds
    shifted_seconds = [cell.seconds / 60 if cell.may_be_shifted else cell.seconds for cell in cells]
    duration_s = get_duration_s()
    latest = max(ambiguous_cells, key=lambda cell: cell.seconds)
    location = f"{path}, row {latest.row}: {latest.column} is {latest.text.removesuffix(HOUR_MINUTE_SUFFIX)}"
    if duration_s is not None and latest.seconds / 60 <= duration_s + _END_TOLERANCE_S < latest.seconds:
        log_table_note(f"{location}, read as {latest.seconds / 60:g} s because the video lasts {duration_s:.0f} s")
        return shifted_seconds
    if any(cell.is_hour_minute for cell in ambiguous_cells):
        duration_text = (
            "the video's duration is unknown" if duration_s is None else f"the video lasts {duration_s:.0f} s"
        )
        raise InputError(
            f"{location}, stored as hours and minutes, which could mean {latest.seconds / 60:g} s or "
            f"{latest.seconds:g} s ({duration_text}); write it in seconds, or as h:mm:ss"
        )
    return stored_seconds


def _parse_time_column(table: pd.DataFrame, column: str) -> list[TimeCell]:
    headings = get_headings(table)
    if column not in headings:
        if frame_headings := [
            text for key, text in headings.items() if re.fullmatch(f"{column}_frames?|frame_{column}", key)
        ]:
            raise InputError(
                f"{table.attrs['path']}: {frame_headings[0]!r} counts frames; add a column {column}, in seconds"
            )
        return [TimeCell(row, column, "", math.nan) for row in table.index]
    _, unit = _TIME_HEADINGS[normalize_heading(headings[column])]
    texts = table[column].to_dict()
    clock_cells = {row: cell for row, text in texts.items() if (cell := _parse_clock(row, column, text, unit))}
    numeric_values = parse_numbers(table.drop(index=list(clock_cells)), column).to_dict()
    return [
        clock_cells.get(row) or TimeCell(row, column, text, numeric_values[row] * _SECONDS_PER_UNIT[unit])
        for row, text in texts.items()
    ]


def _parse_clock(row: RowLabel, column: str, text: str, unit: str) -> TimeCell | None:
    is_hour_minute = text.endswith(HOUR_MINUTE_SUFFIX)
    clock_match = _CLOCK.fullmatch(text.replace(HOUR_MINUTE_SUFFIX, ":00"))
    if (match := clock_match or _WITH_UNITS.fullmatch(text)) is None:
        return None
    hours, minutes, seconds = (float((field or "0").replace(",", ".")) for field in match.groups())
    total_s = hours * 3600 + minutes * 60 + seconds
    if is_hour_minute and unit in _MINUTE_SECOND_UNITS:
        return TimeCell(row, column, text, total_s / 60)
    has_hours = bool(clock_match and clock_match[1])
    return TimeCell(row, column, text, total_s, may_be_shifted=has_hours and seconds == 0 and total_s > 0)
