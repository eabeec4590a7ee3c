"""Tip calibrations and their file format, `calibrations.json`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict, cast

import numpy as np

from CataractAILib.core.constants import SIX_TOOLS
from CataractAILib.core.files import read_versioned_json, write_json
from CataractAILib.errors import InputError

CALIBRATIONS_FILE = "calibrations.json"
CALIBRATIONS_FORMAT = 1


@dataclass(frozen=True, eq=False)
class TipCalibration:
    """The pose of a tool's tip relative to its marker. The field names are stored keys."""

    tool: str
    tip_to_tool: np.ndarray  # 4x4, in millimeters; the shaft runs along -Z from the tip
    marker: str | None = None  # the marker's coordinate frame, if it is not named after the tool
    date: str | None = None  # ISO 8601, UTC
    pivot_rmse_mm: float | None = None
    spin_error_deg: float | None = None


class TipCalibrationEntry(TypedDict):
    """A stored `TipCalibration`."""

    tool: str
    tip_to_tool: list[list[float]]
    marker: str | None
    date: str | None
    pivot_rmse_mm: float | None
    spin_error_deg: float | None


class CalibrationsDocument(TypedDict):
    """The contents of `calibrations.json`, and of the `Calibrations` message."""

    format: int
    tools: list[TipCalibrationEntry]


def serialize_calibrations(calibrations: Mapping[str, TipCalibration]) -> CalibrationsDocument:
    """Convert `calibrations` to their JSON form."""
    entries = [_serialize_calibration(calibration) for calibration in calibrations.values()]
    return CalibrationsDocument(format=CALIBRATIONS_FORMAT, tools=entries)


def parse_calibrations(document: CalibrationsDocument, origin: object) -> dict[str, TipCalibration]:
    """Validate `document` and return its calibrations by tool. Error messages start with `origin`."""
    try:
        calibrations = [_parse_calibration(entry) for entry in document["tools"]]
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{origin}: damaged, or not a file of tip calibrations") from error
    for calibration in calibrations:
        if calibration.tool not in SIX_TOOLS:
            raise InputError(f"{origin}: {calibration.tool} is not one of {', '.join(SIX_TOOLS)}")
    return {calibration.tool: calibration for calibration in calibrations}


def write_calibrations(path: Path, calibrations: Mapping[str, TipCalibration]) -> None:
    """Write `calibrations` to `path` atomically."""
    write_json(path, serialize_calibrations(calibrations))


def read_calibrations(path: Path) -> dict[str, TipCalibration]:
    """Read the calibrations in `path`, by tool."""
    return parse_calibrations(cast("CalibrationsDocument", read_versioned_json(path, CALIBRATIONS_FORMAT)), path)


def _serialize_calibration(calibration: TipCalibration) -> TipCalibrationEntry:
    tip_to_tool = np.asarray(calibration.tip_to_tool).tolist()
    return cast("TipCalibrationEntry", vars(calibration) | {"tip_to_tool": tip_to_tool})


def _parse_calibration(entry: TipCalibrationEntry) -> TipCalibration:
    tip_to_tool = np.asarray_chkfinite(entry["tip_to_tool"], float).reshape(4, 4)
    arguments: dict[str, Any] = {**entry, "tip_to_tool": tip_to_tool}
    return TipCalibration(**arguments)
