"""The metadata of a live trial that its video does not contain: participant, date, bookmarks and statistics."""

from pathlib import Path
from typing import cast

from CataractAILib.core.files import read_versioned_json, write_json
from CataractAILib.domain.summary import TrialMetadata
from CataractAILib.domain.trial_directory import TRIAL_FORMAT, TrialDirectory
from CataractAILib.errors import InputError
from CataractAILib.recording.files import RecordingFiles

_LIVE_METADATA_FILE = "live.json"


def save_live_metadata(directory: TrialDirectory, metadata: TrialMetadata) -> None:
    """Write live.json. Call this before the first frame and after the last, so that a crash loses no metadata."""
    write_json(directory.path / _LIVE_METADATA_FILE, {"format": TRIAL_FORMAT, **metadata})


def read_live_metadata(video: Path) -> TrialMetadata:
    """Return the metadata of `video`, empty unless it was recorded live. Recover it first if it was interrupted."""
    files = RecordingFiles(video.parent)
    if video != files.video or not files.summary.is_file():
        return {}
    from CataractAILib.recording.recovery import needs_recovery, recover_recording

    if recover_recording(files.directory) is None and needs_recovery(files.directory):
        raise InputError(f"{video}: is still being recorded")
    recording = files.read_summary()
    path = files.directory / _LIVE_METADATA_FILE
    metadata = cast(TrialMetadata, read_versioned_json(path, TRIAL_FORMAT) if path.is_file() else {})
    return {**metadata, "setup": recording["setup"], "markers": recording.pop("events"), "recording": recording}


def discard_empty_recording(directory: TrialDirectory) -> None:
    """Delete the files that a live trial left in `directory` without recording a frame."""
    files = RecordingFiles(directory.path)
    for path in (directory.path / _LIVE_METADATA_FILE, files.summary, files.lock, files.poses, files.calibrations):
        path.unlink(missing_ok=True)
