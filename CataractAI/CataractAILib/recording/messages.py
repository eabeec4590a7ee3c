"""The messages between `Acquisition` and its `RecordingProcess`, and the channels that carry them."""

import socket
from dataclasses import dataclass
from multiprocessing.connection import Connection


@dataclass(frozen=True)
class StatusRequest:
    """Requests the current `RecordingSummary`."""


@dataclass(frozen=True)
class PosesRequest:
    """Requests the `LatestPoses`."""


@dataclass(frozen=True)
class AddEventRequest:
    """Adds a bookmark at the current time. The reply is None."""

    text: str


@dataclass(frozen=True)
class StopRequest:
    """Ends the recording. The reply is the final `RecordingSummary`, sent once the files are closed."""


type ControlRequest = StatusRequest | PosesRequest | AddEventRequest | StopRequest


@dataclass(frozen=True)
class FrameRequest:
    """Requests one frame. The reply is a `FrameHeader`, followed by the RGB bytes on the pixel socket."""


@dataclass(frozen=True)
class FrameHeader:
    """The fields of a `LiveFrame` except its pixels, and the recording's current setup name."""

    index: int
    time: float
    shape: tuple[int, ...]
    arrival_time: float
    setup: str | None


@dataclass(frozen=True)
class Channels:
    """One process's ends of the three channels."""

    control: Connection  # `ControlRequest` and its reply
    frames: Connection  # `FrameRequest` and `FrameHeader`
    pixels: socket.socket  # raw RGB bytes, which are not pickled to avoid a copy
