"""Reads and writes `errors.csv`, whose columns are `error,start,end` in seconds.

A file with only a header means that there were no errors; a missing file means that the video is unlabeled.
"""

import math
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

from CataractAILib.core.constants import ERRORS, TITLES
from CataractAILib.core.table_times import TIME_ALIASES, parse_time_columns, resolve_times
from CataractAILib.core.tables import log_ignored_columns, normalize_heading, read_table, write_table
from CataractAILib.errors import InputError
from CataractAILib.records import Interval

ERRORS_FILE = "errors.csv"
POINT_ERRORS = ("smoothness", "tear")

_COLUMNS = ("error", "start", "end")
_COLUMN_ALIASES = TIME_ALIASES | dict.fromkeys(("error_type", "error_name", "type", "event", "label"), "error")
_ERROR_BY_NORMALIZED_NAME = {
    normalize_heading(label): error for error in ERRORS for label in (error, TITLES[error])
} | {"out_of_red_reflex": "red_reflex"}
_END_TOLERANCE_S = 0.25  # an error may last until the end of the last frame, at 4 fps


def read_errors(path: Path, duration_s: float | None = None, encoding: str | None = None) -> list[Interval]:
    """Return the errors in order of onset. Errors may overlap only if they are of different types."""
    table = read_table(path, required=_COLUMNS, aliases=_COLUMN_ALIASES, encoding=encoding)
    cells = [cell for pair in parse_time_columns(table).values() for cell in pair]
    seconds = resolve_times(path, cells, lambda: duration_s)
    log_ignored_columns(table, _COLUMNS)
    rows = zip(table.index, table["error"], seconds[::2], seconds[1::2], strict=True)
    interval_by_row = {
        row: _parse_interval(f"{path}, row {row}", name, start, end, duration_s) for row, name, start, end in rows
    }
    ordered = sorted(interval_by_row.items(), key=lambda item: (item[1].name, item[1].start))
    for (earlier_row, earlier), (row, later) in pairwise(ordered):
        if earlier.name == later.name and (later.start < earlier.end or later.start == earlier.start):
            raise InputError(f"{path}, row {row}: this {later.name} overlaps the one in row {earlier_row}")
    return sorted(interval_by_row.values(), key=lambda interval: interval.start)


def write_errors(path: Path, intervals: Iterable[Interval]) -> None:
    """Write `intervals` in order of onset."""
    ordered = sorted(intervals, key=lambda interval: interval.start)
    rows = [
        {"error": interval.name, "start": round(interval.start, 6), "end": round(interval.end, 6)}
        for interval in ordered
    ]
    write_table(path, rows, _COLUMNS)


def _parse_interval(location: str, label: str, start: float, end: float, duration_s: float | None) -> Interval:
    name = _ERROR_BY_NORMALIZED_NAME.get(normalize_heading(label))
    if name is None:
        raise InputError(f"{location}: unknown error {label[:40]!r}; expected {', '.join(ERRORS)}")
    if math.isnan(end) and name in POINT_ERRORS:
        end = start
    if not math.isfinite(start) or not math.isfinite(end):
        raise InputError(f"{location}: {name} needs a start and an end, in seconds")
    if end < start:
        raise InputError(f"{location}: ends at {end:g} s, before it starts at {start:g} s")
    if start < 0:
        raise InputError(f"{location}: starts at {start:g} s, before the video does")
    if duration_s is not None and end > duration_s + _END_TOLERANCE_S:
        raise InputError(f"{location}: ends at {end:g} s, but the video lasts {duration_s:.2f} s")
    return Interval(name, start, end)
