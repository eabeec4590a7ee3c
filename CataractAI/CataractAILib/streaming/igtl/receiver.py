"""A live source that receives from OpenIGTLink servers, and recovers from their errors and restarts."""

import socket
import threading
import time
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace

from CataractAILib.domain.frame import Size
from CataractAILib.domain.frame_size import find_frame_size_error
from CataractAILib.domain.samples import ImageSample, SampleCallback, StreamError, TextSample
from CataractAILib.streaming.igtl.address import Address, parse_address
from CataractAILib.streaming.igtl.clock import SenderClock
from CataractAILib.streaming.igtl.decoding import DecodedSample, decode_message
from CataractAILib.streaming.igtl.encoding import encode_handshake
from CataractAILib.streaming.igtl.message_stream import MessageStream
from CataractAILib.streaming.igtl.video_selection import VideoStreamSelector
from CataractAILib.streaming.igtl.wire import MessageError, unpack_message
from CataractAILib.streaming.live_source import CombinedSource

_CONNECT_TIMEOUT_S = 1.0
_RETRY_INTERVAL_S = 0.2


@dataclass(frozen=True)
class IgtlSource:
    """Emits every message of one or more OpenIGTLink servers.

    Attributes:
        addresses: The servers, as `HOST:PORT`.
        once: End when the servers disconnect, instead of reconnecting.
        video_device: The image stream to use, if there are several.
        with_video: Whether to emit images.
        idle_timeout_s: Reconnect after this many seconds without data.
        is_replay: Whether the server replays a file, for which any frame size is valid.
    """

    addresses: Sequence[str]
    _: KW_ONLY
    once: bool = False
    video_device: str | None = None
    with_video: bool = True
    idle_timeout_s: float = 5.0
    is_replay: bool = False

    def __post_init__(self) -> None:
        self._parse_addresses()  # Reject an invalid address before the source runs.

    def run(self, emit: SampleCallback, stop: threading.Event) -> None:
        """Receive from every server, each in a thread, until `stop` is set or the source ends."""
        clock_offsets: list[float] = []
        selector = VideoStreamSelector(self.video_device)
        receivers = [
            _ServerReceiver(self, address, SenderClock(clock_offsets), selector) for address in self._parse_addresses()
        ]
        CombinedSource(receivers).run(emit, stop)

    def _parse_addresses(self) -> set[Address]:
        return set(map(parse_address, self.addresses))


@dataclass
class _ServerReceiver:
    """The live source for one server."""

    settings: IgtlSource
    address: Address
    clock: SenderClock
    video_selector: VideoStreamSelector
    _frame_size: Size | None = field(default=None, init=False)
    _frame_size_error: StreamError | None = field(default=None, init=False)

    def run(self, emit: SampleCallback, stop: threading.Event) -> None:
        has_connected = False
        while connection := self._connect(emit, stop, is_reconnection=has_connected):
            with connection:
                if has_connected:
                    emit(StreamError("reconnection"))
                has_connected = True
                should_reconnect = self._receive_loop(connection, emit, stop)
            if not should_reconnect:
                return
            stop.wait(_RETRY_INTERVAL_S)

    def _connect(self, emit: SampleCallback, stop: threading.Event, *, is_reconnection: bool) -> socket.socket | None:
        """Retry until connected. Return None if `stop` is set, or if a reconnection fails with `once` set."""
        reported_error = None
        while not stop.is_set():
            try:
                connection = socket.create_connection(self.address, _CONNECT_TIMEOUT_S)
            except (OSError, UnicodeError) as error:
                if is_reconnection and self.settings.once:
                    return None
                if not (is_reconnection or reported_error):
                    cause = getattr(error, "strerror", None) or error
                    message = f"could not connect ({cause}); is PLUS running, on this port?"
                    reported_error = self._create_error("no_server", message)
                    emit(reported_error)
                stop.wait(_RETRY_INTERVAL_S)
            else:
                if reported_error:
                    emit(replace(reported_error, is_resolved=True))
                return connection
        return None

    def _receive_loop(self, connection: socket.socket, emit: SampleCallback, stop: threading.Event) -> bool:
        """Receive until the connection closes or fails, and return whether to reconnect."""
        stream = MessageStream(connection, stop, self.settings.idle_timeout_s)
        try:
            connection.sendall(encode_handshake())
            while True:
                self._receive_message(stream, emit)
        except MessageError as error:
            emit(self._create_error(error.kind, error.message))
        except TimeoutError:
            emit(self._create_error("dead_peer", f"it sent nothing for {self.settings.idle_timeout_s:g} s"))
        except (EOFError, OSError):
            if stop.is_set() or self.settings.once:
                return False
            emit(StreamError("cut_message" if stream.is_inside_message else "disconnection"))
        return True

    def _receive_message(self, stream: MessageStream, emit: SampleCallback) -> None:
        header, body = stream.read_message()
        arrival_time = time.perf_counter()
        if stream.has_stalled:
            emit(StreamError("stall"))
        try:
            samples = decode_message(unpack_message(header, body))
        except MessageError as error:
            emit(self._create_error(error.kind, error.message))
        else:
            for sample in samples:
                self._emit_sample(sample, arrival_time, emit)

    def _emit_sample(self, sample: DecodedSample, arrival_time: float, emit: SampleCallback) -> None:
        if isinstance(sample, ImageSample):
            if not self.settings.with_video:
                return
            if not self.video_selector.accepts(self.address, sample):
                message = f"{sample.device} was left out; choose a stream with --video-device"
                emit(self._create_error("other_video", message))
                return
            self._check_frame_size(sample, emit)
            sample = replace(sample, arrival_time=arrival_time)
        if not isinstance(sample, TextSample):
            timestamp = self.clock.correct_timestamp(sample.device, sample.timestamp, arrival_time, emit)
            sample = replace(sample, timestamp=timestamp)
        emit(sample)

    def _check_frame_size(self, image: ImageSample, emit: SampleCallback) -> None:
        """At the first frame and at each size change, withdraw the previous size error and emit the current one."""
        size = (image.rgb.shape[1], image.rgb.shape[0])
        if self.settings.is_replay or size == self._frame_size:
            return
        self._frame_size = size
        if self._frame_size_error:
            emit(replace(self._frame_size_error, is_resolved=True))
        self._frame_size_error = find_frame_size_error(image.device, size)
        if self._frame_size_error:
            emit(self._frame_size_error)

    def _create_error(self, kind: str, message: str | None) -> StreamError:
        return StreamError(kind, message and f"{self.address}: {message}")
