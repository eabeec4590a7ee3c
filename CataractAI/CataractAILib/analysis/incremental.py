"""Brings each recording's trial up to date, repeating only the stages whose inputs have changed."""

import logging
import math
from collections.abc import Container, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Final, Literal

from CataractAILib.analysis.fingerprints import compute_analysis_id, compute_recording_id, is_analysis_current
from CataractAILib.analysis.live_metadata import read_live_metadata
from CataractAILib.analysis.planning import (
    DirectoryAssignment,
    assign_directories,
    contains_recording,
    find_existing_directory,
)
from CataractAILib.analysis.rescoring import add_scores
from CataractAILib.analysis.staging import (
    create_staging_directory,
    publish_new_trial,
    publish_staged_files,
    remove_stale_staging_directories,
)
from CataractAILib.analysis.superseded import copy_to_superseded, move_to_superseded
from CataractAILib.analysis.trial_analysis import PreviousData, apply_labels, write_trial
from CataractAILib.core.locks import hold_lock
from CataractAILib.core.progress import ProgressCallback
from CataractAILib.domain.summary import Bookmark, TrialMetadata, TrialSummary
from CataractAILib.domain.trial_directory import TrialDirectory, iter_directory_names
from CataractAILib.errors import InputError, format_error
from CataractAILib.formats.trials_table import TrialRow
from CataractAILib.formats.video.reader import VideoReader
from CataractAILib.pipeline import AnalysisOptions, Models, resolve_setup_name
from CataractAILib.report.page import write_report

LOCK_PATTERN = ".analysis-*.lock"
_INHERITED_LABELS: Final = ("participant", "setup", "date")
_LOG = logging.getLogger(__name__)


@dataclass(frozen=True)
class AnalysisResult:
    """The result of one input of `batch.analyze`. `folder` is None if it failed."""

    name: str
    folder: TrialDirectory | None
    status: Literal["analysed", "updated", "unchanged", "failed"]
    error: str | None = None  # one line, naming the file and the cause
    notes: tuple[str, ...] = ()  # for this computer's user only: they contain paths, and are not stored


@dataclass(frozen=True)
class AnalysisJob:
    """One trial to analyze, in this process or in a worker."""

    assignment: DirectoryAssignment
    environment_id: str | None = None  # of the models, metrics and calibrations that a remote worker must also have


def plan_jobs(
    rows: Iterable[TrialRow],
    output_directory: Path,
    listed_rows: Container[TrialRow],
    remote_options: AnalysisOptions | None = None,
) -> list[AnalysisJob | AnalysisResult]:
    """Return a job for each row, or a failure result if its files cannot be read.

    `remote_options` is given if the jobs run on other machines.
    """
    entries: list[AnalysisResult | str | None] = []
    recordings = []
    for row in rows:
        try:
            environment_id = _compute_environment_id(row, remote_options) if remote_options else None
            recordings.append((row, compute_recording_id(row)))
        except (InputError, OSError) as error:
            entries.append(create_failure_result(row, error))
        else:
            entries.append(environment_id)
    assignments = iter(assign_directories(recordings, output_directory, listed_rows))
    return [entry if isinstance(entry, AnalysisResult) else AnalysisJob(next(assignments), entry) for entry in entries]


def _compute_environment_id(row: TrialRow, options: AnalysisOptions) -> str:
    row = apply_labels(row, options, {})
    models = Models.find(options)
    return f"{compute_analysis_id(row, row.setup, models, options)} {models.score and models.score.id}"


def update_trial(job: AnalysisJob, options: AnalysisOptions, progress: ProgressCallback | None) -> AnalysisResult:
    """Run `job`. If another process is analyzing the same recording, wait for it and use its result."""
    assignment = job.assignment
    row = assignment.row
    if job.environment_id is not None and job.environment_id != _compute_environment_id(row, options):
        raise InputError(
            f"{row.required_video}: its worker has other models, user metrics or tip calibrations than this computer; "
            "give the workers the same CataractAI, CATARACTAI_METRICS and CATARACTAI_HOME"
        )

    def report_waiting() -> None:
        if progress is not None:
            progress(0, f"Waiting for another process that is analysing {row.trial}")

    with hold_lock(_get_lock_path(assignment.directory, assignment.recording_id), report_waiting):
        if contains_recording(assignment.directory, row, assignment.recording_id):
            return _update_existing_trial(row, assignment.directory, options, progress)
        if assignment.is_correction:
            return _replace_trial(assignment, options, progress)
        if directory := find_existing_directory(assignment):
            return _update_existing_trial(row, directory, options, progress)
        return _create_trial(row, assignment.directory, options, progress)


def _get_lock_path(directory: TrialDirectory, key: str) -> Path:
    return directory.path.with_name(LOCK_PATTERN.replace("*", key))


def _rename_row(row: TrialRow, directory: TrialDirectory) -> TrialRow:
    """Return `row` named after `directory` if that has a numbered name, such as NAME-2."""
    is_numbered = directory.name.casefold() != next(iter_directory_names(row.trial)).casefold()
    return replace(row, trial=directory.name) if is_numbered else row


def _create_trial(
    row: TrialRow, directory: TrialDirectory, options: AnalysisOptions, progress: ProgressCallback | None
) -> AnalysisResult:
    metadata = _read_row_metadata(row)
    with create_staging_directory(directory.path.parent) as staging_directory:
        labeled_row = apply_labels(_rename_row(row, directory), options, metadata)
        write_trial(labeled_row, staging_directory, options, metadata, progress=progress)
        directory = publish_new_trial(staging_directory, directory)
    return AnalysisResult(_rename_row(row, directory).trial, directory, "analysed")


