"""Keeps the result of a trials table's row after that row has been corrected."""

import shutil
from pathlib import Path

from CataractAILib.analysis.staging import create_staging_directory
from CataractAILib.core.files import move_path
from CataractAILib.domain.trial_directory import SUPERSEDED_DIRECTORY, TrialDirectory, iter_directory_names


def copy_to_superseded(directory: TrialDirectory) -> Path:
    """Copy the analysis in `directory` to the superseded directory, and return the copy. Other files are not copied."""
    result_paths = (
        directory.records_path,
        directory.figures_path,
        directory.report_path,
        directory.overlay_path,
        directory.calibrations_path,
    )
    with create_staging_directory(directory.path.parent) as staging_directory:
        for path in filter(Path.exists, (*result_paths, directory.summary_path)):
            shutil.copy2(path, staging_directory.path)
        return move_path(staging_directory.path, _find_unused_path(directory))


def move_to_superseded(directory: TrialDirectory) -> Path:
    """Move all of `directory` to the superseded directory, and return its new path."""
    return move_path(directory.path, _find_unused_path(directory))


def _find_unused_path(directory: TrialDirectory) -> Path:
    """Return the first unused path. The caller holds the output directory's publication lock."""
    parent = directory.path.parent / SUPERSEDED_DIRECTORY
    parent.mkdir(exist_ok=True)
    return next(path for name in iter_directory_names(directory.name) if not (path := parent / name).exists())
