"""The files of one trial. Standard library only, so that Slicer can read trials in its own process."""

import itertools
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Self, cast

from CataractAILib.core.files import read_versioned_json, write_json
from CataractAILib.domain.summary import TrialSummary
from CataractAILib.errors import InputError
from CataractAILib.records import FrameRecord, read_records

TRIAL_FORMAT = 1
SUPERSEDED_DIRECTORY = "superseded"  # beside the trials; holds the results of rows that were corrected since
_REQUIRED_SUMMARY_KEYS = {"name", "participant", "setup", "date", "metrics"}
_MAX_NAME_BYTES = 120
# Windows device names, and the entries that CataractAI itself creates in an output directory.
_RESERVED_NAMES = rf"(con|prn|aux|nul|com\d|lpt\d)(\..*)?|metrics\.csv|{SUPERSEDED_DIRECTORY}"


class TrialDirectory:
    """The paths of one trial's files, and access to its summary and records."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        self.summary_path = self.path / "trial.json"
        self.records_path = self.path / "frames.jsonl"
        self.report_path = self.path / "report.html"
        self.figures_path = self.path / "figures.json"  # key frames and paths, from which the report is redrawn
        self.overlay_path = self.path / "overlay.mp4"
        self.poses_path = self.path / "poses.igs.mha"
        self.calibrations_path = self.path / "calibrations.json"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TrialDirectory) and self.path == other.path

    def __hash__(self) -> int:
        return hash(self.path)

    def __repr__(self) -> str:
        return f"TrialDirectory({str(self.path)!r})"

    @classmethod
    def create(cls, parent: Path, name: str) -> Self:
        """Create an empty directory called `name`, or `name-2` and so on if that exists."""
        parent.mkdir(parents=True, exist_ok=True)
        names = iter_directory_names(name)
        while True:
            path = parent / next(names)
            try:
                path.mkdir()
            except FileExistsError:
                continue
            return cls(path)

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def is_finished(self) -> bool:
        """Whether the summary exists, which is written last."""
        return self.summary_path.is_file()

    @property
    def video_path(self) -> Path | None:
        """The recording in this directory. None for a trial analyzed from a file, which is not copied."""
        return min(self.path.glob("video.*"), default=None)

    def summary(self) -> TrialSummary:
        """Read `trial.json`."""
        return cast(TrialSummary, read_versioned_json(self.summary_path, TRIAL_FORMAT))

    def write_summary(self, summary: TrialSummary) -> None:
        """Write `trial.json` atomically."""
        write_json(self.summary_path, {"format": TRIAL_FORMAT} | summary)

    def read_records(self) -> Iterator[FrameRecord]:
        """Yield the records of `frames.jsonl`."""
        return read_records(self.records_path)


def list_trial_directories(parent: Path) -> list[TrialDirectory]:
    """Return the finished trials directly under `parent`, sorted by name."""
    return [TrialDirectory(path.parent) for path in sorted(parent.glob("[!.]*/trial.json"))]


def read_summaries(parent: Path) -> dict[TrialDirectory, TrialSummary]:
    """Return the summaries of the finished trials under `parent`, skipping any that is damaged."""
    summaries = {}
    for trial_directory in list_trial_directories(parent):
        with suppress(InputError):
            summaries[trial_directory] = trial_directory.summary()
    return {
        trial_directory: summary
        for trial_directory, summary in summaries.items()
        if summary.keys() >= _REQUIRED_SUMMARY_KEYS
    }


def iter_directory_names(name: str) -> Iterator[str]:
    """Yield `name` sanitized for every file system, followed by numbered alternatives."""
    safe_name = re.sub(r'[<>:"/\\|?*\x00-\x1f]', "_", unicodedata.normalize("NFC", name))
    safe_name = safe_name.encode(errors="replace")[:_MAX_NAME_BYTES].decode(errors="ignore").strip(". ") or "trial"
    if re.fullmatch(_RESERVED_NAMES, safe_name, re.IGNORECASE):
        safe_name = f"_{safe_name}"
    yield safe_name
    yield from (f"{safe_name}-{number}" for number in itertools.count(2))
