"""Finalization of a recording whose process was killed."""

from pathlib import Path

from filelock import FileLock, Timeout

from CataractAILib.core.files import write_json
from CataractAILib.domain.summary import RecordingSummary
from CataractAILib.recording.files import RecordingFiles
from CataractAILib.recording.journal import convert_journal
from CataractAILib.recording.recorder import compute_sample_counts
from CataractAILib.recording.video_recorder import count_frames
from CataractAILib.streaming.missing_frames import MISSING_FRAME_FAULT


def needs_recovery(directory: Path) -> bool:
    """Return whether `directory` contains a recording that is not finalized, which includes a running one."""
    files = RecordingFiles(directory)
    return files.summary.is_file() and (files.journal.is_dir() or files.read_summary()["ended"] is None)


def recover_recording(directory: Path) -> RecordingSummary | None:
    """Finalize an interrupted recording and return its summary.

    If the recording is already finalized or still running, change nothing and return None.
    """
    if not needs_recovery(directory):
        return None
    files = RecordingFiles(directory)
    try:
        with FileLock(files.lock, timeout=0):
            summary = _finalize_recording(files)
    except Timeout:
        return None
    files.lock.unlink(missing_ok=True)
    return summary


def resolve_poses_path(path: Path) -> Path:
    """Return `path` if it is a file; for a trial directory, recover the recording and return its sequence file."""
    if not path.is_dir():
        return path
    recover_recording(path)
    return RecordingFiles(path).poses


def _finalize_recording(files: RecordingFiles) -> RecordingSummary:
    summary = files.read_summary()
    frame_count, summary["duration"] = count_frames(files.video)
    summary["frames"] = compute_sample_counts(summary["frames"]["received"], frame_count)
    summary["frames"]["dropped"] += summary["faults"].get(MISSING_FRAME_FAULT, 0)
    if files.journal.is_dir() or not files.poses.exists():
        pose_count = convert_journal(files, summary["setup"], summary["start_timestamp"])
        summary["poses"] = compute_sample_counts(summary["poses"]["received"], pose_count)
    summary["ended"] = summary["ended"] or "interrupted"
    write_json(files.summary, summary)
    return summary
