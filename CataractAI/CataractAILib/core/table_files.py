"""Loads a CSV file or an xlsx workbook as grids of text cells."""

import csv
import io
import re
import unicodedata
import warnings
import zipfile
from dataclasses import dataclass
from datetime import time, timedelta
from pathlib import Path
from typing import Any

from CataractAILib.errors import InputError, TextEncodingError

MAX_TABLE_MB = 200
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
FORMULA_START = re.compile(r"'*[=+\-@\t\r]")
HOUR_MINUTE_SUFFIX = " (h:mm)"  # marks a workbook time that was typed with two fields, which Excel takes as hours
_VERTICAL_MERGE = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"')

type Grid = list[list[str]]


@dataclass(frozen=True)
class Sheet:
    """One worksheet, or the whole of a CSV file."""

    name: str | None  # None for a CSV file
    grids: list[Grid]  # one for each candidate delimiter; the header row decides among them
    is_hidden: bool = False


def load_sheets(path: Path, encoding: str | None = None) -> list[Sheet]:
    """Load every sheet of `path`. `encoding` applies to CSV files, and defaults to UTF-8."""
    validate_encoding(encoding)
    try:
        _validate_size(path, path.stat().st_size)
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return _parse_workbook(path, content)
    return [Sheet(None, _parse_csv(path, decode_text(path, content, encoding)))]


def validate_encoding(encoding: str | None) -> str | None:
    """Return `encoding`, or raise `InputError` if it names no text codec."""
    try:
        "".encode(encoding or "utf-8")
    except (LookupError, ValueError) as error:
        raise InputError(f"unknown encoding {encoding!r}; expected a name such as utf-8, cp1252 or cp932") from error
    return encoding


def decode_text(path: Path, content: bytes, encoding: str | None = None) -> str:
    """Decode the `content` of `path` strictly, and drop a byte order mark."""
    try:
        return content.decode(encoding or "utf-8").removeprefix("\ufeff")
    except UnicodeError as error:
        raise TextEncodingError(
            f"{path}: not {encoding or 'UTF-8'} text; save it as UTF-8 (in Excel, CSV UTF-8 or xlsx), "
            "or name its encoding with --encoding, such as cp1252, cp932 or utf-16"
        ) from error


def _validate_size(path: Path, byte_count: int) -> None:
    if byte_count > MAX_TABLE_MB * 2**20:
        raise InputError(f"{path}: larger than the {MAX_TABLE_MB} MB allowed for a table")


def _parse_csv(path: Path, text: str) -> list[Grid]:
    if "\0" in text:
        raise TextEncodingError(
            f"{path}: not a text table; save it as CSV UTF-8 or xlsx, or name its encoding with --encoding"
        )
    delimiters = [delimiter for delimiter in ",;\t|" if delimiter in text[:20_000]] or [","]
    try:
        return [_split_csv(text, delimiter) for delimiter in delimiters]
    except csv.Error as error:
        raise InputError(f"{path}: {error}") from error


def _split_csv(text: str, delimiter: str) -> Grid:
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    return [[_normalize_cell(_unescape_formula(cell)) for cell in row] for row in rows]


def _unescape_formula(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and FORMULA_START.match(cell) else cell


def _parse_workbook(path: Path, content: bytes) -> list[Sheet]:
    import openpyxl

    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
        _validate_size(path, sum(member.file_size for member in archive.infolist()))
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # about styles and data validation
            workbook = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            return [
                Sheet(worksheet.title, [_read_worksheet(worksheet, archive)], worksheet.sheet_state != "visible")
                for worksheet in workbook.worksheets
            ]
    except (zipfile.BadZipFile, ValueError, KeyError, OSError, SyntaxError) as error:
        raise InputError(f"{path}: damaged, or not an xlsx workbook") from error


def _read_worksheet(worksheet: Any, archive: zipfile.ZipFile) -> Grid:
    """Read the cells, repeating the value of a merged range in each of its rows."""
    from openpyxl.utils import column_index_from_string

    worksheet.reset_dimensions()  # some writers store incorrect dimensions
    grid = [[_normalize_cell(_format_cell(cell)) for cell in row] for row in worksheet.iter_rows()]
    width = max(map(len, grid), default=0)
    grid = [row + [""] * (width - len(row)) if any(row) else [] for row in grid]
    # openpyxl's read-only mode does not expose merged ranges.
    for column_letters, first_row, last_row in _VERTICAL_MERGE.findall(archive.read(worksheet._worksheet_path)):
        column_index = column_index_from_string(column_letters.decode()) - 1
        rows = grid[int(first_row) - 1 : int(last_row)]
        if rows and column_index < len(rows[0]):
            for row in filter(None, rows):
                row[column_index] = rows[0][column_index]
    return grid


def _format_cell(cell: Any) -> str:
    value = cell.value
    if value is None or cell.data_type == "e":
        return ""
    if isinstance(value, time):
        value = timedelta(hours=value.hour, minutes=value.minute, seconds=value.second, microseconds=value.microsecond)
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(value.total_seconds(), 3), 60)
        hours, minutes = divmod(int(minutes), 60)
        # Excel formats a typed 0:20 as h:mm, and a typed 25:10 as [h]:mm:ss.
        if seconds == 0 and (hours >= 24 or "ss" not in cell.number_format.lower()):
            return f"{hours}:{minutes:02d}{HOUR_MINUTE_SUFFIX}"
        return f"{hours}:{minutes:02d}:{seconds:06.3f}".removesuffix(".000")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _normalize_cell(cell: str) -> str:
    return unicodedata.normalize("NFC", cell.strip().strip("\ufeff\u200b"))
