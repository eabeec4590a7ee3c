"""An OpenIGTLink server that, like PLUS, replies to each client in that client's header version."""

import contextlib
import select
import socket
import struct
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field

from CataractAILib.domain.samples import ImageSample, PoseSample, TextSample
from CataractAILib.errors import InputError
from CataractAILib.streaming.igtl.address import Address
from CataractAILib.streaming.igtl.encoding import encode_sample

_POLL_INTERVAL_S = 0.1
_HANDSHAKE_TIMEOUT_S = 0.25
_SEND_TIMEOUT_S = 20.0
_RECEIVE_BUFFER_BYTES = 1 << 16


@dataclass(eq=False)
class _Client:
    connection: socket.socket
    version: int = 1
    disconnected: threading.Event = field(default_factory=threading.Event)


class IgtlServer:
    """Broadcasts samples to every connected client.

    Args:
        address: The endpoint to listen on; port 0 selects a free port.
        initial_messages: Sent to each client before any other message.
    """

    def __init__(self, address: Address, initial_messages: Sequence[TextSample] = ()) -> None:
        family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        try:
            self._listener = socket.create_server(address, family=family)
        except (OSError, OverflowError) as error:
            raise InputError(f"{address}: cannot listen on this address ({error})") from error
        self._listener.settimeout(_POLL_INTERVAL_S)
        self.address = Address(address.host, self._listener.getsockname()[1])
        self._initial_messages = initial_messages
        self._clients: set[_Client] = set()
        self._closed = threading.Event()
        self._accept_thread = threading.Thread(target=self._accept_clients, daemon=True)
        self._accept_thread.start()

    @property
    def has_clients(self) -> bool:
        return bool(self._clients)

    def send(self, sample: ImageSample | PoseSample | TextSample) -> None:
        """Send `sample` to every client. Blocks for a slow client, and drops one that times out. Not thread-safe."""
        clients = self._clients.copy()
        versions = {client.version for client in clients}
        messages = {version: encode_sample(sample, version) for version in versions}
        for client in clients:
            try:
                client.connection.sendall(messages[client.version])
            except OSError:
                self._clients.discard(client)
                client.disconnected.set()

    def close(self) -> None:
        """Stop listening and disconnect the clients. Data already sent is still delivered."""
        self._closed.set()
        for client in self._clients.copy():
            with contextlib.suppress(OSError):
                client.connection.shutdown(socket.SHUT_WR)
        self._accept_thread.join()

    def _accept_clients(self) -> None:
        with self._listener:
            while not self._closed.is_set():
                with contextlib.suppress(OSError):
                    client = _Client(self._listener.accept()[0])
                    threading.Thread(target=self._serve_client, args=[client], daemon=True).start()

    def _serve_client(self, client: _Client) -> None:
        """Register `client`, then drain its input: closing a socket with unread input discards its pending output."""
        with client.connection as connection, contextlib.suppress(OSError):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.settimeout(_SEND_TIMEOUT_S)
            if _is_readable(connection, _HANDSHAKE_TIMEOUT_S):
                if not (handshake := connection.recv(_RECEIVE_BUFFER_BYTES)):
                    return
                client.version = 2 if handshake.startswith(struct.pack(">H", 2)) else 1
            connection.sendall(b"".join(encode_sample(message, client.version) for message in self._initial_messages))
            self._clients.add(client)
            try:
                while not (self._closed.is_set() or client.disconnected.is_set()):
                    if _is_readable(connection, _POLL_INTERVAL_S) and not connection.recv(_RECEIVE_BUFFER_BYTES):
                        break
            finally:
                self._clients.discard(client)


def _is_readable(connection: socket.socket, timeout_s: float) -> bool:
    return bool(select.select([connection], [], [], timeout_s)[0])
