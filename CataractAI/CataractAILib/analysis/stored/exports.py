"""Exports tables, reports and archives from the store. They name trainees by pseudonym, and contain no local path."""

import shutil
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from CataractAILib.analysis import archive
from CataractAILib.analysis.stored.history import StoreHistory, list_finished_trials
from CataractAILib.analysis.stored.options import StoreOptions, build_analysis_options
from CataractAILib.analysis.stored.recovery import recover_imports
from CataractAILib.analysis.stored.updates import analyze_stale_trials
from CataractAILib.core.files import write_atomically
from CataractAILib.core.progress import ProgressCallback
from CataractAILib.core.tables import write_table
from CataractAILib.domain.rubric import load_rubric
from CataractAILib.domain.transform_names import MARKER_NAMES, TIP
from CataractAILib.domain.trial_directory import TrialDirectory
from CataractAILib.domain.trial_title import remove_source_name
from CataractAILib.errors import InputError
from CataractAILib.formats.error_labels import ERRORS_FILE, write_errors
from CataractAILib.formats.trials_table import TrialRow, write_trials
from CataractAILib.metrics.catalog import Metric
from CataractAILib.metrics.trial import METRIC_VERSION, get_metric_info
from CataractAILib.pipeline import Models
from CataractAILib.report.page import write_report
from CataractAILib.scoring.stored_results import INCOMPLETE_COLUMN, get_metric_columns, get_metric_reasons, get_results
from CataractAILib.store.trial_store import StoredTrial, TrialStore

PERK_TUTOR_COLUMNS = ("MetricName", "MetricRoles", "MetricUnit", "MetricValue", INCOMPLETE_COLUMN)

type TableRow = dict[str, str | float | None]


def export_archive(
    store: TrialStore, trainee: str, output_path: Path, options: StoreOptions, progress: ProgressCallback
) -> int:
    """Complete the trainee's interrupted imports, write their archive, and return the number of trials in it."""
    recover_imports(store, options, progress, trainee=trainee)
    return archive.export_trainee(store, trainee, output_path, progress)


def export_report(store: TrialStore, trial_id: str, output_path: Path) -> None:
    """Render the report again and copy it to `output_path`. A report of release 0.1.0 has unmasked key frames."""
    trial = store.trial(trial_id)
    if trial.duration is None:
        raise InputError(f"Trial {trial_id} is unfinished. Analyse it, then export its report.")
    directory = store.folder(trial.id)
    write_report(directory, StoreHistory(store).read_earlier_summaries(trial))
    with write_atomically(output_path) as temporary_path:
        shutil.copyfile(directory.report_path, temporary_path)


def export_metrics(store: TrialStore, trial_id: str, output_path: Path) -> None:
    """Write one trial's metrics in Perk Tutor's layout."""
    write_table(output_path, build_perk_tutor_rows(store, trial_id), PERK_TUTOR_COLUMNS)


def build_perk_tutor_rows(store: TrialStore, trial_id: str) -> list[TableRow]:
    """Return a row of `PERK_TUTOR_COLUMNS` for each of the trial's metrics."""
    results = get_results(store.folder(store.trial(trial_id).id).summary())
    reasons = get_metric_reasons(results)
    rows: list[TableRow] = []
    for name, value in results["metrics"].items():
        metric = get_metric_info(name)
        cells = (metric.title, format_metric_roles(metric), metric.unit, value, reasons.get(name, ""))
        rows.append(dict(zip(PERK_TUTOR_COLUMNS, cells, strict=True)))
    return rows


def format_metric_roles(metric: Metric) -> str:
    """Return Perk Tutor's `<role> = <node name>`, or "" for a metric of no single tool.

    A tracked metric names the tip's transform. A video metric has no transform, and names the tool's frame.
    """
    if metric.tool is None:
        return ""
    frame = MARKER_NAMES.get(metric.tool, metric.tool.capitalize())
    return f"Any = {frame}{TIP}To{frame}" if metric.name.startswith("tracked_") else f"Any = {frame}"


