"""The client of the engine's server: one long-lived process, which Slicer polls without blocking."""

import itertools
from collections import deque
from collections.abc import Callable
from typing import Any, cast

from CataractAILib.errors import InputError
from CataractAILib.ipc.installation import Installation
from CataractAILib.ipc.launch import SERVER_MODULE
from CataractAILib.ipc.process import ChildProcess, EngineError
from CataractAILib.ipc.protocol import (
    CallInput,
    Envelope,
    Event,
    FailureEvent,
    FinalEvent,
    InputErrorEvent,
    ProgressEvent,
    Request,
    RequestContext,
    ResultEvent,
    StartCall,
    StopCall,
)
from CataractAILib.ipc.tasks import TaskGenerator, TaskProgress

_SHUTDOWN_TIMEOUT_S = 120.0


class EngineStoppedError(EngineError):
    """The server's process exited during a call. The next call starts a new process."""


class Call[ResultT]:
    """A request that the server is handling."""

    def __init__(
        self, request: Request[ResultT], call_id: int, process: ChildProcess, receive_events: Callable[[], None]
    ) -> None:
        self.request = request
        self.pending_events: deque[Event] = deque()
        self.disconnect_reason: str | None = None
        self._call_id = call_id
        self._process = process
        self._receive_events = receive_events

    def send(self, message: CallInput) -> None:
        """Send `message` to the request's handler."""
        self._process.send(Envelope(self._call_id, message))

    def stop(self) -> None:
        """Ask the handler to stop. A live trial is saved and returns its result; other work is canceled."""
        self._process.send(Envelope(self._call_id, StopCall()))

    def receive_result(self, on_event: Callable[[Event], None] | None = None) -> TaskGenerator[ResultT]:
        """Yield the call's progress and return its result. Closing the generator stops the call.

        Args:
            on_event: Receives each event that is specific to the request.

        Raises:
            InputError: The handler rejected the request.
            EngineError: The handler failed, or the server exited (`EngineStoppedError`).
        """
        try:
            while True:
                self._receive_events()
                while self.pending_events:
                    match self.pending_events.popleft():
                        case ProgressEvent(text, fraction):
                            yield TaskProgress(text, fraction)
                        case ResultEvent(value):
                            return cast(ResultT, value)
                        case InputErrorEvent(message):
                            raise InputError(message)
                        case FailureEvent(message):
                            raise EngineError(message)
                        case event if on_event is not None:
                            on_event(event)
                if self.disconnect_reason is not None:
                    raise EngineStoppedError(self.disconnect_reason)
                yield None
        finally:
            self.stop()


class EngineClient:
    """Starts the server on first use, and routes its events to their calls."""

    def __init__(self, installation: Installation) -> None:
        self.installation = installation
        self.process: ChildProcess | None = None
        self._calls: dict[int | None, Call[Any]] = {}
        self._call_ids = itertools.count(1)

    def call[ResultT](self, request: Request[ResultT], context: RequestContext) -> TaskGenerator[ResultT]:
        """Send `request`, and return its result."""
        call = yield from self.start_call(request, context)
        return (yield from call.receive_result())

    def start_call[ResultT](self, request: Request[ResultT], context: RequestContext) -> TaskGenerator[Call[ResultT]]:
        """Send `request`, and return its `Call`, for a caller that sends input or receives events."""
        interpreter = yield from self.installation.prepare_interpreter()
        self._receive_events()
        if self.process is None:
            self.process = ChildProcess(interpreter, SERVER_MODULE)
        call_id = next(self._call_ids)
        self.process.send(Envelope(call_id, StartCall(request, context)))
        call = Call(request, call_id, self.process, self._receive_events)
        self._calls[call_id] = call
        return call

    def is_running(self, request_type: type[Request[Any]]) -> bool:
        """Return whether the server is handling a request of `request_type`."""
        self._receive_events()
        return any(isinstance(call.request, request_type) for call in self._calls.values())

    def close(self) -> None:
        """Close the server's input, and wait while it saves any live trial and exits."""
        self._disconnect("The engine was closed.", _SHUTDOWN_TIMEOUT_S)

    def _receive_events(self) -> None:
        if self.process is None:
            return
        exit_status = self.process.exit_status  # read first, so that no event of an exited process is missed
        for envelope in self.process.read_events():
            event = envelope.message
            assert isinstance(event, Event), f"expected an Event from the server, got {event}"
            self._calls[envelope.call_id].pending_events.append(event)
            if isinstance(event, FinalEvent):
                del self._calls[envelope.call_id]
        if exit_status is not None:
            reason = f"The engine stopped (status {exit_status}). {self.process.read_last_log_line()}"
            self._disconnect(reason.strip(), timeout_s=0)

    def _disconnect(self, reason: str, timeout_s: float) -> None:
        if self.process is not None:
            self.process.close(timeout_s)
        for call in self._calls.values():
            call.disconnect_reason = reason
        self.process = None
        self._calls.clear()
