"""Counts of the samples and errors that a live source has emitted."""

import threading
import time
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from CataractAILib.domain.samples import ImageSample, PoseSample, Sample, StreamError
from CataractAILib.streaming.missing_frames import MISSING_FRAME_FAULT, MissingFrameCounter

MAX_DEVICES = 128
OPENING_CAMERA = "opening_camera"  # the kind of a pending state, which is a problem until resolved but not a fault
_MAX_PROBLEMS = 20
_POSE_TIMEOUT_S = 0.5

type LatestPoses = dict[str, tuple[float, np.ndarray | None]]  # transform name -> (timestamp, matrix)


@dataclass
class DeviceStatistics:
    """The samples received from one image stream or transform."""

    first_sample: ImageSample | PoseSample
    latest_sample: ImageSample | PoseSample
    arrival_time: float = 0.0  # of `latest_sample`, by `time.perf_counter`
    sample_count: int = 0
    hidden_count: int = 0  # poses without a matrix
    repeated_count: int = 0  # poses equal to the previous pose
    missing_frames: MissingFrameCounter = field(default_factory=MissingFrameCounter)

    @property
    def rate_hz(self) -> float:
        """The mean sample rate, by the sender's timestamps."""
        duration_s = self.latest_sample.timestamp - self.first_sample.timestamp
        return (self.sample_count - 1) / duration_s if duration_s > 0 else 0.0


class StreamStatistics:
    """Accumulates per-device statistics and stream errors. Thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._devices: dict[str, DeviceStatistics] = {}
        self._fault_counts: Counter[str] = Counter()
        self._problems: dict[str, str] = {}

    def add_sample(self, sample: Sample) -> None:
        """Count `sample`. Text is ignored, as are devices beyond `MAX_DEVICES`."""
        with self._lock:
            if isinstance(sample, StreamError):
                self._add_error(sample)
            elif isinstance(sample, ImageSample | PoseSample):
                self._update_device(sample)

    def get_devices(self) -> dict[str, DeviceStatistics]:
        """Return the statistics by device name."""
        with self._lock:
            return dict(self._devices)

    def get_fault_counts(self) -> dict[str, int]:
        """Return the number of stream errors by kind, and the number of missing frames."""
        with self._lock:
            missing_count = sum(device.missing_frames.compute_count() for device in self._devices.values())
            return dict(self._fault_counts + Counter({MISSING_FRAME_FAULT: missing_count}))

    def get_problems(self) -> dict[str, str]:
        """Return a mapping from the message of each unresolved error to its kind."""
        with self._lock:
            return dict(self._problems)

    def get_latest_poses(self) -> LatestPoses:
        """Return the latest pose of each transform. The matrix is None if the tool is hidden or has timed out."""
        now = time.perf_counter()
        return {
            name: (pose.timestamp, pose.matrix if now - device.arrival_time < _POSE_TIMEOUT_S else None)
            for name, device in self.get_devices().items()
            if isinstance(pose := device.latest_sample, PoseSample)
        }

    def _add_error(self, error: StreamError) -> None:
        if error.is_resolved:
            self._problems.pop(error.message or "", None)
            return
        if error.kind != OPENING_CAMERA:
            self._fault_counts[error.kind] += 1
        if error.message and len(self._problems) < _MAX_PROBLEMS:
            self._problems[error.message] = error.kind

    def _update_device(self, sample: ImageSample | PoseSample) -> None:
        if sample.device not in self._devices and len(self._devices) >= MAX_DEVICES:
            return
        device = self._devices.setdefault(sample.device, DeviceStatistics(sample, sample))
        if isinstance(sample, ImageSample):
            device.missing_frames.add_timestamp(sample.timestamp)
        previous = device.latest_sample
        if isinstance(sample, PoseSample) and isinstance(previous, PoseSample):
            device.hidden_count += sample.matrix is None
            if sample.matrix is not None and previous.matrix is not None and previous is not sample:
                device.repeated_count += np.array_equal(sample.matrix, previous.matrix)
        device.latest_sample = sample
        device.arrival_time = time.perf_counter()
        device.sample_count += 1
