"""Exports and imports a trainee's trials and grades as one zip file, under the trainee's pseudonym."""

import json
import re
import shutil
import zipfile
import zlib
from dataclasses import asdict
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TypedDict, cast, get_type_hints

from CataractAILib.analysis.shareable import write_shareable_trial
from CataractAILib.analysis.staging import create_staging_directory
from CataractAILib.core.constants import SIMULATOR_SETUP
from CataractAILib.core.files import move_path, write_atomically
from CataractAILib.core.progress import ProgressCallback
from CataractAILib.domain.trial_directory import TrialDirectory
from CataractAILib.domain.trial_title import STORE_TRIAL_ID, remove_source_name
from CataractAILib.errors import InputError
from CataractAILib.records import Interval
from CataractAILib.store.grades import Grade, insert_grade
from CataractAILib.store.trial_store import StoredTrial, TrialStore

ARCHIVE_FORMAT = 1
MAX_INDEX_MB = 50
_INDEX_FILE = "trainee.json"
_PSEUDONYM_PATTERN = re.compile(r"T-[0-9A-Z]{6}")
# Only these are packed or extracted. The report is regenerated instead, so that no untrusted page is opened.
_TRIAL_FILES = (
    "trial.json",
    "frames.jsonl",
    "figures.json",
    "video.mkv",
    "video.mp4",
    "poses.igs.mha",
    "calibrations.json",
)
_MALFORMED_ARCHIVE_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError, RuntimeError)
_INSERT_TRIAL = """
    INSERT INTO trials (trainee, id, setup, date, guidance, is_reference, notes)
    VALUES (:trainee, :id, :setup, :date, :guidance, :is_reference, :notes)
"""


class _TrialEntry(TypedDict):
    """The columns of a trial's row that trainee.json holds, beside its `grades`."""

    id: str
    setup: str | None
    date: str
    guidance: bool
    is_reference: bool
    notes: str


