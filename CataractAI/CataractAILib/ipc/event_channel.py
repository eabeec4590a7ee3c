"""The channel on which a child process reports events to Slicer.

It is a file of JSON lines, separate from standard output and standard error, which hold text for people.
"""

import os
import threading
from functools import cache
from pathlib import Path

from CataractAILib.ipc.protocol import Envelope, Event
from CataractAILib.ipc.serialization import encode_message

EVENTS_PATH_VARIABLE = "CATARACTAI_EVENTS"


class EventWriter:
    """A thread-safe writer of events. It discards them if `path` is None."""

    def __init__(self, path: Path | None) -> None:
        self._file = None if path is None else path.open("ab")
        self._lock = threading.Lock()

    def write(self, event: Event, call_id: int | None = None) -> None:
        """Append `event` to the channel."""
        if self._file is None:
            return
        line = encode_message(Envelope(call_id, event))
        with self._lock:
            self._file.write(line.encode() + b"\n")
            self._file.flush()


@cache
def get_event_writer() -> EventWriter:
    """Return this process's writer, which discards events unless Slicer started the process.

    The first call removes the channel's path from the environment, so that subprocesses do not inherit it.
    """
    path = os.environ.pop(EVENTS_PATH_VARIABLE, None)
    return EventWriter(Path(path) if path else None)
