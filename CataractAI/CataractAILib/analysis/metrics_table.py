"""Writes `metrics.csv`, with a row per trial. It is rebuilt from the trials, so no run loses another's rows."""

import logging
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory

from CataractAILib.core.tables import write_table
from CataractAILib.domain.summary import TrialSummary
from CataractAILib.domain.trial_directory import TrialDirectory, iter_directory_names, read_summaries
from CataractAILib.scoring.stored_results import get_metric_columns

_METRICS_TABLE = "metrics.csv"
_LABEL_COLUMNS = ("trial", "participant", "setup")
_LOG = logging.getLogger(__name__)


def write_metrics_table(output_directory: Path) -> dict[TrialDirectory, TrialSummary]:
    """Write the table of the trials in `output_directory`, and return their summaries."""
    written_summaries: dict[TrialDirectory, TrialSummary] = {}
    # Another process may add a trial during the write, so repeat until the trials are unchanged.
    while (summaries := read_summaries(output_directory)) and summaries != written_summaries:
        _write_summaries(output_directory / _METRICS_TABLE, summaries)
        written_summaries = summaries
    return written_summaries


@contextmanager
def preserve_user_edits(output_directory: Path) -> Iterator[None]:
    """Keep a backup of the table if users have edited it, as they do to add participants and grades.

    A line counts as an edit if the trials produce it neither before the block nor after it.
    """
    table_path = output_directory / _METRICS_TABLE
    edited_lines = _read_lines(table_path)
    summaries = read_summaries(output_directory)
    with TemporaryDirectory() as temporary_directory:
        expected_path = Path(temporary_directory, _METRICS_TABLE)
        _write_summaries(expected_path, summaries)
        edited_lines -= _read_lines(expected_path)
        if edited_lines:  # the first release wrote the stored metrics and no `incomplete` column
            _write_summaries(expected_path, summaries, itemgetter("metrics"))
            edited_lines -= _read_lines(expected_path)
    backup_paths = (output_directory / f"{name}.csv" for name in iter_directory_names("metrics-earlier"))
    backup_path = next(path for path in backup_paths if not path.exists())
    if edited_lines:
        shutil.copyfile(table_path, backup_path)
    yield
    if edited_lines - _read_lines(table_path):
        _LOG.warning("%s did not match the trials beside it, so it is kept as %s", table_path, backup_path.name)
    elif edited_lines:
        backup_path.unlink()


def _read_lines(path: Path) -> set[bytes]:
    return set(path.read_bytes().splitlines()) if path.is_file() else set()


def _write_summaries(
    path: Path,
    summaries: dict[TrialDirectory, TrialSummary],
    get_columns: Callable[[TrialSummary], Mapping[str, str | float | None]] = get_metric_columns,
) -> None:
    rows = [
        {
            "trial": summary["name"],
            "participant": summary["participant"],
            "setup": summary["setup"],
            **get_columns(summary),
        }
        for summary in summaries.values()
    ]
    write_table(path, rows, _LABEL_COLUMNS)
