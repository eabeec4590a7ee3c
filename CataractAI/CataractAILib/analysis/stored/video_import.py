"""Imports videos, directories of videos and trials tables: each recording once, with its trainee and date."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path

from CataractAILib.analysis.discovery import InputScanner, describe_duplicate_names, resolve_pose_file
from CataractAILib.analysis.fingerprints import compute_recording_id
from CataractAILib.analysis.stored.history import rewrite_affected_reports
from CataractAILib.analysis.stored.imports import (
    delete_trial_on_failure,
    trim_tracks,
    write_stored_poses,
    write_stored_video,
)
from CataractAILib.analysis.stored.options import StoreOptions
from CataractAILib.analysis.stored.recovery import get_import_lock_path, recover_imports
from CataractAILib.analysis.stored.updates import analyze_trial, score_trials
from CataractAILib.core.constants import SIMULATOR_SETUP
from CataractAILib.core.locks import hold_lock
from CataractAILib.core.progress import ProgressCallback
from CataractAILib.core.tables import collect_table_notes
from CataractAILib.domain.frame import Frame
from CataractAILib.domain.store_results import ImportResult
from CataractAILib.domain.trial_directory import TrialDirectory
from CataractAILib.errors import InputError, TextEncodingError, format_error
from CataractAILib.formats.sequence.sequence_file import read_sequence
from CataractAILib.formats.trials_table import TrialRow
from CataractAILib.formats.video.reader import VideoReader
from CataractAILib.pipeline import resolve_setup_name
from CataractAILib.store.trial_store import StoredTrial, TrialStore, normalize_date
from CataractAILib.tracking.tips import load_recording_calibrations

_COPY_FRACTION = 0.3  # of one video's part of the progress bar; its analysis takes the rest
_PROGRESS_FRAME_INTERVAL = 10


def import_videos(
    store: TrialStore,
    input_paths: Sequence[Path],
    options: StoreOptions,
    progress: ProgressCallback,
    *,
    trainee: str | None = None,
    setup: str | None = None,
    encoding: str | None = None,
) -> ImportResult:
    """Copy, analyze and score each recording that is not yet in the store, and relabel those that are.

    Args:
        trainee: The trainee of the rows that name no participant.
        setup: The setup of the rows that name none.
        encoding: The text encoding of CSV tables.
    """
    result = ImportResult(trials={}, corrected={}, skipped=[], failed=[], needs_encoding=False, notes=[])
    scanner = InputScanner(encoding)
    rows: list[TrialRow] = []
    for input_path in input_paths:
        with _record_failure(result), collect_table_notes() as table_notes:
            rows += map(resolve_pose_file, scanner.find_trials(input_path))
        scanner.notes += table_notes
    rows = list(dict.fromkeys(rows))
    names = _assign_unique_names(rows)
    result["notes"] += [f"{names[row]} is {source}" for row, source in describe_duplicate_names(rows).items()]
    importer = _VideoImporter(store, options, progress, result=result, names=names, trainee=trainee, setup=setup)
    try:
        for row in rows:
            with _record_failure(result):
                importer.import_row(row)
    finally:  # after a cancellation too, for the trials that were finished by then
        score_trials(store, list(result["trials"].values()))
        rewrite_affected_reports(store, importer.changed_trials)
    result["notes"] += [*dict.fromkeys(scanner.notes), *recover_imports(store, options, progress)]
    return result


class _VideoImporter:
    """Imports rows one at a time, and records the outcome of each in `result`."""

    def __init__(
        self,
        store: TrialStore,
        options: StoreOptions,
        progress: ProgressCallback,
        *,
        result: ImportResult,
        names: Mapping[TrialRow, str],
        trainee: str | None,
        setup: str | None,
    ) -> None:
        self.changed_trials: list[StoredTrial] = []  # a corrected trial both before and after its correction
        self._store = store
        self._options = options
        self._progress = progress
        self._result = result
        self._names = names
        self._indices = {row: index for index, row in enumerate(names)}
        self._default_trainee = trainee
        self._default_setup = setup
        self._names_by_recording_id: dict[str, str] = {}

    def import_row(self, row: TrialRow) -> None:
        """Add the row's recording, or correct the labels of the trial that already has it."""
        name = self._names[row]
        recording_id = compute_recording_id(row)
        if recording_id in self._names_by_recording_id:  # a second copy must not relabel the first
            first_name = self._names_by_recording_id[recording_id]
            self._result["skipped"].append(name)
            self._result["notes"].append(f"{name} is the same recording as {first_name}.")
            return
        lock_path = get_import_lock_path(self._store, recording_id)
        with hold_lock(lock_path, lambda: self._report_progress(row, "Waiting for another import of", 0)):
            for abandoned_id in self._store.find_imports(recording_id, is_finished=False):  # its process has died
                self._store.delete_trial(abandoned_id)
            if existing_ids := self._store.find_imports(recording_id):
                self._correct_trial(row, self._store.trial(existing_ids[0]))
            else:
                self._add_trial(row, recording_id)
        self._names_by_recording_id[recording_id] = name

    def _add_trial(self, row: TrialRow, recording_id: str) -> None:
        store = self._store
        name = self._names[row]
        video = VideoReader(row.required_video)
        if not video.has_timestamps:
            raise InputError(f"{video.path}: pictures have no times; make a video of them, at their frame rate")
        setup = resolve_setup_name(row.setup or self._default_setup, video.setup, video.path)
        if setup is not None and setup != SIMULATOR_SETUP:
            setup = store.setups.add(setup)
        trainee = self._resolve_trainee(row)
        date = row.date or _read_file_date(row, video)
        trial_id = store.add_trial(trainee, setup, date=date, origin=name, recording_id=recording_id)

        def report_analysis(fraction: float, _: str) -> None:
            self._report_progress(row, "Analysing", _COPY_FRACTION + (1 - _COPY_FRACTION) * fraction)

        with delete_trial_on_failure(store, trial_id) as directory:
            frames = self._read_frames(row, video)
            with write_stored_video(directory, frames, setup=video.setup, fps=video.fps) as start_time:
                store.set_notes(trial_id, " ".join(video.notes))
                _copy_poses(row, directory, start_time, setup)
            analyze_trial(store, store.trial(trial_id), self._options, report_analysis)
        score_trials(store, [trial_id])  # now too, in case the process is killed during a later video
        self._result["trials"][name] = trial_id
        added = store.trial(trial_id)
        self.changed_trials.append(added)
        if (row.start or row.end) and any(_is_same_row(added, other) for other in store.trials(trainee=trainee)):
            self._result["notes"].append(
                f"{name}: the store has another trial with this name, trainee and day. If this corrects it, delete it."
            )

    def _correct_trial(self, row: TrialRow, original: StoredTrial) -> None:
        """Apply the labels that the user gave. The file's date replaces only a date that is the time of import."""
        store = self._store
        name = self._names[row]
        trainee = self._resolve_trainee(row) or original.trainee
        date = normalize_date(row.date) if row.date else original.date
        if not row.date and original.is_dated_by_creation:
            date = _read_file_date(row, VideoReader(row.required_video))
        changes = []
        if trainee is not None and trainee != original.trainee:
            store.assign(original.id, trainee)
            previous_trainee = store.get_trainee(original.trainee) if original.trainee else "no one"
            changes.append(f"the trainee was {previous_trainee}, and is now {store.get_trainee(trainee)}")
        if date != original.date:
            store.set_date(original.id, date)
            changes.append(f"the date was {original.date}, and is now {date}")
        setup = row.setup or self._default_setup
        if setup and setup.casefold() != (original.setup or "").casefold():
            self._result["notes"].append(
                f"{name}: its setup stays {original.setup or 'unnamed'}. For {setup}, delete it and import it again."
            )
        if changes:
            self._result["corrected"][name] = original.id
            self._result["notes"].append(f"{name}: {'; '.join(changes)}.")
            self.changed_trials += [original, store.trial(original.id)]
        else:
            self._result["skipped"].append(name)

    def _resolve_trainee(self, row: TrialRow) -> str | None:
        """Return the pseudonym of the row's participant, who is added if unknown, or else of the default trainee."""
        if row.participant:
            return self._store.get_or_add_trainee(row.participant).pseudonym
        return None if self._default_trainee is None else self._store.get_trainee(self._default_trainee).pseudonym

    def _read_frames(self, row: TrialRow, video: VideoReader) -> Iterator[Frame]:
        start = row.start or 0
        duration = min(filter(None, (row.end, video.duration)), default=0) - start
        for frame in video.read_frames(start=row.start, end=row.end):
            if frame.index % _PROGRESS_FRAME_INTERVAL == 0:
                fraction = min((frame.time - start) / duration, 1) if duration > 0 else 0
                self._report_progress(row, "Copying", _COPY_FRACTION * fraction)
            yield frame

    def _report_progress(self, row: TrialRow, action: str, row_fraction: float) -> None:
        index = self._indices[row]
        row_count = len(self._indices)
        self._progress((index + row_fraction) / row_count, f"{action} {self._names[row]} ({index + 1} of {row_count})")


