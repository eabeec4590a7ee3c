"""Completes or removes the trials that an interrupted import left in the store.

An import holds the lock of its recording from before its trial is added until that trial is analyzed.
"""

from contextlib import suppress
from pathlib import Path

from CataractAILib.analysis.staging import remove_stale_staging_directories
from CataractAILib.analysis.stored.history import rewrite_affected_reports
from CataractAILib.analysis.stored.options import StoreOptions
from CataractAILib.analysis.stored.updates import analyze_stale_trials, score_trials
from CataractAILib.core.locks import remove_stale_locks, try_lock
from CataractAILib.core.progress import ProgressCallback
from CataractAILib.errors import InputError, format_error
from CataractAILib.store.trial_store import StoredTrial, TrialStore

_LOCK_PATTERN = ".import-*.lock"


def get_import_lock_path(store: TrialStore, recording_id: str) -> Path:
    """Return the path of the lock that an import of `recording_id` holds."""
    return store.root / _LOCK_PATTERN.replace("*", recording_id)


def recover_imports(
    store: TrialStore, options: StoreOptions, progress: ProgressCallback, *, trainee: str | None = None
) -> list[str]:
    """Recover the unfinished imports of `trainee`, or of all trainees, and return a note on each.

    A running import is skipped, and so is a live trial, whose recording may be the only copy.
    """
    notes = []
    remove_stale_staging_directories(store.root)
    for trial in _list_unfinished_trials(store, trainee):
        if trial.origin or trial.recording_id:
            with try_lock(get_import_lock_path(store, trial.recording_id or trial.id)) as is_abandoned:
                # The import may have finished between the listing and the lock.
                if is_abandoned and any(other.id == trial.id for other in _list_unfinished_trials(store)):
                    notes.append(_recover_import(store, trial, options, progress))
        elif store.folder(trial.id).is_finished:  # extracted from an archive, but not yet indexed
            with suppress(InputError):
                store.index_trial(trial.id)
                rewrite_affected_reports(store, [trial])
    remove_stale_locks(store.root, _LOCK_PATTERN)
    return notes


def _list_unfinished_trials(store: TrialStore, trainee: str | None = None) -> list[StoredTrial]:
    return [trial for trial in store.trials(trainee=trainee) if trial.duration is None]


def _recover_import(store: TrialStore, trial: StoredTrial, options: StoreOptions, progress: ProgressCallback) -> str:
    # The video is written last and atomically, so a trial that has one lacks only its analysis.
    if store.folder(trial.id).video_path is None:
        store.delete_trial(trial.id)
        return f"{trial.origin}: removed the partial copy that an interrupted import left."
    try:
        analyze_stale_trials(store, [trial.id], options, progress)
    except (InputError, OSError) as error:
        return f"{trial.origin}: its interrupted import could not be completed: {format_error(error)}"
    score_trials(store, [trial.id])
    rewrite_affected_reports(store, [trial])
    return f"{trial.origin}: completed its interrupted import."
