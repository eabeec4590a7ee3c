"""Joins a table of metrics to a table of scores."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from CataractAILib.core.tables import (
    RowLabel,
    get_headings,
    is_blank,
    is_number,
    join_sheets,
    list_ignored_columns,
    parse_numbers,
    read_sheets,
    select_sheets,
)
from CataractAILib.domain.rubric import Rubric
from CataractAILib.errors import InputError
from CataractAITraining.scoring.cohort import MIN_PARTICIPANT_COUNT, Cohort, average_ignoring_nan, round_up
from CataractAITraining.scoring.leakage import find_derived_columns, is_named_as_grade
from CataractAITraining.scoring.priors import resolve_metric
from CataractAITraining.scoring.score_table import TRIAL_ALIASES, ScoreTable, read_scores

MAX_TRIALS = 5000
MAX_METRICS = 1000
_ALIASES = TRIAL_ALIASES | dict.fromkeys(
    ("participant_id", "trainee", "surgeon", "resident", "user", "subject"), "participant"
)
_LABEL_COLUMNS = {*_ALIASES, "trial", "participant", "setup", "perception", "metric_version", "incomplete"}
_NOT_METRICS = {*_LABEL_COLUMNS, "date", "start", "end", "notes", "guidance"}
_VIDEO_SUFFIX = re.compile(r"\.(mp4|mov|avi|mkv|mpg|wmv)$")


def read_cohort(
    metrics_path: Path, scores_path: Path, rubric: Rubric, setup: str | None = None, encoding: str | None = None
) -> Cohort:
    """Read the trials that have both metrics and scores, in the metrics' order, excluding setups other than `setup`."""
    table = _read_metrics_table(metrics_path, ["trial", "participant"], rubric, encoding)
    score_table = read_scores(scores_path, rubric, encoding)
    values, grade_columns = _read_numeric_columns(table, rubric)
    matches = _match_trials(table, score_table.rows, scores_path)

    exclusion_masks = {
        "not graded": ~table.index.isin(matches),
        "no metrics": values.isna().all(axis=1).to_numpy(),
        "another setup": ~table["setup"].isin(["", setup]).to_numpy() & (setup is not None),
    }
    notes = [
        f"Left out, {reason}: {_format_names(table['trial'][rows])}"
        for reason, rows in exclusion_masks.items()
        if rows.any()
    ]
    headings = get_headings(table)
    if ignored_columns := list_ignored_columns(table, (*values, *grade_columns, *_LABEL_COLUMNS)):
        notes.append(f"Labels or text, so not used as metrics: {', '.join(ignored_columns)}")
    if score_table.ignored_columns:
        notes.append(f"Not criteria of {rubric.name}, so ignored: {', '.join(score_table.ignored_columns)}")
    table = table[~np.any(list(exclusion_masks.values()), axis=0)]
    if "incomplete" in table and (incomplete := list(table["trial"][table["incomplete"] != ""])):
        notes.append(f"Incomplete, so some of their totals are blank: {_format_names(incomplete)}")
    if len(table) > MAX_TRIALS:
        raise InputError(f"{metrics_path}: {len(table)} graded trials, over the limit of {MAX_TRIALS}")

    ratings_by_rater = _align_ratings(table, score_table, matches)
    participants = _encode_participants(table)
    ratings = average_ignoring_nan(ratings_by_rater, axis=0)
    values = values.loc[table.index]
    grade_tables = [ratings, round_up(ratings), *ratings_by_rater, grade_columns.loc[table.index].to_numpy()]
    derived = list(values.columns[find_derived_columns(values.to_numpy(), grade_tables)])
    values = values.drop(columns=derived)
    excluded = ", ".join(headings[name] for name in (*grade_columns, *derived))
    if values.columns.empty:
        raise InputError(f"{metrics_path}: has no metrics, only grades or functions of them ({excluded})")
    if excluded:
        notes.append(f"Grades, estimates or functions of them, so not used as metrics: {excluded}")
    return Cohort(
        rubric=rubric,
        trials=list(table["trial"]),
        participants=participants,
        metric_names=list(values.columns),
        values=values.to_numpy(),
        ratings=ratings,
        ratings_by_rater=ratings_by_rater,
        setups=list(table["setup"]),
        notes=notes,
    )


