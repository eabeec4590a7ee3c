"""Plays a stored trial into a ring, each frame with its stored record."""

import json
import queue
import time
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import closing
from itertools import takewhile

from CataractAILib.domain.frame import Frame
from CataractAILib.domain.summary import LiveAlertEntry
from CataractAILib.domain.trial_directory import TrialDirectory
from CataractAILib.errors import InputError
from CataractAILib.formats.video.reader import VideoReader
from CataractAILib.ipc.protocol import DisplayFrameMetadata, PlaybackEndedEvent, ReplayRequest, StartPlayback
from CataractAILib.ipc.ring import FrameRing
from CataractAILib.masking.field import MAX_DROPOUT_S
from CataractAILib.masking.masker import mask_video
from CataractAILib.records import FrameRecord
from CataractAILib.server.call import ServerCall
from CataractAILib.server.display import compute_display_size, create_display_metadata

_POLL_INTERVAL_S = 0.01
_TIME_TOLERANCE_S = 1e-4


def replay_trial(request: ReplayRequest, call: ServerCall) -> None:
    """Carry out the latest `StartPlayback` message, until the call is stopped."""
    with closing(FrameRing(request.ring_path, DisplayFrameMetadata)) as ring:
        player = _TrialPlayer(call, call.store.folder(request.trial_id), ring, masked=request.masked)
        while not call.stop_event.is_set():
            try:
                message = call.inputs.get(timeout=_POLL_INTERVAL_S)
            except queue.Empty:
                continue
            if isinstance(message, StartPlayback) and call.inputs.empty():
                player.play(message.time, message.speed)


class _TrialPlayer:
    """Decodes a trial's video, and writes its frames to `ring` at their due times."""

    def __init__(
        self, call: ServerCall, directory: TrialDirectory, ring: FrameRing[DisplayFrameMetadata], *, masked: bool
    ) -> None:
        if directory.video_path is None:
            raise InputError(f"Trial {directory.name} has no video.")
        self._call = call
        self._ring = ring
        self._video = VideoReader(directory.video_path)
        self._summary = directory.summary()
        self._needs_masking = masked and not self._summary.get("video_masked")
        self._record_lines = directory.records_path.read_text(encoding="utf-8").splitlines()

    def play(self, start: float, speed: float) -> None:
        """Play from `start` until the video ends or another message arrives. A `speed` of 0 shows one frame."""
        first_time = _parse_record_time(self._find_record_line(start))
        frames = self._read_masked_frames(first_time) if self._needs_masking else self._read_frames(first_time)
        clock_start = None
        for frame in frames:
            clock_start = clock_start or time.monotonic()
            if speed and not self._wait_until(clock_start + (frame.time - first_time) / speed):
                return
            self._write_frame(frame)
            if not speed:
                return
        self._call.emit(PlaybackEndedEvent())

    def _read_frames(self, start: float) -> Iterator[Frame]:
        size = compute_display_size(self._video.size)
        return self._video.read_frames(size, start=max(start - _TIME_TOLERANCE_S, 0))

    def _read_masked_frames(self, start: float) -> Iterator[Frame]:
        """Inside a tracking dropout, begin masking at the last frame with an eye, whose field the mask keeps."""
        earlier_indices = range(self._find_record_index(start), -1, -1)
        earlier_records = (_parse_record(self._record_lines[index]) for index in earlier_indices)
        recent_records = takewhile(lambda record: start - record.time <= MAX_DROPOUT_S, earlier_records)
        eye_time = next((record.time for record in recent_records if record.eye is not None), start)
        frames = ((frame, _parse_record(self._find_record_line(frame.time))) for frame in self._read_frames(eye_time))
        return (frame for frame, _ in mask_video(frames) if frame.time >= start - _TIME_TOLERANCE_S)

    def _wait_until(self, due_time: float) -> bool:
        """Sleep until the monotonic `due_time`. Return False if the client interrupts the playback first."""
        while self._call.inputs.empty() and not self._call.stop_event.is_set():
            if (remaining_s := due_time - time.monotonic()) <= 0:
                return True
            time.sleep(min(remaining_s, _POLL_INTERVAL_S))
        return False

    def _write_frame(self, frame: Frame) -> None:
        summary = self._summary
        metadata = create_display_metadata(
            self._find_record_line(frame.time),
            [LiveAlertEntry(**alert) for alert in summary["alerts"] if alert["start"] <= frame.time <= alert["end"]],
            summary["scores"],
            calibrated=summary["forecasts_calibrated"],
            names_checked=summary["names_checked"],
        )
        self._ring.write(frame.rgb, metadata)

    def _find_record_line(self, time_s: float) -> str:
        return self._record_lines[self._find_record_index(time_s)]

    def _find_record_index(self, time_s: float) -> int:
        index = bisect_left(self._record_lines, time_s - _TIME_TOLERANCE_S, key=_parse_record_time)
        return min(index, len(self._record_lines) - 1)


def _parse_record(line: str) -> FrameRecord:
    return FrameRecord.from_dict(json.loads(line))


def _parse_record_time(line: str) -> float:
    return json.loads(line)["time"]
