"""Streams a trial's records to a file and replays them, without holding a long trial in memory."""

from collections.abc import Iterator
from pathlib import Path
from typing import Self

from CataractAILib.records import FrameRecord, read_records

_MAX_CACHED_RECORDS = 4000  # a longer trial is read back from disk


class RecordLog:
    """A context manager that writes records to `path`. Once closed, it can be iterated any number of times."""

    def __init__(self, path: Path) -> None:
        self.count = 0
        self.last_time = 0.0
        self._path = path
        self._file = path.open("w", encoding="utf-8", newline="\n")
        self._cache: list[FrameRecord] = []

    def add(self, record: FrameRecord) -> None:
        self._file.write(record.to_json() + "\n")
        self.count += 1
        self.last_time = record.time
        if self.count <= _MAX_CACHED_RECORDS:
            self._cache.append(record)
        else:
            self._cache.clear()

    def __iter__(self) -> Iterator[FrameRecord]:
        return iter(self._cache) if self.count <= _MAX_CACHED_RECORDS else read_records(self._path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()
