"""Discovery of a collection's videos and their error labels."""

import hashlib
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from CataractAILib.analysis.discovery import discover_trials
from CataractAILib.core.tables import log_table_note
from CataractAILib.errors import InputError
from CataractAILib.formats.error_labels import ERRORS_FILE, read_errors
from CataractAILib.formats.trials_table import TrialRow
from CataractAILib.formats.video.reader import VideoReader
from CataractAILib.records import Interval

_DIGESTED_BYTES = 2**20


def read_collection(path: Path, encoding: str | None = None) -> list[TrialRow]:
    """Read the trials of a trials table, of a directory that holds `trials.csv`, or of a directory of videos.

    Every returned trial has an existing video. Trials that share a name are renamed to their video's relative path.
    """
    trials = discover_trials(path, encoding=encoding)
    for trial in trials:
        if trial.video is None:
            raise InputError(f"{path}: trial {trial.trial} has no video")
        if not trial.video.exists():
            raise InputError(f"{trial.video}: no such file")
    name_counts = Counter(trial.trial for trial in trials)
    return [
        replace(trial, trial=Path(os.path.relpath(trial.required_video, path)).as_posix())
        if name_counts[trial.trial] > 1
        else trial
        for trial in trials
    ]


def compute_content_digest(path: Path) -> str:
    """Hash the size and first bytes of a file, or of each file in a directory, in time independent of the size."""
    files = sorted(filter(Path.is_file, path.iterdir())) if path.is_dir() else [path]
    digest = hashlib.sha256()
    for file_path in files:
        with file_path.open("rb") as file:
            digest.update(b"%d" % file_path.stat().st_size + file.read(max(4096, _DIGESTED_BYTES // len(files))))
    return digest.hexdigest()[:16]


def find_sidecar_file(trial: TrialRow, name: str) -> Path | None:
    """Return the file `name` that belongs to the trial's video, if it exists.

    `case7.errors.csv` belongs to `case7.mp4`. A plain `errors.csv` belongs only to a video whose stem is `video`.
    """
    video = trial.required_video
    names = [f"{video.stem}.{name}", *([name] if video.stem == "video" else [])]
    return next((path for path in map(video.with_name, names) if path.is_file()), None)


def select_labeled_trials(trials: Sequence[TrialRow]) -> list[TrialRow]:
    """Return the trials that have error labels, and log the others. Raise `InputError` if none has."""
    labeled_trials = [trial for trial in trials if find_sidecar_file(trial, ERRORS_FILE)]
    if not labeled_trials:
        video = trials[0].required_video
        raise InputError(f"{video}: no labels for it or the other videos; put them in {video.stem}.{ERRORS_FILE}")
    if unlabeled_names := [trial.trial for trial in trials if trial not in labeled_trials]:
        log_table_note(f"Left out, having no {ERRORS_FILE}: {', '.join(unlabeled_names)}")
    return labeled_trials


def read_labels(trial: TrialRow, encoding: str | None = None) -> list[Interval]:
    """Read the trial's error labels. Times are relative to the video's first frame, not to the trial's start."""
    path = find_sidecar_file(trial, ERRORS_FILE)
    if path is None:
        raise InputError(f"{trial.video}: it has no {ERRORS_FILE}")
    return read_errors(path, VideoReader(trial.required_video).duration, encoding)
