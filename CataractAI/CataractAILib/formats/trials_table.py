"""Reads and writes the trials table, which describes a collection for analysis, import and training."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from CataractAILib.core.table_times import TIME_ALIASES, parse_time_columns, resolve_times
from CataractAILib.core.tables import (
    RowLabel,
    is_blank,
    join_sheets,
    log_ignored_columns,
    read_sheets,
    select_sheets,
    write_table,
)
from CataractAILib.errors import InputError

_COLUMNS = ("trial", "participant", "setup", "date", "video", "poses", "start", "end")
_ALIASES = {
    **dict.fromkeys(("trial_id", "trial_name"), "trial"),
    **dict.fromkeys(("participant_id", "trainee", "surgeon", "resident", "fellow", "student"), "participant"),
    **dict.fromkeys(("participant_name", "trainee_id", "trainee_name", "surgeon_id", "surgeon_name"), "participant"),
    **dict.fromkeys(("video_file", "video_path", "video_name", "video_filename", "recording"), "video"),
    **dict.fromkeys(("file", "filename", "file_name", "file_path"), "video"),
    **dict.fromkeys(("poses_file", "pose_file"), "poses"),
    **dict.fromkeys(("recording_date", "surgery_date", "date_of_surgery"), "date"),
    **TIME_ALIASES,
}
_NAMED_MONTH = re.compile(r"(\d\d?)[ -]([A-Za-z]{3})[a-z]*[ -](?:20)?(\d\d)")
_LOCAL_DATE = re.compile(r"(\d{1,4})([./-])(\d\d?)\2(\d{1,4})(?:[ T](\d\d?):(\d\d)(?::(\d\d))?)?")


@dataclass(frozen=True)
class TrialRow:
    """One row of the trials table."""

    trial: str
    participant: str | None = None
    setup: str | None = None
    date: str | None = None  # ISO 8601
    video: Path | None = None
    poses: Path | None = None
    start: float | None = None  # seconds into the video
    end: float | None = None
    # Not a column: the name typed under `trial`, which reports may show. None if the trial is named after its video.
    title: str | None = field(default=None, compare=False)

    @property
    def required_video(self) -> Path:
        """The video. Raises `InputError` if the row has none."""
        if self.video is None:
            raise InputError(f"trial {self.trial}: its row of the trials table names no video")
        return self.video


def read_trials(path: Path, encoding: str | None = None) -> list[TrialRow]:
    """Read a trials table. Paths are relative to its directory. A row with no `trial` is named after its video."""
    sheets = read_sheets(path, [("trial", "video")], _ALIASES, encoding)
    sheets = select_sheets(sheets, lambda sheet: "video" in sheet, "has no column named video")
    sheets = select_sheets(sheets, lambda sheet: len(set(_COLUMNS) & set(sheet)) > 1, "only names trials")
    times = {row: cells for sheet in sheets for row, cells in parse_time_columns(sheet).items()}
    table = join_sheets(sheets)
    log_ignored_columns(table, _COLUMNS)
    table = table.reindex(columns=_COLUMNS, fill_value="")
    dates = _parse_dates(path, table["date"].to_dict())

    rows: dict[str, TrialRow] = {}
    for row_label, cells in table.to_dict("index").items():
        location = f"{path}, row {row_label}"
        video = _parse_path(path, cells["video"])
        name = cells["trial"] or (derive_trial_name(video) if video else "")
        seconds = resolve_times(path, times[row_label], partial(_read_duration_s, video))
        start, end = (None if math.isnan(value) else value for value in seconds)
        if not name:
            raise InputError(f"{location}: neither a trial nor a video is named")
        if name in rows:
            raise InputError(f"{location}: trial {name} is listed twice; give each row its own name under trial")
        if (start or 0) < 0 or (end is not None and end <= (start or 0)):
            raise InputError(f"{location}: start must be 0 or more, and end must come after it")
        rows[name] = TrialRow(
            trial=name,
            participant=_parse_label(cells["participant"]),
            setup=_parse_label(cells["setup"]),
            date=dates.get(row_label),
            video=video,
            poses=_parse_path(path, cells["poses"]),
            start=start,
            end=end,
            title=cells["trial"] or None,
        )
    if not rows:
        raise InputError(f"{path}: lists no trials")
    return list(rows.values())


def write_trials(path: Path, rows: Iterable[TrialRow]) -> None:
    """Write a trials table. Paths under its directory are written as relative, so that the directory can be moved."""

    def format_cell(value: Any) -> Any:
        if not isinstance(value, Path):
            return value
        file = value.absolute()
        directory = path.absolute().parent
        return (file.relative_to(directory) if file.is_relative_to(directory) else file).as_posix()

    lines = [{column: format_cell(getattr(row, column)) for column in _COLUMNS} for row in rows]
    write_table(path, lines, _COLUMNS)


def derive_trial_name(video: Path) -> str:
    """Return the default trial name: P01 for both `P01/video.mp4` and `P01.igs.mha`."""
    video = Path(os.path.normpath(video.absolute()))
    name = video.name if video.is_dir() else re.sub(r"\.(igs|seq)$", "", video.stem, flags=re.IGNORECASE)
    return video.parent.name if name == "video" else name


def _parse_label(text: str) -> str | None:
    """Collapse whitespace, so that a stray or no-break space does not create a second participant or setup."""
    return None if is_blank(text) else " ".join(text.split())


def _parse_path(table_path: Path, text: str) -> Path | None:
    return None if is_blank(text) else table_path.parent / Path(text.replace("\\", "/")).expanduser()


def _read_duration_s(video: Path | None) -> float | None:
    from CataractAILib.formats.video.reader import VideoReader

    try:
        return None if video is None else VideoReader(video).duration
    except InputError:
        return None


def _parse_dates(path: Path, texts: dict[RowLabel, str]) -> dict[RowLabel, str]:
    """Return ISO dates. The order of day and month must be unambiguous over the whole column."""
    texts = {row: text for row, text in texts.items() if not is_blank(text)}
    candidates = [
        {row: _parse_date(text, day_first=day_first) for row, text in texts.items()} for day_first in (True, False)
    ]
    valid_candidates = [candidate for candidate in candidates if None not in candidate.values()]
    if valid_candidates and valid_candidates[0] == valid_candidates[-1]:
        return {row: str(date) for row, date in valid_candidates[0].items()}
    row = next(row for row in texts if candidates[0][row] != candidates[1][row] or candidates[0][row] is None)
    cause = "could have the day or the month first" if valid_candidates else "cannot be read"
    raise InputError(f"{path}, row {row}: the date {texts[row][:40]} {cause}; write it as 2026-03-31")


def _parse_date(text: str, *, day_first: bool) -> str | None:
    try:
        if match := _LOCAL_DATE.fullmatch(text):
            first, second, last, hour, minute, seconds = (int(match[group] or 0) for group in (1, 3, 4, 5, 6, 7))
            if len(match[1]) == 4:
                year = first
                month = second
                day = last
            else:
                year = last if len(match[4]) == 4 else 2000 + last
                day, month = (first, second) if day_first or match[2] == "." else (second, first)
            parsed = datetime(year, month, day, hour, minute, seconds)
        elif match := _NAMED_MONTH.fullmatch(text):
            parsed = datetime.strptime(" ".join(match.groups()), "%d %b %y")
        else:
            parsed = datetime.fromisoformat(text)
    except ValueError:
        return None
    return parsed.isoformat().removesuffix("T00:00:00")
