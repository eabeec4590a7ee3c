"""Matches a table's headings to a rubric's criteria. A title outranks a number, since forms renumber their items."""

import difflib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from CataractAILib.core.tables import normalize_heading
from CataractAILib.domain.rubric import Criterion, Rubric

_NUMBERED = re.compile(
    r"(?:(?:criterion|criteria|item|question|score|grade|rating|ico|oscar|sics|no|c|q)_?)*0*(\d+)(?:_(.*))?"
)
_GRID_ROW = re.compile(r".*\[(.+)\]")  # a form exports a grid as "Question [row]"
_FREE_TEXT = re.compile(r"comment|note|remark|feedback")
_FILLER_WORD = re.compile(r"\d+|and|of|the|to|in|score|grade|rating|points|mean|average")
_MIN_SIMILARITY = 0.85


@dataclass(frozen=True)
class HeadingMatch:
    """The criterion that a heading names, and how it was identified."""

    index: int | None = None  # into `rubric.criteria`
    number: str | None = None  # the heading's own number
    is_by_title: bool = False
    conflict: Criterion | None = None  # the criterion that has the heading's number, under another title


def match_heading(heading: str, rubric: Rubric) -> HeadingMatch:
    """Match `heading` by title, or by number where it has no title."""
    if (grid_row := _GRID_ROW.fullmatch(heading)) and (match := match_heading(grid_row[1], rubric)).is_by_title:
        return match
    key = normalize_heading(heading)
    index_by_number = {normalize_heading(criterion.number): index for index, criterion in enumerate(rubric.criteria)}
    if key in index_by_number:
        return HeadingMatch(index_by_number[key], key)
    numbered = _NUMBERED.fullmatch(key)
    number = numbered[1] if numbered else None
    tokens = _split_tokens((numbered[2] or "") if numbered else key)
    numbered_index = index_by_number.get(number or "")
    if not tokens:
        return HeadingMatch(numbered_index, number)

    titles = [_split_tokens(normalize_heading(criterion.title)) for criterion in rubric.criteria]
    if (index := _match_title(tokens, titles)) is not None:
        return HeadingMatch(index, number, is_by_title=True)
    if numbered_index is None or _FREE_TEXT.search(key):
        return HeadingMatch(None, number)
    criterion = rubric.criteria[numbered_index]
    step_tokens = [token for step in criterion.steps if len(criterion.steps) == 1 for token in step.split("_")]
    shared_count = _count_shared_tokens(tokens, titles[numbered_index] + step_tokens)
    if 2 * shared_count >= len(tokens) and all(_count_shared_tokens(tokens, title) <= shared_count for title in titles):
        return HeadingMatch(numbered_index, number, is_by_title=True)  # an abbreviation that agrees with its number
    return HeadingMatch(None, number, conflict=criterion)


def is_renumbered(matches: Iterable[HeadingMatch], rubric: Rubric) -> bool:
    """Return whether the headings' numbers are a form's own, so that a bare number identifies no criterion."""
    matches = list(matches)
    rubric_numbers = [normalize_heading(criterion.number) for criterion in rubric.criteria]
    heading_numbers = {match.number for match in matches if match.number}
    is_sequential = (
        heading_numbers == {str(number) for number in range(1, len(rubric_numbers) + 1)} != set(rubric_numbers)
    )
    return is_sequential or any(
        match.index is not None and match.number not in (None, rubric_numbers[match.index]) for match in matches
    )


def _match_title(tokens: Sequence[str], titles: Sequence[Sequence[str]]) -> int | None:
    """Find the one title that `tokens` spell, end with, or abbreviate to two words or more."""
    joined_titles = [" ".join(title) for title in titles]
    if tokens in titles:
        return titles.index(tokens)
    indices = [
        index
        for index, title in enumerate(titles)
        if 1 < _count_shared_tokens(tokens, title) == len(tokens)
        or (len(title) > 1 and _count_shared_tokens(title, tokens[-len(title) :]) == len(title))
    ]
    if len(indices) == 1:
        return indices[0]
    close = difflib.get_close_matches(" ".join(tokens), joined_titles, 1, _MIN_SIMILARITY)
    return joined_titles.index(close[0]) if close and not _FREE_TEXT.search(" ".join(tokens)) else None


def _split_tokens(key: str) -> list[str]:
    return [token for token in key.split("_") if token and not _FILLER_WORD.fullmatch(token)]


def _count_shared_tokens(tokens: Sequence[str], title: Sequence[str]) -> int:
    return sum(bool(difflib.get_close_matches(token, title, 1, _MIN_SIMILARITY)) for token in tokens)
