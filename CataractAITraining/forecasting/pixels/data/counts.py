"""Descriptive statistics of a labeled collection: the counterparts of the paper's Tables 1 and 2 and Figure 3."""

import math
from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from CataractAILib.core.constants import ERRORS
from CataractAILib.forecasting.windows import compute_horizon_labels
from CataractAILib.records import Interval
from CataractAITraining.forecasting.pixels.data.cache import Clip


class ErrorCountRow(TypedDict):
    """One row of table1.csv."""

    error: str
    count: int
    total_s: float
    median_s: float | None


class SnippetCountRow(TypedDict):
    """One row of table2.csv."""

    error: str
    snippets: int
    percent: float


def count_errors(clips: Sequence[Clip], errors: Sequence[Sequence[Interval]]) -> list[ErrorCountRow]:
    """Return the count and duration of each class of error, over the errors that overlap their clip."""
    rows = []
    for name in ERRORS:
        durations = [
            error.end - error.start
            for clip, intervals in zip(clips, errors, strict=True)
            for error in intervals
            if error.name == name and error.end >= clip.times[0] and error.start <= clip.times[-1]
        ]
        median_s = round(float(np.median(durations)), 2) if durations else None
        rows.append(
            ErrorCountRow(error=name, count=len(durations), total_s=round(sum(durations), 1), median_s=median_s)
        )
    return rows


def count_snippets(labels: np.ndarray) -> list[SnippetCountRow]:
    """Count the snippets of each class in `labels`, (snippets, risk classes). One with two errors counts in both."""
    counts = dict(zip(ERRORS, labels[:, 1:].sum(axis=0), strict=True))
    counts |= {"no error": (~labels[:, 0]).sum(), "total": len(labels)}
    return [
        {"error": name, "snippets": int(count), "percent": round(100 * int(count) / max(1, len(labels)), 2)}
        for name, count in counts.items()
    ]


def compute_co_occurrence(clips: Sequence[Clip], errors: Sequence[Sequence[Interval]]) -> np.ndarray:
    """Return Equation 1: of the seconds with the row's error, the percentage that also have the column's, or NaN."""
    seconds = [
        compute_horizon_labels(intervals, clip.times[0] + np.arange(math.ceil(clip.times[-1] - clip.times[0])), 0)[
            :, 1:
        ]
        for clip, intervals in zip(clips, errors, strict=True)
    ]
    present = np.concatenate(seconds).astype(float)
    with np.errstate(invalid="ignore"):
        return np.asarray(100 * (present.T @ present) / present.sum(axis=0)[:, None])
