"""The server's side of one call."""

import queue
import threading
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from CataractAILib.ipc.protocol import CallInput, Event, ProgressEvent, RequestContext
from CataractAILib.ipc.tasks import CancelledError
from CataractAILib.store.trial_store import TrialStore

if TYPE_CHECKING:
    from CataractAILib.analysis.stored.options import StoreOptions


class ServerCall:
    """A handler's connection to the client: the request's context, incoming messages and outgoing events."""

    def __init__(self, context: RequestContext, emit: Callable[[Event], None]) -> None:
        self.emit = emit
        self.stop_event = threading.Event()
        self.inputs: queue.SimpleQueue[CallInput] = queue.SimpleQueue()
        self._context = context

    @cached_property
    def store(self) -> TrialStore:
        """The trial store that the client has open."""
        return TrialStore(self._context.store_directory)

    @property
    def options(self) -> "StoreOptions":
        """The client's analysis settings."""
        from CataractAILib.analysis.stored.options import StoreOptions  # imports the models' libraries

        return StoreOptions(
            false_alerts_per_minute=self._context.false_alerts_per_minute,
            target_diameter_mm=self._context.target_diameter_mm,
        )

    def report_progress(self, fraction: float, text: str) -> None:
        """Emit a progress event, or raise `CancelledError` if the client has stopped the call."""
        if self.stop_event.is_set():
            raise CancelledError
        self.emit(ProgressEvent(text, fraction))
