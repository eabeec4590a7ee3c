"""The samples that a live source emits. Timestamps are in seconds on the sender's clock."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

# Text under these device names describes the stream itself.
SETUP_DEVICE = "Setup"
CALIBRATIONS_DEVICE = "Calibrations"


@dataclass(frozen=True, eq=False)
class ImageSample:
    """One video frame from a device."""

    device: str
    timestamp: float
    rgb: np.ndarray  # not modified after it is emitted
    arrival_time: float = field(default_factory=time.perf_counter)  # when its last byte was received


@dataclass(frozen=True, eq=False)
class PoseSample:
    """One transform from a tracker."""

    device: str  # a transform's name, such as CystotomeToTracker
    timestamp: float
    matrix: np.ndarray | None  # None while the tool is hidden


@dataclass(frozen=True)
class TextSample:
    """One string message from a device."""

    device: str
    timestamp: float
    text: str


@dataclass(frozen=True)
class StreamError:
    """A recoverable problem in a stream. It is emitted as a sample, not raised, and is counted by `kind`."""

    kind: str
    message: str | None = None  # one line, if the user can correct the problem
    is_resolved: bool = False  # withdraws an earlier error with the same message


Sample = ImageSample | PoseSample | TextSample | StreamError
type SampleCallback = Callable[[Sample], None]
