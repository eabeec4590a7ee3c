"""Reads and writes users' CSV and xlsx tables, tolerating the layouts that spreadsheets produce."""

from __future__ import annotations

import csv
import logging
import math
import re
import threading
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from CataractAILib.core.files import write_atomically
from CataractAILib.core.table_files import FORMULA_START, Grid, load_sheets
from CataractAILib.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm")
_LOG = logging.getLogger(__name__)
_HEADER_SEARCH_ROWS = 30
_ALPHANUMERIC = re.compile(r"[^\W_]")
_SUMMARY_LABEL = re.compile(
    r"((.+ )?(sub-?)?totals?( (trials|videos|cases|time|duration))?|sum|summe|gesamt|mean|average|avg|median|count)"
    r"( ?[:(±].*)?",
    re.IGNORECASE,
)
# These are also names and initials, so they count only in the row after another summary row.
_SECONDARY_SUMMARY_LABEL = re.compile(r"(sd|st\.? ?d(ev)?|standard deviation|min(imum)?|max(imum)?|n):?", re.IGNORECASE)
_SUMMARY_VALUE = re.compile(r"[^a-z]*( ?(e[+-]?\d+|\(h:mm\))| [a-z]+)?|#.*", re.IGNORECASE)
_UNITS = ("s", "sec", "mm", "px", "deg")  # the default units, so dropping one changes no value
_MISSING_VALUES = {"", "na", "n/a", "#n/a", "nan", "none", "null", "-", "–", "—"}
_NUMBER_BY_DECIMAL_MARK = {
    ".": re.compile(r"[+-]?((\d+|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?|\.\d+)(e[+-]?\d+)?"),
    ",": re.compile(r"[+-]?((\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?|,\d+)(e[+-]?\d+)?"),
}


def normalize_heading(heading: str) -> str:
    """Convert `heading` to lower snake case: `Time Recorded` and `time-recorded` both give `time_recorded`."""
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", heading).casefold()).strip("_")


type RequiredColumns = Sequence[str | tuple[str, ...]]  # a tuple lists alternatives


@dataclass(frozen=True)
class SheetRow:
    """The index label of a row in a workbook of several sheets. It formats as the end of "row 3 of sheet 'April'"."""

    sheet: str
    number: int

    def __str__(self) -> str:
        return f"{self.number} of sheet {self.sheet!r}"


type RowLabel = int | SheetRow


@dataclass(frozen=True)
class _Header:
    grid: Grid
    row_number: int
    names: list[str]
    missing: list[str]


