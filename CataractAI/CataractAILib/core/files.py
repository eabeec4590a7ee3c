"""Atomic file writes, overwrite guards and versioned JSON files."""

import json
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from CataractAILib.errors import InputError

_FILE_IN_USE_TIMEOUT_S = 2.0
_RETRY_INTERVAL_S = 0.02


def move_path(source: Path, target: Path) -> Path:
    """Rename `source` to `target`, replacing an existing file.

    This retries for a short time, because Windows denies the rename while a reader or a virus scanner has either open.
    """
    deadline = time.monotonic() + _FILE_IN_USE_TIMEOUT_S
    while True:
        try:
            return source.replace(target)
        except PermissionError:
            if time.monotonic() > deadline:
                raise
            time.sleep(_RETRY_INTERVAL_S)


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which replaces `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        yield temporary_path
        move_path(temporary_path, path)
    finally:
        temporary_path.unlink(missing_ok=True)


def ensure_absent(*paths: Path, content: str | None = None, remedy: str = "choose another name or directory") -> None:
    """Raise `InputError` if any of `paths` exists. Call this before the work starts, so that the error loses none.

    Args:
        paths: The files that are about to be written.
        content: What the files constitute, such as "a model". If given, the message names their directory.
        remedy: The end of the message.
    """
    for path in paths:
        if path.exists():
            cause = f"{path}: already exists" if content is None else f"{path.parent}: already holds {content}"
            raise InputError(f"{cause}; {remedy}")


def ensure_empty_directory(directory: Path, *, ignore_hidden: bool = False) -> None:
    """Raise `InputError` if `directory` exists and has entries. `ignore_hidden` permits names that start with a dot."""
    entries = directory.iterdir() if directory.exists() else ()
    if any(not (ignore_hidden and entry.name.startswith(".")) for entry in entries):
        raise InputError(f"{directory}: is not empty; choose another directory")


def write_text(path: Path, text: str) -> None:
    """Write `text` atomically, as UTF-8 with LF line endings."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, value: object) -> None:
    """Write `value` atomically as indented JSON. NaN and infinity raise `ValueError`."""
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def read_versioned_json(path: Path, max_format: int) -> dict[str, Any]:
    """Read a JSON object that has a `format` key.

    Raises:
        InputError: If the file is unreadable or damaged, or its format exceeds `max_format`.
    """
    try:
        value: dict[str, Any] = json.loads(path.read_bytes())
        is_newer = value["format"] > max_format
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except json.JSONDecodeError as error:
        raise InputError(f"{path}: damaged, or not a CataractAI file (line {error.lineno}: {error.msg})") from error
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path}: damaged, or not a CataractAI file") from error
    if is_newer:
        raise InputError(f"{path}: format {value['format']} is from a newer CataractAI; upgrade to open it")
    return value