def read_partly_graded_cohort(
    metrics_path: Path, scores_path: Path | None, rubric: Rubric, setup: str | None = None, encoding: str | None = None
) -> Cohort:
    """Read every trial of `setup`. Ungraded trials have NaN ratings, and incomplete trials have NaN metrics."""
    table = _read_metrics_table(metrics_path, ["trial"], rubric, encoding)
    if len(table) > MAX_TRIALS:
        raise InputError(f"{metrics_path}: {len(table)} trials, over the limit of {MAX_TRIALS}")
    score_table = ScoreTable({}, np.empty((0, 0, len(rubric.criteria))), [])
    if scores_path:
        score_table = read_scores(scores_path, rubric, encoding, allow_empty=True)
    values, grade_columns = _read_numeric_columns(table, rubric)
    matches = _match_trials(table, score_table.rows, scores_path)

    is_other_setup = ~table["setup"].isin(["", setup]) & (setup is not None)
    other_trials = list(table["trial"][is_other_setup])
    table = table[~is_other_setup]
    if table.empty:
        raise InputError(f"{metrics_path}: has no trials" + (f" of setup {setup}" if setup else ""))
    is_incomplete = ~table.get("incomplete", pd.Series("", index=table.index)).map(is_blank)
    values = values.loc[table.index]
    values.loc[is_incomplete] = np.nan

    ratings_by_rater = _align_ratings(table, score_table, matches)
    ratings = average_ignoring_nan(ratings_by_rater, axis=0)
    # Metrics with a known direction are exempt, so that the ranking never depends on the grades.
    unknown_metrics = values[[name for name in values if resolve_metric(name).better is None]]
    grade_tables = [ratings, round_up(ratings), *ratings_by_rater, grade_columns.loc[table.index].to_numpy()]
    derived = list(unknown_metrics.columns[find_derived_columns(unknown_metrics.to_numpy(), grade_tables)])
    headings = get_headings(table)
    names_by_note = {
        "Left out, another setup": other_trials,
        "Incomplete, so neither ranked nor estimated": list(table["trial"][is_incomplete]),
        "Labels or text, so not used as metrics": list_ignored_columns(
            table, (*values, *grade_columns, *_LABEL_COLUMNS)
        ),
        f"Not criteria of {rubric.name}, so ignored": score_table.ignored_columns,
        "Grades, estimates or functions of them, so not used as metrics": [
            headings[name] for name in (*grade_columns, *derived)
        ],
    }
    values = values.drop(columns=derived)
    index_by_row = {row: index for index, row in enumerate(table.index)}
    return Cohort(
        rubric=rubric,
        trials=list(table["trial"]),
        participants=_index_participants(table.get("participant", table["trial"]))[1],
        metric_names=list(values.columns),
        values=values.to_numpy(),
        ratings=ratings,
        ratings_by_rater=ratings_by_rater,
        setups=list(table["setup"]),
        notes=[f"{note}: {_format_names(names)}" for note, names in names_by_note.items() if names],
        grading_order=[index_by_row[row] for row in matches if row in index_by_row],
    )


def _read_metrics_table(path: Path, required_columns: list[str], rubric: Rubric, encoding: str | None) -> pd.DataFrame:
    sheets = read_sheets(path, required_columns, _ALIASES, encoding)
    table = join_sheets(select_sheets(sheets, lambda sheet: _has_metrics(sheet, rubric), "has no metrics"))
    return table.assign(setup=table.get("setup", ""))


def _align_ratings(table: pd.DataFrame, score_table: ScoreTable, matches: dict[RowLabel, list[int]]) -> np.ndarray:
    """Return the (raters, trials, criteria) ratings in the order of `table`, with NaN for an ungraded trial."""
    rater_count, _, criterion_count = score_table.ratings_by_rater.shape
    ratings = np.full((rater_count, len(table), criterion_count), np.nan)
    for trial_index, row in enumerate(table.index):
        ratings[:, trial_index] = average_ignoring_nan(score_table.ratings_by_rater[:, matches.get(row, [])], axis=1)
    return ratings


