"""The store's SQLite file. Each transaction opens its own connection, so threads and processes can share it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from CataractAILib.errors import InputError

STORE_FORMAT = 1
_BUSY_TIMEOUT_S = 30.0
_SCHEMA = f"""
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS trainees (pseudonym TEXT PRIMARY KEY, name TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS setups (name TEXT PRIMARY KEY);
    CREATE TABLE IF NOT EXISTS trials (
        id TEXT PRIMARY KEY,
        trainee TEXT REFERENCES trainees,
        setup TEXT,
        date TEXT NOT NULL,
        guidance INTEGER NOT NULL,
        is_reference INTEGER NOT NULL DEFAULT 0,
        notes TEXT NOT NULL DEFAULT '',
        origin TEXT NOT NULL DEFAULT '',
        recording_id TEXT,
        duration REAL,
        scores TEXT NOT NULL DEFAULT '{{}}'
    );
    CREATE TABLE IF NOT EXISTS grades (
        trial TEXT NOT NULL REFERENCES trials ON DELETE CASCADE,
        rater TEXT NOT NULL,
        scores TEXT NOT NULL,
        errors TEXT,
        saved TEXT NOT NULL,
        PRIMARY KEY (trial, rater)
    );
    PRAGMA user_version = {STORE_FORMAT};
    COMMIT;
"""


class Database:
    """Opens the SQLite file at `path`, creating it and its schema if necessary."""

    def __init__(self, path: Path) -> None:
        self.path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        with self.open_transaction() as connection:
            version = connection.execute("PRAGMA user_version").fetchone()[0]
            if version > STORE_FORMAT:
                raise InputError(f"{path}: format {version} is from a newer CataractAI; upgrade to open it")
            if version == 0:
                connection.executescript(_SCHEMA)

    @contextmanager
    def open_transaction(self) -> Iterator[sqlite3.Connection]:
        """Yield a connection that commits if the block succeeds. Database errors are raised as `InputError`."""
        try:
            with closing(sqlite3.connect(self.path, timeout=_BUSY_TIMEOUT_S)) as connection, connection:
                connection.row_factory = sqlite3.Row
                connection.execute("PRAGMA foreign_keys = ON")
                connection.execute("PRAGMA secure_delete = ON")  # overwrites deleted names in the file
                yield connection
        except sqlite3.DatabaseError as error:
            raise InputError(f"{self.path}: {error}") from error

    def execute(self, statement: str, *parameters: object) -> list[sqlite3.Row]:
        """Execute `statement` in its own transaction and return all of its rows."""
        with self.open_transaction() as connection:
            return connection.execute(statement, parameters).fetchall()
