"""Exports a clip of an analyzed trial."""

from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path

from CataractAILib.analysis.fingerprints import compute_recording_id
from CataractAILib.core.files import ensure_absent, write_atomically
from CataractAILib.core.progress import ProgressCallback, ignore_progress
from CataractAILib.domain.clip_selection import ClipSelection
from CataractAILib.domain.summary import TrialSummary
from CataractAILib.domain.trial_directory import TrialDirectory
from CataractAILib.errors import InputError
from CataractAILib.formats.trials_table import TrialRow
from CataractAILib.formats.video.reader import VideoReader
from CataractAILib.records import Interval
from CataractAILib.report.clip import write_clip
from CataractAILib.report.clip_segments import Segment, select_segments
from CataractAILib.store.trial_store import TrialStore

_MAX_FPS_DENOMINATOR = 1001


def export_clip(
    directory: TrialDirectory,
    output_path: Path,
    selection: ClipSelection,
    *,
    video_path: Path | None = None,
    overlay: bool = False,
    marked_errors: Sequence[Interval] | None = None,
    replace: bool = False,
    progress: ProgressCallback = ignore_progress,
) -> list[Segment]:
    """Write a masked MP4 atomically, and return the segments in it.

    Args:
        directory: The analyzed trial.
        output_path: The MP4 file.
        selection: The part of the trial to export.
        video_path: The recording that was analyzed. The default is the one in `directory`.
        overlay: Draw the tracks, and the panel beside them.
        marked_errors: See `select_segments`.
        replace: Permit `output_path` to exist. A trial's recording is never replaced.
        progress: The progress callback.
    """
    _validate_output_path(output_path, replace=replace)
    summary = directory.summary()
    segments = select_segments(summary, selection, marked_errors)
    video = VideoReader(_resolve_video_path(directory, summary, video_path), _compute_analysis_fps(summary))
    records = list(directory.read_records())
    if len(records) != summary["frames"]:
        raise InputError(
            f"{directory.records_path}: has {len(records)} records, expected {summary['frames']}; analyze it again"
        )
    with write_atomically(output_path) as temporary_path:
        write_clip(temporary_path, video, records, summary, segments, overlay=overlay, progress=progress)
        _validate_output_path(output_path, replace=replace)  # another process may have created it during encoding
    return segments


def export_stored_clip(
    store: TrialStore,
    trial_id: str,
    output_path: Path,
    selection: ClipSelection,
    *,
    overlay: bool,
    replace: bool,
    progress: ProgressCallback,
) -> None:
    """Export a clip of a stored trial. Its highlights include the errors that raters marked."""
    trial = store.trial(trial_id)
    if trial.duration is None:
        raise InputError(f"Trial {trial_id} is unfinished. Analyse it, then export a clip.")
    error_lists = [grade.errors for grade in store.grades.all() if grade.trial == trial.id and grade.errors is not None]
    marked_errors = [error for errors in error_lists for error in errors] if error_lists else None
    export_clip(
        store.folder(trial.id),
        output_path,
        selection,
        overlay=overlay,
        marked_errors=marked_errors,
        replace=replace,
        progress=progress,
    )


def _validate_output_path(path: Path, *, replace: bool) -> None:
    if path.suffix.lower() != ".mp4":
        raise InputError(f"{path}: a clip's file name must end in .mp4")
    if not replace:
        ensure_absent(path)
    if path.name.lower().startswith("video.") and TrialDirectory(path.parent).is_finished:
        raise InputError(f"{path}: in a trial's directory, video.* is reserved for the recording; choose another name")


def _resolve_video_path(directory: TrialDirectory, summary: TrialSummary, video_path: Path | None) -> Path:
    """Return the trial's recording. Another video is refused, since the trial's records would mask it wrongly."""
    own_path = directory.video_path
    if own_path is not None and (video_path is None or video_path.resolve() == own_path.resolve()):
        return own_path
    if video_path is None:
        raise InputError(f"{directory.path}: holds no video; give the recording that was analyzed with --video")
    row = TrialRow(summary["name"], video=video_path, start=summary["start"], end=summary["end"])
    if compute_recording_id(row) != summary["recording_id"]:
        remedy = "give the file that was analyzed" if own_path is None else "omit --video to use the trial's own copy"
        raise InputError(f"{video_path}: is not the recording of {directory.path} (its content differs); {remedy}")
    return video_path


def _compute_analysis_fps(summary: TrialSummary) -> float | None:
    """Return the trial's mean frame rate, which is the rate that analysis assumed for a video without timestamps."""
    if not summary["duration"]:
        return None
    return float(Fraction((summary["frames"] - 1) / summary["duration"]).limit_denominator(_MAX_FPS_DENOMINATOR))
