"""Instructors' grades: for each trial and rater, the rubric scores and the errors that the rater marked."""

import json
import math
import sqlite3
from dataclasses import astuple, dataclass, field
from datetime import UTC, datetime

from CataractAILib.core.constants import ERRORS, TITLES
from CataractAILib.domain.rubric import load_rubric
from CataractAILib.errors import InputError
from CataractAILib.records import Interval
from CataractAILib.store.database import Database


@dataclass(frozen=True)
class Grade:
    """One rater's assessment of one trial. The fields are keys of an archive's trainee.json."""

    trial: str
    rater: str
    scores: dict[str, int]  # by criterion number; a criterion that was not assessed is omitted
    errors: tuple[Interval, ...] | None = None  # None if errors were not assessed; empty if there were none
    saved: str = field(default_factory=lambda: datetime.now(UTC).isoformat(), compare=False)

    def validate(self) -> None:
        """Raise `InputError` unless the grade has a rater and some content, and its scores and errors are valid."""
        if not self.rater.strip():
            raise InputError("A grade needs the rater's name.")
        if not self.scores and self.errors is None:
            raise InputError("Nothing has been graded yet.")
        rubric = load_rubric()
        criterion_numbers = [criterion.number for criterion in rubric.criteria]
        for number, score in self.scores.items():
            if number not in criterion_numbers or score not in rubric.levels:
                raise InputError(f"{score} for criterion {number} is not on the {rubric.name} rubric.")
        errors = self.errors or ()
        for index, error in enumerate(errors):
            validate_error_mark(error, errors[:index])


def validate_error_mark(error: Interval, others: tuple[Interval, ...]) -> None:
    """Raise `InputError` if `error` has an unknown name or invalid times, or overlaps one of its type in `others`."""
    if error.name not in ERRORS:
        raise InputError(f"{error.name!r} is not an error; the errors are {', '.join(ERRORS)}.")
    if not 0 <= error.start <= error.end < math.inf:
        raise InputError(
            f"{TITLES[error.name]} must end after it starts, but runs from {error.start:g} s to {error.end:g} s."
        )
    for other in others:
        overlaps = other.start == error.start or (other.start < error.end and error.start < other.end)
        if other.name == error.name and overlaps:
            raise InputError(f"{TITLES[error.name]} is already marked at {other.start:.1f} s.")


class GradeRepository:
    """Reads and writes the `grades` table."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def save(self, grade: Grade, replace: bool = False) -> None:
        """Store `grade`. Unless `replace` is true, raise `InputError` if its rater has already graded the trial."""
        grade.validate()
        with self._database.open_transaction() as connection:
            if not insert_grade(connection, grade, replace=replace):
                raise InputError(f"{grade.rater} has already graded this trial.")

    def all(self, trial: str | None = None) -> list[Grade]:
        """Return the grades of `trial`, or of every trial, oldest first."""
        rows = self._database.execute("SELECT * FROM grades WHERE ?1 IS NULL OR trial = ?1 ORDER BY saved", trial)
        return [
            Grade(trial, rater, json.loads(scores), errors and _parse_intervals(errors), saved)
            for trial, rater, scores, errors, saved in rows
        ]

    def find(self, trial: str, rater: str) -> Grade | None:
        return next((grade for grade in self.all(trial) if grade.rater == rater.strip()), None)


def insert_grade(connection: sqlite3.Connection, grade: Grade, *, replace: bool = False) -> bool:
    """Insert `grade` within the transaction of `connection`, and return whether a row was written."""
    errors = None if grade.errors is None else json.dumps([astuple(error) for error in grade.errors])
    values = grade.trial, grade.rater.strip(), json.dumps(grade.scores), errors, grade.saved
    statement = f"INSERT OR {'REPLACE' if replace else 'IGNORE'} INTO grades VALUES (?, ?, ?, ?, ?)"
    return connection.execute(statement, values).rowcount == 1


def _parse_intervals(text: str) -> tuple[Interval, ...]:
    return tuple(Interval(*fields) for fields in json.loads(text))
