"""The paths of a recording's files within its trial directory."""

from pathlib import Path
from typing import cast

from CataractAILib.core.files import ensure_absent, read_versioned_json
from CataractAILib.domain.summary import RecordingSummary
from CataractAILib.domain.trial_directory import TrialDirectory

RECORDING_FORMAT = 1


class RecordingFiles:
    """The paths of the recording in `directory`, which need not exist."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.video = directory / "video.mkv"
        self.summary = directory / "recording.json"
        self.journal = directory / "poses.journal"
        self.lock = directory / ".recording.lock"
        self.poses = TrialDirectory(directory).poses_path
        self.calibrations = TrialDirectory(directory).calibrations_path

    def read_summary(self) -> RecordingSummary:
        """Read `recording.json`."""
        return cast("RecordingSummary", read_versioned_json(self.summary, RECORDING_FORMAT))

    def ensure_absent(self) -> None:
        """Raise `InputError` if the directory already contains a recording."""
        ensure_absent(self.video, self.summary, self.journal, self.poses, content="a recording")