def _update_existing_trial(
    row: TrialRow, directory: TrialDirectory, options: AnalysisOptions, progress: ProgressCallback | None
) -> AnalysisResult:
    remove_stale_staging_directories(directory.path)
    stored = directory.summary() if directory.is_finished else None
    previous: PreviousData = _read_row_metadata(row) if stored is None else stored
    row = apply_labels(_rename_row(row, directory), options, previous)
    if stored is not None:
        _warn_of_changed_labels(directory, stored, row)
        if _is_up_to_date(directory, stored, row, options):
            return _relabel_and_rescore(directory, stored, row, options)

    replaced = None if stored is None else directory
    with create_staging_directory(directory.path.parent) as staging_directory:
        write_trial(row, staging_directory, options, previous, progress=progress, replaced=replaced)
        publish_staged_files(staging_directory, directory)
    return AnalysisResult(row.trial, directory, "analysed" if stored is None else "updated")


def _warn_of_changed_labels(directory: TrialDirectory, stored: TrialSummary, row: TrialRow) -> None:
    labels = [("participant", stored["participant"], row.participant), ("setup", stored["setup"], row.setup)]
    for label, old_value, new_value in labels:
        if old_value not in (None, new_value):
            _LOG.warning("%s: the %s was %s, and is now %s", directory.path, label, old_value, new_value)


def _is_up_to_date(directory: TrialDirectory, stored: TrialSummary, row: TrialRow, options: AnalysisOptions) -> bool:
    """Return whether the analysis in `directory` is current and has every file that `options` requests."""
    required_paths = [directory.records_path, directory.figures_path]
    if options.overlay:
        required_paths.append(directory.overlay_path)
    video_setup = VideoReader(row.required_video, options.fps).setup
    setup = resolve_setup_name(row.setup, video_setup, row.required_video)
    return is_analysis_current(stored, row, setup, options) and all(path.exists() for path in required_paths)


def _relabel_and_rescore(
    directory: TrialDirectory, stored: TrialSummary, row: TrialRow, options: AnalysisOptions
) -> AnalysisResult:
    """Update the labels and scores of a current analysis. Nothing is written if they are unchanged."""
    summary: TrialSummary = {**stored, "name": row.trial, "participant": row.participant, "date": row.date}
    if row.title is not None:
        summary["title"] = row.title
    if options.target_diameter_mm is not None:
        summary["target_diameter_mm"] = options.target_diameter_mm
    summary = add_scores(summary, Models.find(options).score)
    if summary == stored and directory.report_path.exists():
        return AnalysisResult(row.trial, directory, "unchanged")
    write_report(directory, summary=summary)
    directory.write_summary(summary)  # last, so that the next run repeats an interrupted update
    return AnalysisResult(row.trial, directory, "updated")


def _replace_trial(
    assignment: DirectoryAssignment, options: AnalysisOptions, progress: ProgressCallback | None
) -> AnalysisResult:
    """Analyze a corrected row under its own name. The previous result is replaced only once the new one exists."""
    directory = assignment.directory
    metadata = _inherit_labels(_read_row_metadata(assignment.row), directory.summary())
    with create_staging_directory(directory.path.parent) as staging_directory:
        row = apply_labels(assignment.row, options, metadata)
        write_trial(row, staging_directory, options, metadata, progress=progress, replaced=directory)
        with hold_lock(_get_lock_path(directory, "publication")):
            notes = [f"Its video, start or end changed. The earlier result is kept in {copy_to_superseded(directory)}"]
            duplicate = find_existing_directory(assignment, excluded_names=[directory.name])
            if duplicate is not None and duplicate.video_path is None:
                notes.append(f"{duplicate.name} was the same trial, and is kept in {move_to_superseded(duplicate)}")
            publish_staged_files(staging_directory, directory)
    return AnalysisResult(assignment.row.trial, directory, "updated", notes=tuple(notes))


def _inherit_labels(metadata: TrialMetadata, superseded: TrialSummary) -> TrialMetadata:
    """Return a copy of `metadata` with the labels and the target diameter that `superseded` has."""
    metadata = metadata.copy()
    for key in _INHERITED_LABELS:
        if label := superseded[key]:
            metadata[key] = label
    if target_diameter_mm := superseded.get("target_diameter_mm"):
        metadata["target_diameter_mm"] = target_diameter_mm
    return metadata


def _read_row_metadata(row: TrialRow) -> TrialMetadata:
    """Return the live metadata of the row's video, with its bookmarks limited and shifted to the row's time range."""
    metadata = read_live_metadata(row.required_video)
    start = row.start or 0
    end = row.end or math.inf
    bookmarks: list[Bookmark] = [
        {**bookmark, "time": bookmark["time"] - start}
        for bookmark in metadata.get("markers", [])
        if start <= bookmark["time"] < end
    ]
    return {**metadata, "markers": bookmarks}


def create_failure_result(row: TrialRow, error: Exception) -> AnalysisResult:
    """Return the result of a row whose analysis raised `error`, with a one-line message."""
    if isinstance(error, InputError) or (isinstance(error, OSError) and error.filename):
        message = format_error(error)
    else:
        message = f"{row.video or row.trial}: analysis failed ({type(error).__name__}: {error})"
    return AnalysisResult(row.trial, None, "failed", message)
