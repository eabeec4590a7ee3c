"""The trial store: one directory per trial, indexed in SQLite with the trainees. Standard library only.

Trials, directories and exports identify a trainee only by pseudonym. The name, if any, stays in the database.
"""

import json
import secrets
import shutil
import sqlite3
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from CataractAILib.domain.trial_directory import TrialDirectory
from CataractAILib.errors import InputError
from CataractAILib.store.database import Database
from CataractAILib.store.grades import GradeRepository
from CataractAILib.store.setups import SetupRepository

_CODE_ALPHABET = "23456789ABCDEFGHJKMNPQRSTUVWXYZ"  # omits look-alike characters
_ID_TIME_FORMAT = "%Y%m%d-%H%M%S"
_SELECT_TRIALS = """
    SELECT id, trainee, setup, date, guidance, is_reference, notes, origin, recording_id, duration, scores,
           (SELECT count(*) FROM grades WHERE trial = id) AS graders, coalesce(name, '') AS name
    FROM trials LEFT JOIN trainees ON pseudonym = trainee
"""


@dataclass(frozen=True)
class Trainee:
    """A row of the `trainees` table. `name` is empty for an anonymous trainee."""

    pseudonym: str
    name: str

    def __str__(self) -> str:
        return f"{self.name} ({self.pseudonym})" if self.name else self.pseudonym


@dataclass(frozen=True)
class StoredTrial:
    """A row of the `trials` table, with the number of raters who have graded the trial."""

    id: str
    trainee: str | None
    setup: str | None
    date: str
    guidance: bool
    is_reference: bool
    notes: str
    origin: str  # the file it was imported from; never exported
    duration: float | None  # None until its analysis has finished
    scores: dict[str, int | None]
    graders: int
    recording_id: str | None = None  # of the file it was imported from

    @property
    def is_dated_by_creation(self) -> bool:
        """Whether `date` is the time at which the trial was added to the store, which its id also holds."""
        return self.id.startswith(f"{datetime.fromisoformat(self.date):{_ID_TIME_FORMAT}}")