def _assign_unique_names(rows: Sequence[TrialRow]) -> dict[TrialRow, str]:
    """Name the second row called NAME as NAME-2, and so on, as `analyze` does."""
    names: dict[TrialRow, str] = {}
    requested_names = {row.trial.casefold() for row in rows}
    used_names: set[str] = set()
    for row in rows:
        name = row.trial
        suffix = 1
        while name.casefold() in used_names or (suffix > 1 and name.casefold() in requested_names):
            suffix += 1
            name = f"{row.trial}-{suffix}"
        names[row] = name
        used_names.add(name.casefold())
    return names


def _is_same_row(first: StoredTrial, second: StoredTrial) -> bool:
    """Return whether two distinct trials may come from one row of a table. The store does not keep their spans."""
    has_same_labels = first.origin == second.origin and first.trainee == second.trainee
    return first.id != second.id and has_same_labels and first.date[:10] == second.date[:10]


def _read_file_date(row: TrialRow, video: VideoReader) -> str:
    """Return the date in the video's metadata, else its modification time, plus the row's start to keep their order."""
    date = datetime.fromisoformat(video.date) if video.date else datetime.fromtimestamp(video.path.stat().st_mtime)
    return normalize_date((date + timedelta(seconds=row.start or 0)).isoformat(timespec="seconds"))


def _copy_poses(row: TrialRow, directory: TrialDirectory, video_start: float, setup: str | None) -> None:
    if row.poses is None:
        return
    sequence = read_sequence(row.poses)
    end = None if row.end is None else sequence.start + row.end
    tracks = trim_tracks(sequence.poses, None, end)
    write_stored_poses(directory, tracks, sequence.start + video_start, load_recording_calibrations(row.poses, setup))


@contextmanager
def _record_failure(result: ImportResult) -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        result["failed"].append(format_error(error))
        result["needs_encoding"] |= isinstance(error, TextEncodingError)
