"""Staging directories, in which a trial is written before it is published."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from CataractAILib.core.files import move_path
from CataractAILib.core.locks import hold_lock, try_lock
from CataractAILib.domain.trial_directory import TrialDirectory, iter_directory_names
from CataractAILib.report.page import write_report

_STAGING_PREFIX = ".draft-"
_LOCK_SUFFIX = ".lock"


@contextmanager
def create_staging_directory(parent: Path) -> Iterator[TrialDirectory]:
    """Yield an empty hidden directory in `parent`, which is locked during the block and removed after it."""
    remove_stale_staging_directories(parent)
    path = parent / f"{_STAGING_PREFIX}{uuid.uuid4().hex[:12]}"
    with hold_lock(path.with_suffix(_LOCK_SUFFIX)):
        try:
            path.mkdir()
            yield TrialDirectory(path)
        finally:
            shutil.rmtree(path, ignore_errors=True)


def remove_stale_staging_directories(parent: Path) -> bool:
    """Remove the staging directories in `parent` whose process has died, and return whether there were any."""
    has_removed_any = False
    for path in {entry.with_suffix("") for entry in parent.glob(f"{_STAGING_PREFIX}*")}:
        # Another account's directory may not be removable.
        with suppress(OSError), try_lock(path.with_suffix(_LOCK_SUFFIX)) as is_stale:
            if is_stale and path.is_dir():
                has_removed_any = True
                shutil.rmtree(path)
    return has_removed_any


def publish_staged_files(staging_directory: TrialDirectory, directory: TrialDirectory) -> None:
    """Move the files of `staging_directory` into the existing `directory`.

    The summary is moved last, since it marks a complete trial.
    """
    if directory.is_finished:  # if the process dies between two moves, the mixed files must not count as current
        directory.write_summary({**directory.summary(), "analysis_id": None, "tracking_id": None})
    for path in sorted(staging_directory.path.iterdir(), key=lambda path: path == staging_directory.summary_path):
        move_path(path, directory.path / path.name)


def publish_new_trial(staging_directory: TrialDirectory, directory: TrialDirectory) -> TrialDirectory:
    """Rename `staging_directory` to `directory`, or to the next unused name if another process has used that one."""
    names = iter_directory_names(directory.name)
    while True:
        target = TrialDirectory(directory.path.with_name(next(names)))
        if target != directory:
            staging_directory.write_summary({**staging_directory.summary(), "name": target.name})
            write_report(staging_directory)
        try:
            move_path(staging_directory.path, target.path)
        except OSError:
            if not target.path.exists():
                raise
        else:
            return target