class TrialStore:
    """The store in directory `root`, which is created if necessary. Trials are addressed by id."""

    def __init__(self, root: Path | str) -> None:
        self.root = Path(root)
        self.database = Database(self.root / "store.sqlite")
        self.marked_table_path = self.root / "trials" / "marked.csv"  # rewritten before each use
        self.grades = GradeRepository(self.database)
        self.setups = SetupRepository(self.database, self.root / "setups")

    def add_trainee(self, name: str = "") -> Trainee:
        """Add a trainee under a new pseudonym. Raise `InputError` if `name` is already in use."""
        trainee, is_new = self._insert_trainee(name)
        if not is_new:
            raise InputError(f"There is already a trainee called {' '.join(name.split())}.")
        return trainee

    def get_or_add_trainee(self, name_or_pseudonym: str) -> Trainee:
        return self._insert_trainee(name_or_pseudonym)[0]

    def _insert_trainee(self, name: str) -> tuple[Trainee, bool]:
        """Return the trainee called `name`, and whether they were added."""
        trainee = Trainee(f"T-{_generate_code(6)}", " ".join(name.split()))
        with self.database.open_transaction() as connection:
            connection.execute("BEGIN IMMEDIATE")  # no other process may add the name after the check
            if trainee.name and (existing := self.find_trainee(trainee.name)):
                return existing, False
            connection.execute("INSERT INTO trainees VALUES (?, ?)", (trainee.pseudonym, trainee.name))
        return trainee, True

    def trainees(self) -> list[Trainee]:
        return [
            Trainee(*row) for row in self.database.execute("SELECT * FROM trainees ORDER BY name COLLATE NOCASE, 1")
        ]

    def find_trainee(self, name_or_pseudonym: str) -> Trainee | None:
        """Return the matching trainee, ignoring case and extra whitespace, or None."""
        key = " ".join(name_or_pseudonym.split()).casefold()
        return next(
            (trainee for trainee in self.trainees() if key in (trainee.pseudonym.casefold(), trainee.name.casefold())),
            None,
        )

    def get_trainee(self, name_or_pseudonym: str) -> Trainee:
        """Return the matching trainee. Raise `InputError` if there is none."""
        if not name_or_pseudonym or (trainee := self.find_trainee(name_or_pseudonym)) is None:
            raise InputError(f"There is no trainee called {name_or_pseudonym!r}.")
        return trainee

    def delete_trainee(self, name_or_pseudonym: str) -> None:
        """Delete a trainee's name, trials, videos and grades. The row is deleted last, so a failure can be retried."""
        pseudonym = self.get_trainee(name_or_pseudonym).pseudonym
        for trial in self.trials(trainee=pseudonym):
            self.delete_trial(trial.id)
        self.database.execute("DELETE FROM trainees WHERE pseudonym = ?", pseudonym)

    def add_trial(
        self,
        trainee: str | None,
        setup: str | None,
        guidance: bool = True,
        *,
        date: str | None = None,
        origin: str = "",
        recording_id: str | None = None,
    ) -> str:
        """Create a trial's row and empty directory, and return its id. An interrupted recording thus stays listed."""
        now = datetime.now().replace(microsecond=0)
        trial = f"{now:{_ID_TIME_FORMAT}}-{_generate_code(4)}"
        pseudonym = None if trainee is None else self.get_trainee(trainee).pseudonym
        date = normalize_date(date) if date else now.isoformat()
        self.database.execute(
            "INSERT INTO trials (id, trainee, setup, date, guidance, origin, recording_id) VALUES (?,?,?,?,?,?,?)",
            *(trial, pseudonym, setup, date, guidance, origin, recording_id),
        )
        self.folder(trial).path.mkdir(parents=True)
        return trial

    def folder(self, trial: str) -> TrialDirectory:
        """Return the directory of the trial with id `trial`."""
        return TrialDirectory(self.root / "trials" / trial)

    def index_trial(self, trial: str) -> None:
        """Copy the setup, duration and scores from the trial's summary to its row, after analysis or rescoring."""
        summary = self.folder(trial).summary()
        scores = json.dumps({number: estimate["score"] for number, estimate in summary["scores"].items()})
        statement = "UPDATE trials SET setup = ?, duration = ?, scores = ? WHERE id = ?"
        self.database.execute(statement, summary["setup"], summary["duration"], scores, trial)

    def trial(self, trial: str) -> StoredTrial:
        """Return the trial with id `trial`. Raise `InputError` if there is none."""
        if not (rows := self.database.execute(f"{_SELECT_TRIALS} WHERE id = ?", trial)):
            raise InputError(f"There is no trial {trial}.")
        return _parse_trial_row(rows[0])

    def trials(self, search: str = "", trainee: str | None = None, setup: str | None = None) -> list[StoredTrial]:
        """Return the matching trials, latest first.

        Every term of `search` must occur in the id, trainee, setup, date, notes or imported file name.
        """
        statement = (
            f"{_SELECT_TRIALS} WHERE (?1 IS NULL OR trainee = ?1) AND (?2 IS NULL OR setup = ?2) ORDER BY date DESC, 1"
        )
        terms = search.casefold().split()
        rows = self.database.execute(statement, trainee and self.get_trainee(trainee).pseudonym, setup)
        return [_parse_trial_row(row) for row in rows if all(term in _build_search_text(row) for term in terms)]

    def find_imports(self, recording_id: str, *, is_finished: bool = True) -> list[str]:
        """Return the ids of the finished, or else the unfinished, trials that this recording was imported as."""
        statement = "SELECT id FROM trials WHERE recording_id = ? AND (duration IS NOT NULL) = ? ORDER BY id"
        return [trial for (trial,) in self.database.execute(statement, recording_id, is_finished)]

    def assign(self, trial: str, trainee: str) -> None:
        """Assign `trial` to `trainee`. Its report shows the change after it is next scored."""
        pseudonym = self.get_trainee(trainee).pseudonym
        directory = self.folder(self.trial(trial).id)
        if directory.is_finished:
            directory.write_summary({**directory.summary(), "participant": pseudonym})
        self.database.execute("UPDATE trials SET trainee = ? WHERE id = ?", pseudonym, trial)

    def set_date(self, trial: str, date: str) -> None:
        """Set when a trial was recorded, from ISO 8601 text. Its report shows the change after it is next written."""
        date = normalize_date(date)
        directory = self.folder(self.trial(trial).id)
        if directory.is_finished:
            directory.write_summary({**directory.summary(), "date": date})
        self.database.execute("UPDATE trials SET date = ? WHERE id = ?", date, trial)

    def set_notes(self, trial: str, notes: str) -> None:
        self.database.execute("UPDATE trials SET notes = ? WHERE id = ?", notes, self.trial(trial).id)

    def set_reference(self, trial: str, is_reference: bool = True) -> None:
        self.database.execute("UPDATE trials SET is_reference = ? WHERE id = ?", is_reference, self.trial(trial).id)

    def delete_trial(self, trial: str) -> None:
        """Delete a trial's directory, its grades and every frame copied from its video."""
        path = self.folder(self.trial(trial).id).path
        if path.exists():
            shutil.rmtree(path)
        self.setups.delete_trial_frames(trial)
        self.marked_table_path.unlink(missing_ok=True)
        self.database.execute("DELETE FROM trials WHERE id = ?", trial)


def normalize_date(text: str) -> str:
    """Return ISO 8601 `text` in local time and in a canonical form that sorts chronologically as text."""
    try:
        date = datetime.fromisoformat(text.strip())
    except ValueError as error:
        raise InputError(f"The date {text!r} cannot be read; write it as 2026-03-31 or 2026-03-31 14:30.") from error
    if date.tzinfo is not None:
        date = date.astimezone().replace(tzinfo=None)
    return date.isoformat(timespec="seconds").removesuffix("T00:00:00")


def _generate_code(length: int) -> str:
    return "".join(secrets.choice(_CODE_ALPHABET) for _ in range(length))


def _build_search_text(row: sqlite3.Row) -> str:
    return " ".join(row[key] or "" for key in ("id", "trainee", "name", "setup", "date", "notes", "origin")).casefold()


def _parse_trial_row(row: sqlite3.Row) -> StoredTrial:
    return StoredTrial(
        **{key: row[key] for key in ("id", "trainee", "setup", "date", "notes", "origin", "duration", "graders")},
        guidance=bool(row["guidance"]),
        is_reference=bool(row["is_reference"]),
        scores=json.loads(row["scores"]),
        recording_id=row["recording_id"],
    )
