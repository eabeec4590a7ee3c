"""Analyzes many recordings into one directory. A failure affects no other trial, and a rerun repeats no work."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from CataractAILib.analysis.discovery import InputScanner, describe_duplicate_names, merge_table_rows
from CataractAILib.analysis.history import update_history_reports
from CataractAILib.analysis.incremental import (
    LOCK_PATTERN,
    AnalysisJob,
    AnalysisResult,
    create_failure_result,
    plan_jobs,
    update_trial,
)
from CataractAILib.analysis.metrics_table import preserve_user_edits, write_metrics_table
from CataractAILib.analysis.staging import create_staging_directory, remove_stale_staging_directories
from CataractAILib.core.jobs import get_cpu_count, iter_completed_jobs
from CataractAILib.core.locks import remove_stale_locks
from CataractAILib.core.progress import ProgressCallback
from CataractAILib.domain.summary import TrialSummary
from CataractAILib.domain.trial_directory import TrialDirectory, read_summaries
from CataractAILib.errors import InputError
from CataractAILib.formats.trials_table import TrialRow
from CataractAILib.pipeline import AnalysisOptions, Models
from CataractAILib.report.page import write_report

_LOG = logging.getLogger(__name__)


def analyze(
    inputs: Iterable[Path | str | TrialRow],
    out: Path,
    options: AnalysisOptions | None = None,
    progress: ProgressCallback | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
    trials: Path | None = None,
    encoding: str | None = None,
) -> list[AnalysisResult]:
    """Write a directory for each trial of `inputs`, and `metrics.csv` for all trials in `out`.

    Skipped files and ignored columns are logged as warnings.

    Args:
        inputs: Videos, directories, trials tables or rows of one.
        out: The output directory.
        options: The analysis options.
        progress: The progress callback, which may raise an exception to cancel.
        jobs: The number of worker processes.
        scheduler: The address of a Dask scheduler, whose workers must see the same paths.
        trials: A trials table that labels `inputs`. With no inputs, all of its rows are analyzed.
        encoding: The encoding of CSV tables.

    Returns:
        A result for each trial, in the order of `inputs`, followed by one for each unreadable input.
    """
    output_directory = Path(out).absolute()
    options = options or AnalysisOptions()
    options = replace(options, models=options.models and Path(options.models).absolute())
    Models.find(options)  # an invalid model fails the whole call, not each trial
    rows, listed_rows, failures = _find_rows(list(inputs), trials, encoding)
    plan = plan_jobs(rows, output_directory, listed_rows, options if scheduler else None)
    analysis_jobs = [entry for entry in plan if isinstance(entry, AnalysisJob)]
    results_by_index: dict[int, AnalysisResult] = {}
    was_interrupted = remove_stale_staging_directories(output_directory)
    previous_summaries = read_summaries(output_directory)
    # This staging directory stays empty. If the process is killed, it signals that reports may be outdated.
    with create_staging_directory(output_directory), preserve_user_edits(output_directory):
        try:
            results_by_index.update(_run_jobs(analysis_jobs, options, progress, jobs, scheduler))
        finally:
            remove_stale_staging_directories(output_directory)  # those of workers that died
            remove_stale_locks(output_directory, LOCK_PATTERN)
            summaries = write_metrics_table(output_directory)
            changed = [
                result.folder for result in results_by_index.values() if result.folder and result.status != "unchanged"
            ]
            _update_histories(previous_summaries, summaries, list(summaries) if was_interrupted else changed)
    sources = describe_duplicate_names(rows)
    job_results = (
        _add_source_note(results_by_index[index], job.assignment.row, sources)
        for index, job in enumerate(analysis_jobs)
    )
    return [next(job_results) if isinstance(entry, AnalysisJob) else entry for entry in plan] + failures


def _add_source_note(result: AnalysisResult, row: TrialRow, sources: Mapping[TrialRow, str]) -> AnalysisResult:
    """Return `result` with a note that names its video, if the trial's name does not identify it."""
    if result.folder is None or (row not in sources and result.name == row.trial):
        return result
    message = (
        f"Video: {sources[row]}" if row in sources else f"Video: {row.required_video} (the name {row.trial} was taken)"
    )
    return replace(result, notes=(message, *result.notes))


