"""Framing of a socket's byte stream into OpenIGTLink messages."""

import socket
import threading
import time

import numpy as np

from CataractAILib.streaming.igtl.wire import HEADER, MessageHeader, parse_header

_POLL_INTERVAL_S = 0.1
_MIN_STALL_S = 0.25


class MessageStream:
    """Reads complete messages, however their bytes are fragmented or delayed.

    Attributes:
        has_stalled: Whether the sender paused inside the latest message.
        is_inside_message: Whether the latest `read_message` call received any bytes.
    """

    def __init__(self, connection: socket.socket, stop: threading.Event, idle_timeout_s: float) -> None:
        connection.settimeout(_POLL_INTERVAL_S)
        self._connection = connection
        self._stop = stop
        self._idle_timeout_s = idle_timeout_s
        self.has_stalled = False
        self.is_inside_message = False

    def read_message(self) -> tuple[MessageHeader, memoryview]:
        """Return the header and body of the next message.

        Raises:
            EOFError: The peer disconnected, or `stop` is set.
            TimeoutError: No data arrived for `idle_timeout_s`.
            MessageError: The header is invalid.
        """
        self.has_stalled = False
        self.is_inside_message = False
        header = parse_header(self._read_exactly(HEADER.size))
        return header, self._read_exactly(header.body_size)

    def _read_exactly(self, size: int) -> memoryview:
        buffer = np.empty(size, np.uint8).data  # A decoded frame is a view of this buffer, not a copy.
        offset = 0
        last_receive_time = time.monotonic()
        while offset < size:
            if self._stop.is_set():
                raise EOFError
            try:
                byte_count = self._connection.recv_into(buffer[offset:])
            except TimeoutError:
                idle_s = time.monotonic() - last_receive_time
                self.has_stalled |= self.is_inside_message and idle_s > _MIN_STALL_S
                if idle_s > self._idle_timeout_s:
                    raise
                continue
            if byte_count == 0:
                raise EOFError
            offset += byte_count
            last_receive_time = time.monotonic()
            self.is_inside_message = True
        return buffer