def export_trainee(store: TrialStore, trainee: str, path: Path, progress: ProgressCallback | None = None) -> int:
    """Write the trainee's trials to the archive `path`, with their video and key frames masked. Return their count."""
    pseudonym = store.get_trainee(trainee).pseudonym
    trials = store.trials(trainee=pseudonym)
    if unfinished_ids := [trial.id for trial in trials if trial.duration is None]:
        raise InputError(f"Trial {unfinished_ids[0]} is unfinished. Analyse or delete it, then export.")
    entries = [{**_create_entry(trial), "grades": list(map(asdict, store.grades.all(trial.id)))} for trial in trials]

    def report_progress(index: int, fraction: float) -> None:
        if progress is not None:
            progress((index + fraction) / len(trials), f"Masking and packing trial {index + 1} of {len(trials)}")

    with (
        write_atomically(path) as temporary_path,
        zipfile.ZipFile(temporary_path, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        archive.writestr(_INDEX_FILE, json.dumps({"format": ARCHIVE_FORMAT, "pseudonym": pseudonym, "trials": entries}))
        for index, trial in enumerate(trials):
            report_progress(index, 0.0)
            with create_staging_directory(store.root) as staging_directory:
                write_shareable_trial(store.folder(trial.id), staging_directory, partial(report_progress, index))
                for name in _TRIAL_FILES:
                    if (file_path := staging_directory.path / name).is_file():
                        compression = zipfile.ZIP_STORED if file_path.stem == "video" else zipfile.ZIP_DEFLATED
                        archive.write(file_path, _get_member_name(trial.id, name), compression)
    return len(trials)


def import_trainee(store: TrialStore, path: Path, progress: ProgressCallback | None = None) -> tuple[str, list[str]]:
    """Add the contents of the archive `path` to `store`. Existing trials and grades are left unchanged.

    Returns:
        The trainee's pseudonym, and the ids of the trials that were added.
    """
    existing_ids = {trial.id for trial in store.trials()}
    with create_staging_directory(store.root) as staging_directory:
        try:
            with zipfile.ZipFile(path) as archive:
                pseudonym, entries, grades = _read_index(archive)
                new_entries = [entry for entry in entries if entry["id"] not in existing_ids]
                new_ids = [entry["id"] for entry in new_entries]
                _extract_trials(archive, new_ids, staging_directory.path, progress)
        except InputError as error:
            message = str(error).replace(str(staging_directory.path), "")
            raise InputError(f"{path}: {message}") from error
        except _MALFORMED_ARCHIVE_ERRORS as error:
            raise InputError(f"{path}: damaged, or not a trainee exported by CataractAI") from error
        (store.root / "trials").mkdir(exist_ok=True)
        with store.database.open_transaction() as connection:
            connection.execute("INSERT OR IGNORE INTO trainees VALUES (?, '')", [pseudonym])
            connection.executemany(_INSERT_TRIAL, [{"trainee": pseudonym, **entry} for entry in new_entries])
            for grade in grades:
                insert_grade(connection, grade)
            for trial_id in new_ids:
                # An import that was killed before its commit may have left this directory.
                shutil.rmtree(store.folder(trial_id).path, ignore_errors=True)
                move_path(staging_directory.path / trial_id, store.folder(trial_id).path)
    for entry in new_entries:
        store.index_trial(entry["id"])
        if entry["setup"] is not None and entry["setup"] != SIMULATOR_SETUP:
            store.setups.add(entry["setup"])
    return pseudonym, new_ids


def _create_entry(trial: StoredTrial) -> _TrialEntry:
    return {
        "id": trial.id,
        "setup": trial.setup,
        "date": trial.date,
        "guidance": trial.guidance,
        "is_reference": trial.is_reference,
        "notes": remove_source_name(trial.notes, trial.origin),
    }


def _get_member_name(trial_id: str, file_name: str) -> str:
    return f"trials/{trial_id}/{file_name}"


def _read_index(archive: zipfile.ZipFile) -> tuple[str, list[_TrialEntry], list[Grade]]:
    """Return the validated pseudonym, trials and grades of trainee.json."""
    if archive.getinfo(_INDEX_FILE).file_size > MAX_INDEX_MB * 2**20:
        raise InputError(f"its list of trials is larger than the {MAX_INDEX_MB} MB allowed")
    index = json.loads(archive.read(_INDEX_FILE))
    if index["format"] > ARCHIVE_FORMAT:
        raise InputError(f"format {index['format']} is from a newer CataractAI; upgrade to open it")
    if not _PSEUDONYM_PATTERN.fullmatch(index["pseudonym"]):
        raise ValueError(f"pseudonym {index['pseudonym']!r} does not match {_PSEUDONYM_PATTERN.pattern}")
    entries = [_parse_entry(fields) for fields in index["trials"]]
    grades = []
    for trial in index["trials"]:
        for fields in trial["grades"]:
            errors = None if fields["errors"] is None else tuple(Interval(**error) for error in fields["errors"])
            grade = Grade(trial["id"], str(fields["rater"]), dict(fields["scores"]), errors, str(fields["saved"]))
            grade.validate()
            grades.append(grade)
    return index["pseudonym"], entries, grades


def _parse_entry(fields: dict[str, object]) -> _TrialEntry:
    field_types = get_type_hints(_TrialEntry)
    for key, field_type in field_types.items():
        if not isinstance(fields[key], field_type):
            raise TypeError(f"{key} must be {field_type}, not {fields[key]!r}")
    entry = cast(_TrialEntry, {key: fields[key] for key in field_types})
    if not STORE_TRIAL_ID.fullmatch(entry["id"]):
        raise ValueError(f"id {entry['id']!r} does not match {STORE_TRIAL_ID.pattern}")
    datetime.fromisoformat(entry["date"])  # raises ValueError if it is malformed
    return entry


def _extract_trials(
    archive: zipfile.ZipFile, trial_ids: list[str], output_directory: Path, progress: ProgressCallback | None
) -> None:
    """Extract the trials' files. Paths are built from validated ids and `_TRIAL_FILES`, never from member names."""
    sizes = {member.filename: member.file_size for member in archive.infolist()}
    files = [
        (trial_id, name) for trial_id in trial_ids for name in _TRIAL_FILES if _get_member_name(trial_id, name) in sizes
    ]
    required_bytes = sum(sizes[_get_member_name(trial_id, name)] for trial_id, name in files)
    if required_bytes > shutil.disk_usage(output_directory).free:
        raise InputError(f"needs {required_bytes / 2**30:.1f} GB, more than is free on this disk")
    for index, (trial_id, name) in enumerate(files):
        if progress is not None:
            progress(index / len(files), "Unpacking trials")
        target_path = output_directory / trial_id / name
        target_path.parent.mkdir(exist_ok=True)
        with archive.open(_get_member_name(trial_id, name)) as source, target_path.open("xb") as target:
            shutil.copyfileobj(source, target)
    for trial_id in trial_ids:
        summary = TrialDirectory(output_directory / trial_id).summary()
        if missing_keys := {"setup", "duration", "scores"} - summary.keys():
            raise ValueError(f"the summary of {trial_id} lacks {sorted(missing_keys)}")
