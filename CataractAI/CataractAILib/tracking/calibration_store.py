"""This computer's tip calibrations, by setup and tool."""

import uuid
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote

from CataractAILib.core.constants import SIX_TOOLS
from CataractAILib.core.resources import get_home_directory
from CataractAILib.errors import InputError
from CataractAILib.tracking.calibrations import TipCalibration, read_calibrations, write_calibrations


class CalibrationStore:
    """Stores each calibration in a separate file, so that none is overwritten."""

    def __init__(self, directory: Path | None = None) -> None:
        self.directory = directory or get_home_directory() / "calibrations"

    def save(self, setup: str | None, calibration: TipCalibration) -> Path:
        """Store `calibration` with the current date, and return the path of its file."""
        tool = calibration.tool
        if tool not in SIX_TOOLS:
            raise InputError(f"{tool}: not a tool; choose from {', '.join(SIX_TOOLS)}")
        now = datetime.now(UTC)
        path = self._get_setup_directory(setup) / f"{now:%Y%m%d-%H%M%S-%f}-{tool}-{uuid.uuid4().hex[:4]}.json"
        write_calibrations(path, {tool: replace(calibration, date=now.isoformat(timespec="seconds"))})
        return path

    def load(self, setup: str | None) -> dict[str, TipCalibration]:
        """Return the latest calibration of each tool on `setup`."""
        calibrations: dict[str, TipCalibration] = {}
        for path in sorted(self._get_setup_directory(setup).glob("[0-9]*.json")):
            calibrations |= read_calibrations(path)
        return calibrations

    def _get_setup_directory(self, setup: str | None) -> Path:
        return self.directory / ("unnamed" if setup is None else f"setup-{quote(setup, safe='')}")