def export_cohort(store: TrialStore, output_path: Path, *, setup: str | None = None) -> None:
    """Write a row for each analyzed trial, with its estimates, mean grades and metrics."""
    criterion_numbers = _list_criterion_numbers()
    graded_scores: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    for grade in store.grades.all():
        for number, score in grade.scores.items():
            graded_scores[grade.trial, number].append(score)
    rows = []
    for trial in list_finished_trials(store, setup=setup):
        results = get_results(store.folder(trial.id).summary())
        row = _build_label_columns(trial)
        row["date"] = trial.date
        row["guidance"] = "on" if trial.guidance else "off"
        row["notes"] = remove_source_name(trial.notes, trial.origin)
        for number in criterion_numbers:
            estimate = results["scores"].get(number)
            row[f"estimate_{number}"] = None if estimate is None else estimate["score"]
        for number in criterion_numbers:
            scores = graded_scores[trial.id, number]
            row[f"grade_{number}"] = round(fmean(scores), 2) if scores else None
        rows.append(row | get_metric_columns(results))
    write_table(output_path, rows, ("trial", "participant", "setup"))


def export_study(
    store: TrialStore, setup: str, output_directory: Path, options: StoreOptions, progress: ProgressCallback
) -> str:
    """Write `metrics.csv` and `scores.csv` for the setup's graded trials.

    Returns:
        The id of the setup's current perception model, which measured every exported trial.
    """
    grades = [grade for grade in store.grades.all() if grade.scores]
    trials = _select_training_trials(store, setup, {grade.trial for grade in grades}, "graded")
    analyze_stale_trials(store, [trial.id for trial in trials], options, progress)
    perception_id = Models.find(build_analysis_options(store, trials[0], options)).perception.id
    metric_rows = []
    for trial in trials:
        summary = store.folder(trial.id).summary()
        # A trial from an archive has masked video, so it cannot be measured again with the current models.
        if summary["models"]["perception"] == perception_id and summary["metric_version"] == METRIC_VERSION:
            metric_rows.append(_build_label_columns(trial) | get_metric_columns(summary))
    if not metric_rows:
        raise InputError(
            f"No graded trial on {setup} was measured by its present perception model, {perception_id}. "
            "Import the original recordings."
        )
    exported_ids = {row["trial"] for row in metric_rows}
    score_rows = [
        {"trial": grade.trial, "rater": grade.rater, **grade.scores} for grade in grades if grade.trial in exported_ids
    ]
    write_table(output_directory / "metrics.csv", metric_rows)
    write_table(output_directory / "scores.csv", score_rows, ["trial", "rater", *_list_criterion_numbers()])
    return perception_id


def export_error_labels(store: TrialStore, setup: str) -> Path:
    """Write each trial's latest marked errors beside its video, and return the path of a table of those trials.

    The table stays in the store.
    """
    errors_by_trial = {grade.trial: grade.errors for grade in store.grades.all() if grade.errors is not None}
    # Calibration analyzes each listed video again, which an archive's masked video does not allow.
    trial_ids = {trial_id for trial_id in errors_by_trial if not _has_masked_video(store.folder(trial_id))}
    rows = []
    for trial in _select_training_trials(store, setup, trial_ids, "marked for errors"):
        directory = store.folder(trial.id)
        write_errors(directory.path / ERRORS_FILE, errors_by_trial[trial.id])
        rows.append(TrialRow(trial.id, participant=trial.trainee, setup=trial.setup, video=directory.video_path))
    write_trials(store.marked_table_path, rows)
    return store.marked_table_path


def _has_masked_video(directory: TrialDirectory) -> bool:
    return directory.is_finished and directory.summary().get("video_masked", False)


def _select_training_trials(store: TrialStore, setup: str, trial_ids: set[str], condition: str) -> list[StoredTrial]:
    """Return the setup's trials in `trial_ids`, oldest first. There must be one, and each must have a trainee."""
    trials = [trial for trial in reversed(store.trials(setup=setup)) if trial.id in trial_ids]
    if not trials:
        raise InputError(f"No trial on {setup} has been {condition} yet.")
    for trial in trials:
        if trial.trainee is None:
            raise InputError(
                f"Trial {trial.id} has no trainee. Assign one: a model is tested on people it has not seen."
            )
    return trials


def _list_criterion_numbers() -> list[str]:
    return [criterion.number for criterion in load_rubric().criteria]


def _build_label_columns(trial: StoredTrial) -> TableRow:
    return {"trial": trial.id, "participant": trial.trainee, "setup": trial.setup}