def _index_participants(names: Iterable[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct `names`, ignoring case and spacing, and each name's index among them."""
    return np.unique([" ".join(name.casefold().split()) for name in names], return_inverse=True)


def _find_numeric_columns(table: pd.DataFrame) -> list[str]:
    """List the columns that are mostly numbers, labels aside."""
    samples = {name: [text for text in table[name].head(200) if not is_blank(text)] for name in table}
    return [
        name
        for name, texts in samples.items()
        if name not in _NOT_METRICS and 2 * sum(map(is_number, texts)) >= len(texts)
    ]


def _read_numeric_columns(table: pd.DataFrame, rubric: Rubric) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the candidate metrics, and the columns that are named as grades."""
    metrics: dict[str, pd.Series] = {}
    grades: dict[str, pd.Series] = {}
    for name in _find_numeric_columns(table):
        try:
            values = parse_numbers(table, name).replace([np.inf, -np.inf], np.nan)
        except InputError:
            values = pd.Series(np.nan, index=table.index)
            if not is_named_as_grade(name, values.to_numpy(), rubric):
                raise
        (grades if is_named_as_grade(name, values.to_numpy(), rubric) else metrics)[name] = values
    if not 1 <= len(metrics) <= MAX_METRICS:
        raise InputError(
            f"{table.attrs['path']}: needs 1 to {MAX_METRICS} columns of numbers that are not grades, "
            f"and has {len(metrics)}"
        )
    return pd.DataFrame(metrics, index=table.index, dtype=float), pd.DataFrame(grades, index=table.index, dtype=float)


def _has_metrics(sheet: pd.DataFrame, rubric: Rubric) -> bool:
    return any(not is_named_as_grade(name, np.empty(0), rubric) for name in _find_numeric_columns(sheet))


def _match_trials(
    table: pd.DataFrame, score_rows: dict[str, RowLabel], scores_path: Path | None
) -> dict[RowLabel, list[int]]:
    """Map each graded row of `table` to its indices in `score_rows`: raters may spell a trial's name differently."""
    path = table.attrs["path"]
    rows_by_normalized_name = defaultdict(list)
    row_by_name: dict[str, RowLabel] = {}
    for row, trial in table["trial"].items():
        if not trial or row_by_name.setdefault(trial, row) != row:
            raise InputError(f"{path}, row {row}: " + (f"trial {trial} is listed twice" if trial else "no trial name"))
        rows_by_normalized_name[_normalize_trial_name(trial)].append(row)

    matches = defaultdict(list)
    for score_index, (trial, row) in enumerate(score_rows.items()):
        rows = [row_by_name[trial]] if trial in row_by_name else rows_by_normalized_name[_normalize_trial_name(trial)]
        if len(rows) != 1:
            cause = f"could be any of {_format_names(table['trial'][rows])} in" if rows else "is not in"
            raise InputError(f"{scores_path}, row {row}: trial {trial} {cause} {path}")
        matches[rows[0]].append(score_index)
    return dict(matches)


def _normalize_trial_name(name: str) -> tuple[str, ...]:
    """Return a key that is equal for `A1_1`, `a1.1` and `A01-1.mp4`, but differs for `A1_11` and `A11_1`."""
    parts = re.findall(r"\d+|[^\W\d_]+", _VIDEO_SUFFIX.sub("", name.casefold()))
    return tuple(part.lstrip("0") for part in parts)


def _encode_participants(table: pd.DataFrame) -> np.ndarray:
    """Return each trial's participant as an index from 0."""
    path = table.attrs["path"]
    for row, participant in table["participant"].items():
        if is_blank(participant) or participant.casefold() == "unknown":
            raise InputError(
                f"{path}, row {row}: trial {table['trial'][row]} has no participant, and folds are by participant"
            )
    names, participants = _index_participants(table["participant"])
    if len(names) < MIN_PARTICIPANT_COUNT:
        raise InputError(
            f"{path}: too few people: the graded trials are by {len(names)} "
            f"({_format_names(table['participant'].unique())}), "
            f"and leaving one participant out needs at least {MIN_PARTICIPANT_COUNT}"
        )
    return np.asarray(participants)


def _format_names(names: Iterable[str], max_count: int = 10) -> str:
    names = list(names)
    return (
        ", ".join(names[:max_count]) + (f" and {len(names) - max_count} more" if len(names) > max_count else "")
        or "none"
    )
