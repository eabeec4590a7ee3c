"""Reads experts' scores in any layout: a row per trial or per rater, a sheet per rater, or a row per score."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from CataractAILib.core.tables import (
    RowLabel,
    get_headings,
    is_blank,
    is_number,
    is_summary_label,
    list_ignored_columns,
    log_table_note,
    normalize_heading,
    parse_numbers,
    read_sheets,
    select_sheets,
)
from CataractAILib.domain.rubric import Rubric
from CataractAILib.errors import InputError
from CataractAITraining.scoring.criterion_headings import is_renumbered, match_heading

TRIAL_ALIASES = dict.fromkeys(
    ("trial_id", "trial_name", "video", "video_id", "video_name", "recording", "case", "file", "filename", "id"),
    "trial",
)
_ALIASES = TRIAL_ALIASES | dict.fromkeys(
    ("grader", "reviewer", "assessor", "evaluator", "expert", "rater_id", "rater_name"), "rater"
)
_LABEL_COLUMNS = ("trial", "rater", "participant")
_NOT_ASSESSED = re.compile(r"(0_)?not_(assessed|applicable|observed|done|performed|seen)")
_LABELED_SCORE = re.compile(r"(?P<number>\d+) ?[-–—:=.()] ?(?P<label>[^\W\d_].*)", re.DOTALL)


@dataclass(frozen=True)
class ScoreTable:
    """The scores of one file, before they are joined to metrics."""

    rows: dict[str, RowLabel]  # each trial's first row
    ratings_by_rater: np.ndarray  # (raters, trials, criteria), NaN where not assessed
    ignored_columns: list[str]


def read_scores(path: Path, rubric: Rubric, encoding: str | None = None, *, allow_empty: bool = False) -> ScoreTable:
    """Read every sheet of scores. A blank means not assessed, and so does 0 on a scale that has no 0."""
    sheets = read_sheets(path, ["trial"], _ALIASES, encoding)
    sheets = select_sheets(sheets, lambda sheet: _has_scores(sheet, rubric), f"has no criterion of {rubric.name}")
    sheets = select_sheets(sheets, lambda sheet: not _is_summary_sheet(sheet), "summarizes the others")
    is_sheet_per_rater = len(set().union(*(sheet["trial"] for sheet in sheets))) < sum(
        sheet["trial"].nunique() for sheet in sheets
    )
    low = min(rubric.levels)
    high = max(rubric.levels)

    first_rows: dict[str, RowLabel] = {}
    ignored: list[str] = []
    repeats: Counter[tuple[str, str, int]] = Counter()
    scores: dict[tuple[str, str, int], float] = {}
    for sheet in map(_drop_summary_raters, sheets):
        cells, sheet_ignored = _read_long_cells(sheet, rubric) if _is_long(sheet) else _read_wide_cells(sheet, rubric)
        ignored += sheet_ignored
        trial_by_row = sheet["trial"].to_dict()
        rater_by_row = sheet["rater"].to_dict() if "rater" in sheet else {}
        default_rater = sheet.attrs["sheet"] if is_sheet_per_rater else "unnamed"
        for row, index, score in cells:
            trial = trial_by_row[row]
            number = rubric.criteria[index].number
            if np.isnan(score) or (score == 0 and low > 0):
                continue
            if not trial:
                raise InputError(f"{path}, row {row}: scores with no trial")
            if not low <= score <= high:
                raise InputError(
                    f"{path}, row {row}: trial {trial} has {score:g} for criterion {number}, "
                    f"off the scale {low} to {high}"
                )
            repeats[default_rater, trial, index] += 1
            rater = rater_by_row.get(row, "").casefold() or f"{default_rater} {repeats[default_rater, trial, index]}"
            if scores.setdefault((rater, trial, index), score) != score:
                raise InputError(
                    f"{path}, row {row}: {rater_by_row[row]} gave trial {trial} two scores for criterion {number}"
                )
            first_rows.setdefault(trial, row)
    if not scores and not allow_empty:
        raise InputError(f"{path}: holds no scores")

    raters = sorted({rater for rater, _, _ in scores})
    trial_indices = {trial: index for index, trial in enumerate(first_rows)}
    ratings_by_rater = np.full((len(raters), len(trial_indices), len(rubric.criteria)), np.nan)
    for (rater, trial, index), score in scores.items():
        ratings_by_rater[raters.index(rater), trial_indices[trial], index] = score
    return ScoreTable(first_rows, ratings_by_rater, list(dict.fromkeys(ignored)))


def _is_long(sheet: pd.DataFrame) -> bool:
    return {"criterion", "score"} <= set(sheet)


def _has_scores(sheet: pd.DataFrame, rubric: Rubric) -> bool:
    matches = (match_heading(heading, rubric) for heading in get_headings(sheet).values())
    return _is_long(sheet) or any(match.index is not None or match.conflict for match in matches)


def _is_summary_sheet(sheet: pd.DataFrame) -> bool:
    return bool(
        re.search(r"\b(means?|averages?|medians?|summary|totals?)\b", sheet.attrs["sheet"] or "", re.IGNORECASE)
    )


def _drop_summary_raters(sheet: pd.DataFrame) -> pd.DataFrame:
    """Drop rows whose rater is "Mean", unless they are all that a trial has."""
    if "rater" not in sheet or sheet.empty:
        return sheet
    is_summary = sheet["rater"].map(is_summary_label)
    is_redundant = is_summary & sheet["trial"].isin(sheet["trial"][~is_summary])
    if is_redundant.any():
        log_table_note(
            f"{sheet.attrs['path']}: ignored the rows whose rater is {sheet['rater'][is_redundant].iloc[0]!r}"
        )
    return sheet[~is_redundant]


def _read_wide_cells(sheet: pd.DataFrame, rubric: Rubric) -> tuple[list[tuple[RowLabel, int, float]], list[str]]:
    path = sheet.attrs["path"]
    headings = {column: heading for column, heading in get_headings(sheet).items() if column not in _LABEL_COLUMNS}
    indices = _match_criteria(path, {heading: sheet[column] for column, heading in headings.items()}, rubric)
    columns: dict[int, str] = {}
    for column, heading in headings.items():
        if heading in indices and (first := columns.setdefault(indices[heading], column)) != column:
            raise InputError(
                f"{path}: {headings[first]!r} and {heading!r} name one criterion; give each rater a row instead"
            )
    scores = {index: _parse_scores(sheet, column, rubric).to_dict() for index, column in columns.items()}
    cells = [(row, index, by_row[row]) for row in sheet.index for index, by_row in scores.items()]
    return cells, list_ignored_columns(sheet, (*_LABEL_COLUMNS, *columns.values()))


def _read_long_cells(sheet: pd.DataFrame, rubric: Rubric) -> tuple[list[tuple[RowLabel, int, float]], list[str]]:
    texts = {str(heading): group for heading, group in sheet["score"].groupby(sheet["criterion"], sort=False)}
    indices = _match_criteria(sheet.attrs["path"], texts, rubric)
    matched_rows = sheet[sheet["criterion"].isin(indices)]
    cells = list(
        zip(
            matched_rows.index,
            matched_rows["criterion"].map(indices),
            _parse_scores(matched_rows, "score", rubric),
            strict=True,
        )
    )
    ignored = list_ignored_columns(sheet, (*_LABEL_COLUMNS, "criterion", "score"))
    return cells, ignored + [heading for heading in texts if heading not in indices]


def _match_criteria(path: str, texts: Mapping[str, pd.Series], rubric: Rubric) -> dict[str, int]:
    """Map each heading in `texts` that names a criterion to its index. Reject another rubric's numbering."""
    matches = {heading: match_heading(heading, rubric) for heading in texts}
    titled = {match.index for match in matches.values() if match.is_by_title}
    has_other_numbering = is_renumbered(matches.values(), rubric)
    indices: dict[str, int] = {}
    for heading, match in matches.items():
        is_unreliable = has_other_numbering and match.index is not None and not match.is_by_title
        if not match.conflict and not is_unreliable:
            indices |= {} if match.index is None else {heading: match.index}
        elif len(titled) < len(rubric.criteria) and _contains_scores(texts[heading], rubric):
            criterion = match.conflict or rubric.criteria[match.index or 0]
            cause = "has another title" if match.conflict else "is in a table that numbers its items differently"
            raise InputError(
                f"{path}: {heading!r} has the number of {rubric.name}'s {criterion.title!r}, but {cause}; "
                "use the rubric's titles or numbers, delete the column, or give your own rubric with --rubric"
            )
    if not indices:
        expected = ", ".join(criterion.number for criterion in rubric.criteria)
        raise InputError(f"{path}: no column names a criterion of {rubric.name}, by number ({expected}) or by title")
    return indices


def _contains_scores(texts: pd.Series, rubric: Rubric) -> bool:
    return any(is_number(_strip_label(text, rubric)) for text in texts.unique())


def _parse_scores(sheet: pd.DataFrame, column: str, rubric: Rubric) -> pd.Series:
    stripped = {text: _strip_label(text, rubric) for text in sheet[column].unique()}
    return parse_numbers(sheet.assign(**{column: sheet[column].map(stripped)}), column)


def _strip_label(text: str, rubric: Rubric) -> str:
    """Reduce "3 - Beginner", "Beginner" or "3/5" to "3". Text whose number and level disagree is returned as is."""
    key = normalize_heading(text)
    if is_blank(text) or _NOT_ASSESSED.fullmatch(key):
        return ""
    levels = {normalize_heading(name): str(score) for score, name in rubric.levels.items()}
    for name, score in levels.items():
        if key in (name, f"{score}_{name}", f"{name}_{score}", f"{name}_score_{score}"):
            return score
    if (labeled_score := _LABELED_SCORE.fullmatch(text)) and normalize_heading(labeled_score["label"]) not in levels:
        return labeled_score["number"]
    return re.sub(rf"(?<=\d) ?/ ?{max(rubric.levels)}$", "", text)
