"""Training, validation and test splits of a collection, which are drawn once and saved as a table."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from CataractAILib.core.tables import log_ignored_columns, read_table, write_table
from CataractAILib.errors import InputError
from CataractAILib.formats.trials_table import TrialRow
from CataractAITraining.datasets.splits import SPLIT_NAMES, allocate_splits, assign_splits

SPLIT_FRACTIONS = (0.6, 0.2, 0.2)
PAPER_TARGET_FRACTIONS = (0.6, 0.28, 0.12)
_COLUMNS = ("trial", "part")
_COLUMN_ALIASES = {"trial_id": "trial", "split": "part", "set": "part", "subset": "part"}
_SPLIT_ALIASES = {"training": "train", "val": "validation", "valid": "validation", "testing": "test"}

type TrialSplit = dict[str, list[TrialRow]]  # by split name
type Stratum = str | list[int]


def split_by_participant(trials: Sequence[TrialRow]) -> TrialSplit:
    """Split without reading labels, so that the same participants get the same splits in any collection."""
    participants = {_require_participant(trial) for trial in trials}
    if len(participants) < len(SPLIT_NAMES):
        raise InputError(
            f"{trials[0].video}: a split by surgeon needs 3 participants, and there are {len(participants)}"
        )
    split_names = assign_splits(participants, SPLIT_FRACTIONS)
    return _group_trials(trials, lambda trial: split_names[_require_participant(trial)])


def split_by_video(
    trials: Sequence[TrialRow], get_stratum: Callable[[TrialRow], Stratum], fractions: Sequence[float]
) -> TrialSplit:
    """Split as the paper does: by video, so that each split has its fraction of every stratum."""
    if len(trials) < len(SPLIT_NAMES):
        raise InputError(f"{trials[0].video}: a split needs 3 videos, and there are {len(trials)}")
    shuffled = [trials[index] for index in np.random.default_rng(0).permutation(len(trials)).tolist()]
    split_names = dict(zip(sorted(shuffled, key=get_stratum), allocate_splits(len(trials), fractions), strict=True))
    return _group_trials(trials, lambda trial: split_names[trial])


def load_or_create_split(
    path: Path, trials: Sequence[TrialRow], create_split: Callable[[], TrialSplit], encoding: str | None = None
) -> TrialSplit:
    """Read the split in the table at `path`, which the user may have written. If there is none, create it first."""
    if not path.exists():
        rows = [{"trial": trial.trial, "part": name} for name, members in create_split().items() for trial in members]
        write_table(path, rows, encoding=encoding)
    split_names = _read_split_names(path, encoding)
    if unassigned := [trial.trial for trial in trials if trial.trial not in split_names]:
        raise InputError(f"{path}: trial {unassigned[0]} is not in this split; add it, or choose another directory")
    split = _group_trials(trials, lambda trial: split_names[trial.trial])
    if empty_names := [name for name in SPLIT_NAMES if not split[name]]:
        raise InputError(f"{path}: no trial is left for {empty_names[0]}")
    return split


def ensure_disjoint_participants(split: TrialSplit, path: Path) -> None:
    """Raise `InputError`, naming the split's `path`, if a participant is unknown or is in more than one split."""
    split_names: dict[str, str] = {}
    for name, trials in split.items():
        for trial in trials:
            if split_names.setdefault(_require_participant(trial), name) != name:
                raise InputError(f"{path}: participant {trial.participant} is in more than one part")


def _read_split_names(path: Path, encoding: str | None) -> dict[str, str]:
    """Return the split name of each trial in the table."""
    table = read_table(path, _COLUMNS, _COLUMN_ALIASES, encoding)
    log_ignored_columns(table, _COLUMNS)
    split_names: dict[str, str] = {}
    for row, trial_name, cell in zip(table.index, table["trial"], table["part"].str.casefold(), strict=True):
        name = _SPLIT_ALIASES.get(cell, cell)
        if name not in SPLIT_NAMES or trial_name in split_names:
            cause = f"trial {trial_name} is listed twice" if trial_name in split_names else f"part is {name[:40]!r}"
            raise InputError(
                f"{path}, row {row}: {cause}; each trial needs one row, whose part is {', '.join(SPLIT_NAMES)}"
            )
        split_names[trial_name] = name
    return split_names


def _group_trials(trials: Sequence[TrialRow], get_split_name: Callable[[TrialRow], str]) -> TrialSplit:
    return {name: [trial for trial in trials if get_split_name(trial) == name] for name in SPLIT_NAMES}


def _require_participant(trial: TrialRow) -> str:
    if trial.participant is None:
        raise InputError(f"{trial.video}: its participant is unknown, so it cannot be split by surgeon")
    return trial.participant
