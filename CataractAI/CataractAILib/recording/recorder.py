"""Writing of every sample from a live source into a trial directory."""

import contextlib
import errno
import json
import shutil
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from filelock import FileLock

from CataractAILib.core.constants import SIMULATOR_SETUP
from CataractAILib.core.files import write_json
from CataractAILib.domain.samples import (
    CALIBRATIONS_DEVICE,
    SETUP_DEVICE,
    ImageSample,
    PoseSample,
    Sample,
    StreamError,
    TextSample,
)
from CataractAILib.domain.summary import Bookmark, RecordingSummary, SampleCounts
from CataractAILib.errors import InputError
from CataractAILib.recording.files import RECORDING_FORMAT, RecordingFiles
from CataractAILib.recording.journal import PoseJournal, convert_journal
from CataractAILib.recording.live_frame import LiveFrame
from CataractAILib.recording.video_recorder import VideoRecorder, count_frames
from CataractAILib.streaming.missing_frames import MISSING_FRAME_FAULT
from CataractAILib.streaming.stream_statistics import StreamStatistics
from CataractAILib.tracking.calibration_store import CalibrationStore
from CataractAILib.tracking.calibrations import parse_calibrations, write_calibrations

type EndReason = Literal["stopped", "source_ended", "interrupted", "disk_full", "failed"]

_DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_MAX_DEVICE_EVENTS = 1000
_MAX_EVENT_LENGTH = 500
# The disk space that finalizing the trial needs: the report, each pose as text, and each frame's record.
_RESERVED_BYTES = 3 << 20
_RESERVED_BYTES_PER_POSE = 350
_RESERVED_BYTES_PER_FRAME = 2000


