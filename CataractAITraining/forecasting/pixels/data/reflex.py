"""Labeling of red reflex loss from the eye's Euler angles: θx² + θy² > (15°)²."""

import math
from pathlib import Path
from typing import Literal

import numpy as np

from CataractAILib.core.constants import RED_REFLEX_TILT_DEG
from CataractAILib.core.tables import get_headings, log_ignored_columns, normalize_heading, parse_numbers, read_table
from CataractAILib.errors import InputError
from CataractAILib.records import Interval

AngleUnit = Literal["degrees", "radians"]
_COLUMNS = ("time", "theta_x", "theta_y")
_UNIT_BY_SUFFIX: dict[str, AngleUnit] = {"deg": "degrees", "degrees": "degrees", "rad": "radians", "radians": "radians"}
_ALIASES = dict.fromkeys(("time_s", "time_sec", "time_seconds", "seconds", "t"), "time") | {
    normalize_heading(f"{name}{axis} {suffix}"): f"theta_{axis}"
    for name in ("theta_", "theta", "θ", "θ_")
    for axis in "xy"
    for suffix in ("", *_UNIT_BY_SUFFIX)
}


def read_reflex_intervals(path: Path, unit: AngleUnit | None = None, encoding: str | None = None) -> list[Interval]:
    """Return an interval from the first to the last sample of each tilted segment.

    If neither `unit` nor a heading gives the unit, only angles too large to be radians are accepted.
    """
    table = read_table(path, _COLUMNS, _ALIASES, encoding)
    log_ignored_columns(table, _COLUMNS)
    suffixes = (
        normalize_heading(get_headings(table)[column].replace("°", " deg")).split("_")[-1] for column in _COLUMNS[1:]
    )
    units = {stated_unit for stated_unit in (unit, *map(_UNIT_BY_SUFFIX.get, suffixes)) if stated_unit}
    if len(units) > 1:
        raise InputError(f"{path}: its headings and --unit name both degrees and radians; expected one unit")
    unit = next(iter(units), None)
    values = np.column_stack([parse_numbers(table, column) for column in _COLUMNS])
    if not len(values):
        raise InputError(f"{path}: holds no angles")
    if (is_missing := ~np.isfinite(values).all(axis=1)).any():
        raise InputError(f"{path}, row {table.index[is_missing][0]}: a time or an angle is missing")
    times = values[:, 0]
    tilt = np.hypot(values[:, 1], values[:, 2])
    if (is_out_of_order := np.diff(times) <= 0).any():
        raise InputError(f"{path}, row {table.index[1:][is_out_of_order][0]}: its time is not after the row above")
    if unit is None and tilt.max() <= math.pi / 2:
        raise InputError(f"{path}: these angles could be degrees or radians; say which with --unit")
    is_tilted = (np.degrees(tilt) if unit == "radians" else tilt) > RED_REFLEX_TILT_DEG
    edges = np.flatnonzero(np.diff(is_tilted, prepend=False, append=False)).reshape(-1, 2)
    return [Interval("red_reflex", float(times[first]), float(times[stop - 1])) for first, stop in edges]
