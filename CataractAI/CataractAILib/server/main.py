"""The server's entry point. Each call runs on its own thread; the end of input stops every call and waits for it."""

import io
import logging
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from CataractAILib.errors import InputError, format_error
from CataractAILib.ipc.event_channel import EventWriter, get_event_writer
from CataractAILib.ipc.launch import detach_standard_input
from CataractAILib.ipc.protocol import (
    CallInput,
    Envelope,
    FailureEvent,
    InputErrorEvent,
    Request,
    ResultEvent,
    StartCall,
    StopCall,
)
from CataractAILib.ipc.serialization import decode_message
from CataractAILib.ipc.tasks import CancelledError
from CataractAILib.server.call import ServerCall
from CataractAILib.server.handlers import handle_request

_MAX_CONCURRENT_CALLS = 64
_LOGGER = logging.getLogger(__name__)


class Server:
    """Runs the handler of each request, and reports its outcome to `event_writer`."""

    def __init__(self, event_writer: EventWriter) -> None:
        self._event_writer = event_writer
        self._executor = ThreadPoolExecutor(_MAX_CONCURRENT_CALLS)
        self._calls: dict[int | None, ServerCall] = {}

    def dispatch(self, envelope: Envelope) -> None:
        """Act on a message from the client. A message to a call that has ended is ignored."""
        call = self._calls.get(envelope.call_id)
        match envelope.message:
            case StartCall(request, context):
                emit = partial(self._event_writer.write, call_id=envelope.call_id)
                self._calls[envelope.call_id] = ServerCall(context, emit)
                self._executor.submit(self._run_call, envelope.call_id, request)
            case StopCall() if call is not None:
                call.stop_event.set()
            case CallInput() as message if call is not None:
                call.inputs.put(message)

    def shut_down(self) -> None:
        """Stop every call, and wait until all have ended."""
        for call in list(self._calls.values()):
            call.stop_event.set()
        self._executor.shutdown()

    def _run_call(self, call_id: int | None, request: Request[Any]) -> None:
        call = self._calls[call_id]
        try:
            call.emit(ResultEvent(handle_request(request, call)))
        except CancelledError:
            call.emit(InputErrorEvent("Cancelled."))
        except (InputError, OSError) as error:
            call.emit(InputErrorEvent(format_error(error)))
        except Exception as error:
            _LOGGER.exception("%s failed", type(request).__name__)
            call.emit(FailureEvent.from_exception(error))
        finally:
            del self._calls[call_id]


def main() -> None:
    """Serve the requests on standard input until it is closed."""
    server = Server(get_event_writer())
    for line in io.BufferedReader(detach_standard_input()):
        server.dispatch(decode_message(line, Envelope))
    server.shut_down()


if __name__ == "__main__":
    main()
