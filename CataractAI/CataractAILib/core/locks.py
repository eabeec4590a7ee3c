"""Interprocess locks. The operating system releases one when its process dies, so an unheld lock marks stale work."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

_POLL_INTERVAL_S = 0.05


@contextmanager
def try_lock(path: Path) -> Iterator[bool]:
    """Yield whether the lock at `path` was acquired, without blocking. Releasing it removes the file."""
    lock = FileLock(path)
    with suppress(Timeout):
        lock.acquire(blocking=False)
    if not lock.is_locked:
        yield False
        return
    try:
        yield True
    finally:
        with suppress(OSError):  # Windows denies this; there, filelock removes the file on release
            path.unlink()  # before the release: filelock rejects a lock that it obtains on an unlinked file
        lock.release()


@contextmanager
def hold_lock(path: Path, on_wait: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Block until the lock at `path` is acquired. `on_wait` is called between attempts, and may raise to cancel."""
    while True:
        with try_lock(path) as is_acquired:
            if is_acquired:
                yield
                return
        on_wait()
        time.sleep(_POLL_INTERVAL_S)


def remove_stale_locks(directory: Path, pattern: str) -> None:
    """Remove the lock files in `directory` that match `pattern` and that no process holds."""
    for path in list(directory.glob(pattern)):
        with suppress(OSError), try_lock(path):
            pass
