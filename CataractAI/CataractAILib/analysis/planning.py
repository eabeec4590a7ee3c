"""Assigns each recording its directory within an output directory of trials."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from CataractAILib.analysis.fingerprints import compute_recording_id
from CataractAILib.domain.summary import TrialSummary
from CataractAILib.domain.trial_directory import TrialDirectory, iter_directory_names
from CataractAILib.errors import InputError
from CataractAILib.formats.trials_table import TrialRow


@dataclass(frozen=True)
class DirectoryAssignment:
    """A trial row and the directory that its analysis is to be stored in."""

    row: TrialRow  # with the requested name
    recording_id: str
    directory: TrialDirectory
    is_correction: bool = False  # `directory` holds the result of a previous version of this row of a trials table
    reserved_names: frozenset[str] = frozenset()  # casefolded; assigned to other rows with the same recording


def assign_directories(
    recordings: Sequence[tuple[TrialRow, str]], output_directory: Path, listed_rows: Container[TrialRow]
) -> list[DirectoryAssignment]:
    """Return an assignment for each pair of a row and its recording id, in order.

    A row gets the directory that holds its recording, else the first unused name. One of `listed_rows`, which a trials
    table names, reclaims its name from the result of a previous version of that row.
    """
    names_by_stem = _group_names(output_directory)
    assignments: dict[int, DirectoryAssignment] = {}
    used_names: set[str] = set()
    for index, (row, recording_id) in enumerate(recordings):
        if directory := _find_directory(row, recording_id, output_directory, names_by_stem, used_names):
            assignments[index] = DirectoryAssignment(row, recording_id, directory)
            used_names.add(directory.name.casefold())

    listed_recording_ids = {recording_id for row, recording_id in recordings if row in listed_rows}
    for index, (row, recording_id) in enumerate(recordings):
        preferred = TrialDirectory(output_directory / next(iter_directory_names(row.trial)))
        is_available = preferred.name.casefold() not in used_names
        if is_available and row in listed_rows and _is_previous_version(preferred, row, listed_recording_ids):
            assignments[index] = DirectoryAssignment(row, recording_id, preferred, is_correction=True)
        elif index not in assignments:
            directory = _find_unused_directory(row.trial, output_directory, used_names)
            assignments[index] = DirectoryAssignment(row, recording_id, directory)
        used_names.add(assignments[index].directory.name.casefold())
    return _reserve_names([assignments[index] for index in range(len(recordings))])


def find_existing_directory(
    assignment: DirectoryAssignment, excluded_names: Iterable[str] = ()
) -> TrialDirectory | None:
    """Return the directory that holds the assignment's recording now, which another process may have written."""
    parent = assignment.directory.path.parent
    excluded = assignment.reserved_names | {name.casefold() for name in excluded_names}
    return _find_directory(assignment.row, assignment.recording_id, parent, _group_names(parent), excluded)


def contains_recording(directory: TrialDirectory, row: TrialRow, recording_id: str) -> bool:
    """Return whether `directory` holds the analysis of `recording_id`, or the unanalyzed live recording of `row`."""
    if not directory.is_finished:
        return directory.video_path is not None and directory.video_path.samefile(row.required_video)
    summary = _read_summary(directory)
    return summary is not None and summary.get("recording_id") == recording_id


def _find_unused_directory(name: str, parent: Path, used_names: Container[str]) -> TrialDirectory:
    paths = (parent / candidate for candidate in iter_directory_names(name) if candidate.casefold() not in used_names)
    return TrialDirectory(next(path for path in paths if not path.exists()))


def _reserve_names(assignments: Sequence[DirectoryAssignment]) -> list[DirectoryAssignment]:
    """Return `assignments` with their `reserved_names`, so that rows of one recording never share a directory."""
    names_by_recording_id = defaultdict(set)
    for assignment in assignments:
        names_by_recording_id[assignment.recording_id].add(assignment.directory.name.casefold())
    reserved = []
    for assignment in assignments:
        other_names = names_by_recording_id[assignment.recording_id] - {assignment.directory.name.casefold()}
        reserved.append(replace(assignment, reserved_names=frozenset(other_names)))
    return reserved


def _group_names(parent: Path) -> dict[str, list[str]]:
    """Map each casefolded NAME to the entries of `parent` called NAME, NAME-2, NAME-3 and so on, in that order."""
    names_by_stem = defaultdict(list)
    for name in sorted((path.name for path in parent.glob("[!.]*")), key=lambda name: (len(name), name)):
        for stem in {name, re.sub(r"-\d+$", "", name)}:
            names_by_stem[stem.casefold()].append(name)
    return names_by_stem


def _find_directory(
    row: TrialRow, recording_id: str, parent: Path, names_by_stem: dict[str, list[str]], excluded_names: Container[str]
) -> TrialDirectory | None:
    names = names_by_stem.get(next(iter_directory_names(row.trial)).casefold(), [])
    directories = (TrialDirectory(parent / name) for name in names if name.casefold() not in excluded_names)
    return next((directory for directory in directories if contains_recording(directory, row, recording_id)), None)


def _is_previous_version(directory: TrialDirectory, row: TrialRow, listed_recording_ids: Container[str]) -> bool:
    """Return whether `directory` resulted from `row` before its time range or its video was corrected.

    A shared name is not enough, since two tables can each have an A1.
    """
    summary = _read_summary(directory)
    if summary is None or summary.get("name") != row.trial or "recording_id" not in summary:
        return False
    row_with_stored_range = replace(row, start=summary.get("start"), end=summary.get("end"))
    if summary["recording_id"] == compute_recording_id(row_with_stored_range):
        return True
    if directory.video_path is not None:  # a live trial of another recording
        return False
    labels = (row.participant, row.date)
    has_same_labels = all(labels) and labels == (summary.get("participant"), summary.get("date"))
    return has_same_labels or summary["recording_id"] in listed_recording_ids


def _read_summary(directory: TrialDirectory) -> TrialSummary | None:
    """Return None if the summary is missing, damaged or from a newer release: such a directory is never replaced."""
    try:
        return directory.summary()
    except InputError:
        return None
