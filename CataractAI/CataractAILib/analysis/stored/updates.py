"""Keeps stored trials up to date with their setup's models and with corrections of their labels."""

import time
from collections.abc import Sequence
from functools import partial

from CataractAILib.analysis.discovery import resolve_pose_file
from CataractAILib.analysis.fingerprints import is_analysis_current
from CataractAILib.analysis.rescoring import rescore
from CataractAILib.analysis.stored.history import StoreHistory, rewrite_affected_reports
from CataractAILib.analysis.stored.options import StoreOptions, build_analysis_options
from CataractAILib.analysis.trial_analysis import reanalyze
from CataractAILib.core.progress import ProgressCallback
from CataractAILib.domain.trial_directory import TrialDirectory
from CataractAILib.errors import InputError
from CataractAILib.formats.trials_table import TrialRow
from CataractAILib.recording.recovery import needs_recovery, recover_recording
from CataractAILib.store.trial_store import StoredTrial, TrialStore, normalize_date

_RECORDER_TIMEOUT_S = 20.0
_RECORDER_POLL_INTERVAL_S = 0.1


def update_trials(
    store: TrialStore, trial_ids: Sequence[str], options: StoreOptions, progress: ProgressCallback
) -> None:
    """Analyze those of the trials that are stale or unfinished, then rescore them all."""
    analyze_stale_trials(store, trial_ids, options, progress)
    score_trials(store, trial_ids, progress)


def correct_trial(store: TrialStore, trial_id: str, *, trainee: str | None = None, date: str | None = None) -> None:
    """Set `trainee` and `date` where they are not None, and rewrite every report whose history changes."""
    original = store.trial(trial_id)
    date = None if date is None else normalize_date(date)  # first, so that an invalid date changes nothing
    if trainee is not None:
        store.assign(trial_id, trainee)
    if date is not None:
        store.set_date(trial_id, date)
    rewrite_affected_reports(store, [original, store.trial(trial_id)])


def analyze_stale_trials(
    store: TrialStore, trial_ids: Sequence[str], options: StoreOptions, progress: ProgressCallback
) -> None:
    """Analyze those of the trials that are unfinished, or whose models or options have changed."""
    stale_trials = [trial for trial in map(store.trial, trial_ids) if not _is_trial_current(store, trial, options)]
    trial_count = len(stale_trials)

    def report_progress(index: int, fraction: float, _: str) -> None:
        progress((index + fraction) / trial_count, f"Analysing trial {index + 1} of {trial_count}")

    for index, trial in enumerate(stale_trials):
        analyze_trial(store, trial, options, partial(report_progress, index))


def analyze_trial(store: TrialStore, trial: StoredTrial, options: StoreOptions, progress: ProgressCallback) -> None:
    """Analyze the trial's video, and label the result with the trainee and date in the store."""
    directory = store.folder(trial.id)
    _wait_for_recorder(directory)
    summary = reanalyze(directory, build_analysis_options(store, trial, options), progress)
    latest = store.trial(trial.id)  # it may have been corrected during the analysis
    summary["participant"] = latest.trainee
    date = summary["date"]
    if not (date and (latest.is_dated_by_creation or normalize_date(date) == latest.date)):
        summary["date"] = latest.date
    directory.write_summary(summary)
    store.index_trial(trial.id)


def score_trials(store: TrialStore, trial_ids: Sequence[str], progress: ProgressCallback | None = None) -> None:
    """Rescore the trials, oldest first, so that each report shows the new scores of the trials before it."""
    history = StoreHistory(store)
    selected_ids = set(trial_ids)
    selected_trials = [trial for trial in history.trials if trial.id in selected_ids]
    for index, trial in enumerate(selected_trials):
        if progress is not None:
            progress(index / len(selected_ids), f"Scoring trial {index + 1} of {len(selected_ids)}")
        history.summaries[trial.id] = rescore(
            store.folder(trial.id),
            store.setups.find_models_directory(trial.setup),
            history.read_earlier_summaries(trial),
            history.read_cohort_metrics(trial),
        )
        store.index_trial(trial.id)


def _wait_for_recorder(directory: TrialDirectory) -> None:
    """Recover an interrupted recording. The recorder outlives a crashed engine while it closes its files."""
    deadline = time.monotonic() + _RECORDER_TIMEOUT_S
    while recover_recording(directory.path) is None and needs_recovery(directory.path):
        if time.monotonic() > deadline:  # another program is recording it
            raise InputError(f"Trial {directory.name} is still being recorded.")
        time.sleep(_RECORDER_POLL_INTERVAL_S)


def _is_trial_current(store: TrialStore, trial: StoredTrial, options: StoreOptions) -> bool:
    if trial.duration is None:
        return False
    directory = store.folder(trial.id)
    summary = directory.summary()
    if summary.get("video_masked"):  # from an archive: its masked video would give different measurements
        return True
    if directory.video_path is None:
        raise InputError(f"Trial {trial.id} has lost its video.")
    row = resolve_pose_file(TrialRow(trial.id, video=directory.video_path))
    return is_analysis_current(summary, row, trial.setup, build_analysis_options(store, trial, options))