def _update_histories(
    previous_summaries: Mapping[TrialDirectory, TrialSummary],
    summaries: Mapping[TrialDirectory, TrialSummary],
    changed: list[TrialDirectory],
) -> None:
    """Rewrite the histories that include a `changed` trial, and those from which a trial has been removed."""
    former_participants = {
        summary["participant"]
        for directory, summary in previous_summaries.items()
        if summary["participant"] and summary["date"]
        if directory not in summaries or _get_history_key(summaries[directory]) != _get_history_key(summary)
    }
    outdated = [directory for directory, summary in summaries.items() if summary["participant"] in former_participants]
    for directory in outdated:  # `update_history_reports` skips a trial whose history is now empty
        write_report(directory, summary=summaries[directory])
    update_history_reports(summaries, changed + outdated)


def _get_history_key(summary: TrialSummary) -> tuple[str | None, str | None]:
    return summary["participant"], summary["date"]


def _run_jobs(
    analysis_jobs: Sequence[AnalysisJob],
    options: AnalysisOptions,
    progress: ProgressCallback | None,
    jobs: int,
    scheduler: str | None,
) -> Iterator[tuple[int, AnalysisResult]]:
    """Yield each job's index and result, in order of completion, using up to `jobs` processes."""
    is_in_process = scheduler is None and min(jobs, len(analysis_jobs)) <= 1
    if not is_in_process and options.threads is None:
        options = replace(options, threads=1 if scheduler else max(1, get_cpu_count() // min(jobs, len(analysis_jobs))))
    completed_count = 0
    progress_errors: list[Exception] = []  # raised by `progress` inside a job; they cancel the batch

    def report_progress(fraction: float, text: str) -> None:
        try:
            if progress is not None:
                progress((completed_count + fraction) / len(analysis_jobs), text)
        except Exception as error:
            progress_errors.append(error)
            raise

    run_job = partial(update_trial, options=options, progress=report_progress if is_in_process else None)
    with closing(iter_completed_jobs(run_job, analysis_jobs, jobs, scheduler)) as completed_jobs:
        for index, result in completed_jobs:
            if progress_errors:
                raise progress_errors[0]
            yield (
                index,
                result
                if isinstance(result, AnalysisResult)
                else create_failure_result(analysis_jobs[index].assignment.row, result),
            )
            completed_count += 1
            report_progress(0, f"{completed_count} of {len(analysis_jobs)} done")


def _find_rows(
    inputs: Sequence[Path | str | TrialRow], trials: Path | None, encoding: str | None
) -> tuple[list[TrialRow], set[TrialRow], list[AnalysisResult]]:
    """Return the rows to analyze, those of them that a table names, and a failure result for each unreadable input."""
    scanner = InputScanner(encoding)
    table = scanner.read_table(Path(trials)) if trials else []
    rows = []
    failures = []
    for source in inputs:
        try:
            rows += scanner.find_trials(source)
        except (InputError, OSError) as error:
            failures.append(create_failure_result(TrialRow(Path(str(source)).name), error))
    for message in dict.fromkeys(scanner.notes):
        _LOG.warning("%s", message)
    rows = merge_table_rows(table, rows) if inputs else table
    # `merge_table_rows` replaces a listed row's video with the input that it describes.
    listed_without_video = {replace(row, video=None) for row in scanner.listed_rows}
    listed_rows = {_make_absolute(row) for row in rows if replace(row, video=None) in listed_without_video}
    return list(dict.fromkeys(map(_make_absolute, rows))), listed_rows, failures


def _make_absolute(row: TrialRow) -> TrialRow:
    return replace(row, video=row.video and row.video.absolute(), poses=row.poses and row.poses.absolute())