class Recorder:
    """Writes the video, the pose journal, the tip calibrations and the summary of one recording.

    `add_sample` and `add_event` are thread-safe. Call `write_checkpoint` twice a second, and `close` once.
    """

    def __init__(
        self, directory: Path, setup: str | None = None, *, on_frame: Callable[[LiveFrame], None] | None = None
    ) -> None:
        self._files = RecordingFiles(directory)
        directory.mkdir(parents=True, exist_ok=True)
        self._file_lock = FileLock(self._files.lock, timeout=0, thread_local=False)
        self._file_lock.acquire()
        self._files.ensure_absent()
        self.setup = setup
        self.statistics = StreamStatistics()
        self.end_reason: EndReason | None = None
        self._on_frame = on_frame
        self._video: VideoRecorder | None = None
        self._video_lock = threading.Lock()
        self._latest_image: ImageSample | None = None
        self._journal = PoseJournal(self._files.journal)
        self._journal_lock = threading.Lock()
        self._frames_received = 0
        self._poses_received = 0
        self._poses_recorded = 0
        self._events: list[Bookmark] = []
        self._latest_text_by_device: dict[str, str] = {}
        self._copy_stored_calibrations()
        self.write_checkpoint()

    def add_sample(self, sample: Sample) -> None:
        """Record `sample`. A write error ends the recording instead of propagating."""
        self.statistics.add_sample(sample)
        try:
            if isinstance(sample, ImageSample):
                self._add_image(sample)
            elif isinstance(sample, PoseSample):
                self._add_pose(sample)
            elif isinstance(sample, TextSample):
                self._add_text(sample)
        except OSError as error:
            self.record_failure(error)

    def add_event(self, text: str, device: str | None = None) -> None:
        """Add a bookmark at the current video time. `device` names its sender, if that is not the user."""
        video_time = 0.0
        if (image := self._latest_image) and self._video:
            video_time = image.timestamp - self._video.start_timestamp + time.perf_counter() - image.arrival_time
        event = Bookmark(time=round(video_time, 3), text=text)
        if device is not None:
            event["device"] = device
        self._events.append(event)

    def record_failure(self, error: Exception) -> None:
        """End the recording, and add the cause of `error` to the summary's problems."""
        is_disk_full = isinstance(error, OSError) and error.errno in _DISK_FULL_ERRNOS
        self.end_reason = self.end_reason or ("disk_full" if is_disk_full else "failed")
        # `strerror` omits the path, which must not be exported with the trial.
        cause = "the disk is full" if is_disk_full else getattr(error, "strerror", None) or str(error) or repr(error)
        kind = "disk_full" if is_disk_full else "failure"
        self.statistics.add_sample(StreamError(kind, f"the recording ended: {cause}"))

    def write_checkpoint(self) -> None:
        """Save the summary, and end the recording if the free disk space only just suffices to finalize the trial."""
        required_bytes = (
            _RESERVED_BYTES
            + _RESERVED_BYTES_PER_POSE * self._poses_recorded
            + _RESERVED_BYTES_PER_FRAME * self._frames_received
        )
        summary = self.build_summary()
        summary["ended"] = None  # Only `close` marks the stored summary as final.
        try:
            write_json(self._files.summary, summary)
            if shutil.disk_usage(self._files.directory).free < required_bytes:
                raise OSError(errno.ENOSPC, "No space left on device")
        except OSError as error:
            self.record_failure(error)

    def build_summary(self) -> RecordingSummary:
        """Return the current contents of `recording.json`."""
        video = self._video
        frame_counts = compute_sample_counts(self._frames_received, video.recorded_count if video else 0)
        if self.end_reason is None:  # Frames in the encoder's queue are neither recorded nor dropped.
            frame_counts["dropped"] = video.dropped_count if video else 0
        fault_counts = self.statistics.get_fault_counts()
        frame_counts["dropped"] += fault_counts.get(MISSING_FRAME_FAULT, 0)
        with self._journal_lock:
            pose_counts = compute_sample_counts(self._poses_received, self._poses_recorded)
        return RecordingSummary(
            format=RECORDING_FORMAT,
            setup=self.setup,
            start_timestamp=video.start_timestamp if video else None,
            duration=video.duration if video else 0.0,
            ended=self.end_reason,
            frames=frame_counts,
            poses=pose_counts,
            devices={name: device.sample_count for name, device in self.statistics.get_devices().items()},
            faults=fault_counts,
            problems=list(self.statistics.get_problems()),
            events=list(self._events),
        )

    def close(self, end_reason: EndReason = "stopped") -> RecordingSummary:
        """Finalize the files and return the summary. On a full disk, the journal remains for `recover_recording`."""
        with self._video_lock, self._journal_lock:
            self._journal.close()
            if self._video:
                self._video.close()
                if self.end_reason:  # After a failure, the encoder's count includes frames that were never written.
                    self._video.recorded_count, self._video.duration = count_frames(self._files.video)
            self.end_reason = self.end_reason or end_reason
        try:
            convert_journal(self._files, self.setup, self._video.start_timestamp if self._video else None)
        except OSError as error:
            self.record_failure(error)
        with contextlib.suppress(OSError):
            write_json(self._files.summary, self.build_summary())
        self._file_lock.release()
        self._files.lock.unlink(missing_ok=True)
        return self.build_summary()

    def _add_image(self, image: ImageSample) -> None:
        with self._video_lock:
            self._frames_received += 1
            if self.end_reason:
                return
            if self._video is None:
                self._video = VideoRecorder(self._files.video, image, self.setup, self.record_failure)
            elif self._latest_image and self._latest_image.rgb.shape != image.rgb.shape:
                self.statistics.add_sample(StreamError("size_change"))
            self._latest_image = image
            if (frame := self._video.add_image(image)) and self._on_frame:
                self._on_frame(frame)

    def _add_pose(self, pose: PoseSample) -> None:
        with self._journal_lock:
            self._poses_received += 1
            if not self.end_reason and self._journal.append(pose):
                self._poses_recorded += 1

    def _add_text(self, sample: TextSample) -> None:
        if sample.device == SETUP_DEVICE:
            if sample.text == SIMULATOR_SETUP and self._video is None:
                self.setup = SIMULATOR_SETUP
                self._copy_stored_calibrations()
        elif sample.device == CALIBRATIONS_DEVICE:
            try:
                write_calibrations(self._files.calibrations, parse_calibrations(json.loads(sample.text), sample.device))
            except (ValueError, InputError):
                self.statistics.add_sample(StreamError("corrupt_message"))
        elif self._latest_text_by_device.get(sample.device) != sample.text and len(self._events) < _MAX_DEVICE_EVENTS:
            self._latest_text_by_device[sample.device] = sample.text
            self.add_event(sample.text[:_MAX_EVENT_LENGTH], sample.device)

    def _copy_stored_calibrations(self) -> None:
        try:
            if calibrations := CalibrationStore().load(self.setup):
                write_calibrations(self._files.calibrations, calibrations)
            else:
                self._files.calibrations.unlink(missing_ok=True)
        except InputError:  # Not fatal: the trial can be recorded without calibrations.
            message = "a tip calibration is damaged; `cataractai doctor` names it"
            self.statistics.add_sample(StreamError("damaged_calibration", message))


def compute_sample_counts(received: int, recorded: int) -> SampleCounts:
    """Derive the dropped count. `received` is below `recorded` if it comes from an outdated checkpoint."""
    return SampleCounts(received=max(received, recorded), recorded=recorded, dropped=max(0, received - recorded))
