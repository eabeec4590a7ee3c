"""Imports frames and archives into the store. Video is re-encoded, which drops its audio and its file's metadata."""

import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from CataractAILib.analysis import archive
from CataractAILib.analysis.stored.history import rewrite_affected_reports
from CataractAILib.analysis.stored.options import StoreOptions
from CataractAILib.analysis.stored.recovery import get_import_lock_path, recover_imports
from CataractAILib.analysis.stored.updates import analyze_stale_trials, score_trials
from CataractAILib.core.files import write_atomically
from CataractAILib.core.locks import hold_lock
from CataractAILib.core.progress import ProgressCallback
from CataractAILib.domain.frame import Frame
from CataractAILib.domain.poses import PoseTrack
from CataractAILib.domain.store_results import ArchiveImportResult
from CataractAILib.domain.trial_directory import TrialDirectory
from CataractAILib.errors import InputError
from CataractAILib.formats.sequence.sequence_file import write_poses
from CataractAILib.formats.video.writer import VideoWriter
from CataractAILib.store.trial_store import TrialStore
from CataractAILib.tracking.calibration_store import CalibrationStore
from CataractAILib.tracking.calibrations import TipCalibration, write_calibrations

_DEFAULT_FPS = 30.0


def import_frames(
    store: TrialStore,
    frames: Iterable[Frame],
    tracks: Mapping[str, PoseTrack],
    options: StoreOptions,
    progress: ProgressCallback,
    *,
    origin: str,
    trainee: str | None = None,
    setup: str | None = None,
) -> str:
    """Store, analyze and score a trial made of `frames` and pose `tracks` on the same clock, and return its id."""
    recover_imports(store, options, progress)
    setup = store.setups.add(setup) if setup else None
    recording_id = uuid.uuid4().hex  # there is no file to fingerprint
    with hold_lock(get_import_lock_path(store, recording_id)):
        trial_id = store.add_trial(trainee, setup, origin=origin, recording_id=recording_id)
        with delete_trial_on_failure(store, trial_id) as directory:
            with write_stored_video(directory, frames) as start_time:
                write_stored_poses(directory, tracks, start_time, CalibrationStore().load(setup))
            analyze_stale_trials(store, [trial_id], options, progress)
    score_trials(store, [trial_id])
    return trial_id


def import_archive(
    store: TrialStore, archive_path: Path, options: StoreOptions, progress: ProgressCallback
) -> ArchiveImportResult:
    """Import a trainee's archive. Its trials keep the estimates of the site that recorded them."""
    recover_imports(store, options, progress)
    pseudonym, trial_ids = archive.import_trainee(store, archive_path, progress)
    rewrite_affected_reports(store, [store.trial(trial_id) for trial_id in trial_ids])
    return {"pseudonym": pseudonym, "trials": trial_ids}


@contextmanager
def delete_trial_on_failure(store: TrialStore, trial_id: str) -> Iterator[TrialDirectory]:
    """Yield the trial's directory, and delete the trial if the block raises."""
    try:
        yield store.folder(trial_id)
    except Exception:
        store.delete_trial(trial_id)
        raise


@contextmanager
def write_stored_video(
    directory: TrialDirectory, frames: Iterable[Frame], *, setup: str | None = None, fps: float | None = None
) -> Iterator[float]:
    """Encode `frames`, and yield the time of the first, which becomes 0.

    The video gets its final name after the block, in which the caller writes the trial's other inputs. So an
    interrupted import that has a video can be completed.
    """
    frames = iter(frames)
    if (first_frame := next(frames, None)) is None:
        raise InputError("there are no frames in the part of the video that was asked for")
    with write_atomically(directory.path / "video.mp4") as path:
        # Encoder threads let encoding overlap decoding.
        with VideoWriter(path, first_frame.size, setup, fps=fps or _DEFAULT_FPS, crf=18, threads=3) as writer:
            for frame in chain([first_frame], frames):
                writer.write(frame.rgb, frame.time - first_frame.time)
        yield first_frame.time


def write_stored_poses(
    directory: TrialDirectory,
    tracks: Mapping[str, PoseTrack],
    start_time: float,
    calibrations: Mapping[str, TipCalibration],
) -> None:
    """Write the poses from `start_time` on, and `calibrations`. Nothing is written if `tracks` is empty."""
    if tracks:
        write_poses(directory.poses_path, trim_tracks(tracks, start_time, None), video_start=start_time)
        write_calibrations(directory.calibrations_path, calibrations)


def trim_tracks(tracks: Mapping[str, PoseTrack], start: float | None, end: float | None) -> dict[str, PoseTrack]:
    """Limit each track to the time range. A track with one pose is a static transform, and is kept whole."""
    return {name: track if len(track) == 1 else track.select_time_range(start, end) for name, track in tracks.items()}