def read_table(
    path: Path,
    required: RequiredColumns = (),
    aliases: Mapping[str, str] | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read every sheet that has the `required` columns into one table, as `read_sheets` describes."""
    return join_sheets(read_sheets(path, required, aliases, encoding))


def read_sheets(
    path: Path,
    required: RequiredColumns = (),
    aliases: Mapping[str, str] | None = None,
    encoding: str | None = None,
) -> list[pd.DataFrame]:
    """Read each visible sheet that has the `required` columns. A CSV file is one sheet, in `encoding` or UTF-8.

    Cells are stripped text ("" if blank), indexed by `RowLabel`.
    Columns are named by `normalize_heading`. `aliases` maps
    other keys to canonical names, and applies only where the sheet lacks the canonical one. The header is the first row
    that has the `required` columns. Blank rows, summary rows, a row of units and columns with no heading are dropped.
    """
    candidates = [
        (sheet, header)
        for sheet in load_sheets(path, encoding)
        if (header := _find_header(sheet.grids, required, aliases or {}))
    ]
    visible = [(sheet.name, header) for sheet, header in candidates if not sheet.is_hidden]
    if not visible:
        raise InputError(f"{path}: the table is empty")
    closest = min((header for _, header in visible), key=lambda header: len(header.missing))
    if closest.missing:
        found_names = ", ".join(filter(None, closest.names))[:200]
        raise InputError(f"{path}: no column named {', '.join(closest.missing)} (found: {found_names})")
    for sheet, header in candidates:
        if sheet.is_hidden or header.missing:
            reason = "is hidden" if sheet.is_hidden else f"has no column named {', '.join(header.missing)}"
            log_table_note(f"{path}: ignored sheet {sheet.name!r}, which {reason}")
    usable = [(name, header) for name, header in visible if not header.missing]
    return [_build_table(path, name, header, is_only_sheet=len(usable) == 1) for name, header in usable]


def select_sheets(
    sheets: list[pd.DataFrame], predicate: Callable[[pd.DataFrame], bool], reason: str
) -> list[pd.DataFrame]:
    """Keep the sheets that satisfy `predicate`, and log the others with `reason`. If none does, keep all."""
    matches = [predicate(sheet) for sheet in sheets]
    if not any(matches):
        return sheets
    for sheet, is_match in zip(sheets, matches, strict=True):
        if not is_match:
            log_table_note(f"{sheet.attrs['path']}: ignored sheet {sheet.attrs['sheet']!r}, which {reason}")
    return [sheet for sheet, is_match in zip(sheets, matches, strict=True) if is_match]


def join_sheets(sheets: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate the rows of `sheets`. A column that one sheet lacks is blank in its rows."""
    import pandas as pd

    if len(sheets) == 1:
        return sheets[0]
    table = pd.concat(sheets).astype(object).fillna("")
    table.attrs = sheets[0].attrs | {
        "headings": {name: heading for sheet in sheets for name, heading in sheet.attrs["headings"].items()},
        "unnamed_columns": sorted({number for sheet in sheets for number in sheet.attrs["unnamed_columns"]}),
        "decimal_mark": _infer_decimal_mark(table.to_numpy().tolist()),
    }
    return table


def get_headings(table: pd.DataFrame) -> dict[str, str]:
    """Return each column's heading as the file spells it."""
    return dict(table.attrs["headings"])


def list_ignored_columns(table: pd.DataFrame, used: Collection[str]) -> list[str]:
    """List the headings of the columns that hold data and are not in `used`."""
    ignored = [text for name, text in get_headings(table).items() if name not in used and any(table[name])]
    return ignored + [f"column {number} (no heading)" for number in table.attrs["unnamed_columns"]]


def log_ignored_columns(table: pd.DataFrame, used: Collection[str]) -> None:
    """Log the result of `list_ignored_columns`, if it is not empty."""
    if ignored := list_ignored_columns(table, used):
        log_table_note(f"{table.attrs['path']}: ignored columns: {', '.join(ignored)}")


def log_table_note(note: str) -> None:
    """Report how a table was interpreted: on stderr, and to any enclosing `collect_table_notes`."""
    _LOG.warning("%s", note)


@contextmanager
def collect_table_notes() -> Iterator[list[str]]:
    """Yield a list that receives each distinct note that the calling thread logs inside the block."""
    notes: list[str] = []
    thread_id = threading.get_ident()

    def record_note(record: logging.LogRecord) -> bool:
        if record.thread == thread_id and record.getMessage() not in notes:
            notes.append(record.getMessage())
        return True

    _LOG.addFilter(record_note)
    try:
        yield notes
    finally:
        _LOG.removeFilter(record_note)


def parse_numbers(table: pd.DataFrame, column: str) -> pd.Series:
    """Parse a column of `read_table` as floats, NaN where blank. Any other cell raises `InputError` with its row."""
    import pandas as pd

    decimal_mark = table.attrs["decimal_mark"]
    values = []
    is_workbook = table.attrs["sheet"] is not None
    for row, text in table[column].items():
        candidates = _parse_number_candidates(text)
        if is_workbook and "," not in text:  # a numeric cell has a decimal point in every locale
            candidates = {".": candidates["."]} if "." in candidates else candidates
        if len(set(candidates.values())) > 1 and decimal_mark is None and "," in text:
            raise InputError(
                f"{table.attrs['path']}, row {row}: {column} is {text}, where the comma may mark decimals or "
                "thousands; write it with a decimal point"
            )
        if not candidates and not is_blank(text):
            raise InputError(f"{table.attrs['path']}, row {row}: {column} is {text[:40]!r}, which is not a number")
        values.append(candidates.get(decimal_mark, next(iter(candidates.values()), math.nan)))
    return pd.Series(values, index=table.index, dtype=float, name=column)


def is_summary_label(text: str) -> bool:
    """Return whether `text` labels an aggregate of other rows, such as "Total" or "Mean"."""
    return _SUMMARY_LABEL.fullmatch(text) is not None


def is_number(text: str) -> bool:
    """Return whether `text` is a number under either decimal mark."""
    return bool(_parse_number_candidates(text))


def is_blank(text: str) -> bool:
    """Return whether `text` is empty or a missing-value marker such as "N/A"."""
    return text.casefold() in _MISSING_VALUES


def write_table(
    path: Path, rows: Iterable[Mapping[str, Any]], columns: Sequence[str] = (), encoding: str | None = None
) -> None:
    """Write CSV or xlsx, by suffix: `columns` first, then the rows' other keys. No text can become a formula."""
    rows = list(rows)
    header = list(dict.fromkeys([*columns, *(key for row in rows for key in row)]))
    lines: list[list[Any]] = [header]
    lines += [[_replace_nan(row.get(key)) for key in header] for row in rows]
    with write_atomically(path) as temporary_path:
        if path.suffix.lower() == ".xlsx":
            _write_workbook(temporary_path, lines)
        else:
            with temporary_path.open("w", encoding=encoding or "utf-8", newline="") as file:
                csv.writer(file, lineterminator="\n").writerows([map(_escape_formula, line) for line in lines])


def _replace_nan(value: Any) -> Any:
    return None if value != value else value


def _escape_formula(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and FORMULA_START.match(value) else value


def _write_workbook(path: Path, lines: list[list[Any]]) -> None:
    import openpyxl

    workbook = openpyxl.Workbook()
    for row, line in enumerate(lines, start=1):
        for column, value in enumerate(line, start=1):
            cell = workbook.active.cell(row, column, value)
            if isinstance(value, str):
                cell.data_type = "s"
    workbook.save(path)


def _find_header(grids: Sequence[Grid], required: RequiredColumns, aliases: Mapping[str, str]) -> _Header | None:
    alternatives = [(entry,) if isinstance(entry, str) else entry for entry in required]
    known = set(aliases.values()).union(*alternatives)

    def rank_header(header: _Header) -> tuple[int, bool, int, int, int]:
        """Return the sort key. A title row fills one cell; ties go to the first row, then to the most columns."""
        filled_count = sum(map(bool, header.names))
        known_count = len(known.intersection(header.names))
        return -len(header.missing), filled_count > 1, known_count, -header.row_number, filled_count

    headers = []
    for grid in grids:
        for row_number, row in enumerate(islice(grid, _HEADER_SEARCH_ROWS), start=1):
            if any(row):
                names = _name_columns(row, aliases)
                missing = [options[0] for options in alternatives if set(options).isdisjoint(names)]
                headers.append(_Header(grid, row_number, names, missing))
    return max(headers, key=rank_header, default=None)


def _name_columns(row: list[str], aliases: Mapping[str, str]) -> list[str]:
    names = [normalize_heading(cell) for cell in row]
    for alias, canonical_name in aliases.items():
        if alias in names and canonical_name not in names:
            names[names.index(alias)] = canonical_name
    return names


def _build_table(path: Path, sheet: str | None, header: _Header, *, is_only_sheet: bool) -> pd.DataFrame:
    import pandas as pd

    def label_row(row_number: int) -> RowLabel:
        return row_number if is_only_sheet or sheet is None else SheetRow(sheet, row_number)

    names = header.names
    headings = header.grid[header.row_number - 1]
    if repeated := [name for name, count in Counter(filter(None, names)).items() if count > 1]:
        raise InputError(f"{path}, row {label_row(header.row_number)}: more than one column is named {repeated[0]}")

    rows: dict[RowLabel, list[str]] = {}
    follows_summary = False
    for row_number, row in enumerate(header.grid[header.row_number :], start=header.row_number + 1):
        if row == headings or not any(map(_ALPHANUMERIC.search, row)):
            continue
        if not rows and all(normalize_heading(cell) in _UNITS for cell in row if cell):
            continue
        label, *values = filter(None, row)
        has_summary_label = is_summary_label(label) or (follows_summary and _SECONDARY_SUMMARY_LABEL.fullmatch(label))
        follows_summary = bool(has_summary_label) and all(map(_SUMMARY_VALUE.fullmatch, values))
        if follows_summary:
            log_table_note(f"{path}, row {label_row(row_number)}: ignored the summary row {label!r}")
        elif any(row[len(names) :]):
            raise InputError(f"{path}, row {label_row(row_number)}: more cells than the header has columns")
        else:
            rows[label_row(row_number)] = (row + [""] * len(names))[: len(names)]

    cells = list(rows.values())
    _strip_units(cells, names)
    table = pd.DataFrame(cells, index=list(rows), columns=names, dtype=object)[list(filter(None, names))]
    table.attrs = {
        "path": str(path),
        "sheet": sheet,
        "decimal_mark": _infer_decimal_mark(cells),
        "headings": {name: heading for name, heading in zip(names, headings, strict=True) if name},
        "unnamed_columns": [
            index + 1 for index, name in enumerate(names) if not name and _has_data([row[index] for row in cells])
        ],
    }
    return table


def _strip_units(cells: Grid, names: Sequence[str]) -> None:
    """Remove, in place, the unit from each number that repeats the unit of its column's name."""
    for index, name in enumerate(names):
        if (unit := name.rpartition("_")[2]) in _UNITS:
            for row in cells:
                if row[index].endswith(unit) and is_number(value := row[index].removesuffix(unit).rstrip()):
                    row[index] = value


def _has_data(cells: Sequence[str]) -> bool:
    """Return whether a column holds more than the row index that pandas and R write."""
    return any(cells) and not any(
        all(cell == str(index) for index, cell in enumerate(cells, start)) for start in (0, 1)
    )


def _parse_number_candidates(text: str) -> dict[str | None, float]:
    """Return the value of `text` under each decimal mark with which it is a valid number."""
    normalized = re.sub(r"(?<=\d)[ '’](?=\d{3})", "", unicodedata.normalize("NFKC", text)).replace("−", "-").casefold()
    text_by_mark = {".": normalized.replace(",", ""), ",": normalized.replace(".", "").replace(",", ".")}
    return {
        mark: float(text_by_mark[mark])
        for mark, pattern in _NUMBER_BY_DECIMAL_MARK.items()
        if pattern.fullmatch(normalized)
    }


def _infer_decimal_mark(cells: list[list[str]]) -> str | None:
    """Return the decimal mark of most of the unambiguous numbers, which resolves those such as 1,234."""
    cells_with_mark = (cell for row in cells[:2000] for cell in row if len(cell) < 30 and ("," in cell or "." in cell))
    mark_counts = Counter(
        next(iter(candidates)) for candidates in map(_parse_number_candidates, cells_with_mark) if len(candidates) == 1
    )
    return mark_counts.most_common(1)[0][0] if mark_counts else None
