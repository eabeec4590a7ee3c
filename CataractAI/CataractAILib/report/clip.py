"""Encodes segments of a trial's video as one masked MP4."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from pathlib import Path

from CataractAILib.core.progress import ProgressCallback
from CataractAILib.domain.frame import Frame, Size
from CataractAILib.domain.summary import TrialSummary
from CataractAILib.errors import InputError
from CataractAILib.formats.video.reader import VideoReader
from CataractAILib.formats.video.writer import VideoWriter
from CataractAILib.masking.field import MAX_DROPOUT_S
from CataractAILib.masking.masker import mask_video
from CataractAILib.records import FrameRecord
from CataractAILib.report.clip_segments import Segment
from CataractAILib.report.overlay import ENCODER_THREADS, OverlayRenderer, scale_to_even_size

_MAX_SIDE = 1920
_TIME_TOLERANCE_S = 4e-4
_PREROLL_INTERVAL_S = 0.5  # less than the masker's shortest text timeout
_PROGRESS_INTERVAL_FRAMES = 10


def write_clip(
    path: Path,
    video: VideoReader,
    records: Sequence[FrameRecord],
    summary: TrialSummary,
    segments: Sequence[Segment],
    *,
    overlay: bool,
    progress: ProgressCallback,
) -> None:
    """Write `segments` of `video` consecutively to `path`, with no audio and none of the source's metadata."""
    reader = _MaskedFrameReader(video, records, summary)
    index_ranges = [indices for segment in segments if (indices := reader.find_indices(segment))]
    if not any(records[index].eye for indices in index_ranges for index in indices):
        spans = ", ".join(f"{segment.start:g} to {segment.end:g} s" for segment in segments)
        raise InputError(f"no frame from {spans} shows an eye, so the masked clip would be black")
    frame_size = (records[0].width, records[0].height)
    renderer = OverlayRenderer(summary, frame_size) if overlay else None
    decode_size = (
        renderer.video_size if renderer else scale_to_even_size(frame_size, min(1, _MAX_SIDE / max(frame_size)))
    )
    output_size = renderer.output_size if renderer else decode_size
    fps = video.fps or 30.0
    frame_count = sum(map(len, index_ranges))
    written_count = 0
    next_time = 0.0
    with VideoWriter(path, output_size, fps=fps, preset="superfast", threads=ENCODER_THREADS) as writer:
        for indices in index_ranges:
            time_offset = next_time - records[indices.start].time
            for frame, record in reader.read_frames(indices, decode_size):
                if written_count % _PROGRESS_INTERVAL_FRAMES == 0:
                    progress(min(written_count / frame_count, 1.0), "Writing the clip")
                writer.write(
                    renderer.draw_frame(frame.rgb, record) if renderer else frame.rgb, record.time + time_offset
                )
                written_count += 1
            next_time = records[indices[-1]].time + time_offset + 1 / fps
    if written_count < frame_count:
        raise InputError(f"{video.path}: only {written_count} of the clip's {frame_count} frames could be decoded")


class _MaskedFrameReader:
    """Reads ranges of a trial's frames, masked, each with its record."""

    def __init__(self, video: VideoReader, records: Sequence[FrameRecord], summary: TrialSummary) -> None:
        self._video = video
        self._records = records
        self._times = [record.time for record in records]
        first_frame = next(video.read_frames(start=summary["start"]), None)
        if first_frame is None:
            raise InputError(f"{video.path}: has no frame from the trial's start ({summary['start'] or 0:g} s) on")
        self._time_origin = first_frame.time  # of the trial, on the video's clock

    def find_indices(self, segment: Segment) -> range:
        """Return the record indices of `segment`. Its end is exclusive, except at the trial's last frame."""
        stop = len(self._times) if segment.end >= self._times[-1] else self._find_index(segment.end)
        return range(self._find_index(segment.start), stop)

    def read_frames(self, indices: range, size: Size) -> Iterator[tuple[Frame, FrameRecord]]:
        """Yield the masked frames of `indices` at `size`."""
        start = self._times[indices.start]
        masked_frames = mask_video(self._read_with_preroll(start, self._times[indices[-1]], size))
        return ((frame, record) for frame, record in masked_frames if record.time >= start)

    def _read_with_preroll(self, start: float, end: float, size: Size) -> Iterator[tuple[Frame, FrameRecord]]:
        """Yield the frames from `start` to `end` inclusive, preceded by samples of the previous `MAX_DROPOUT_S`.

        The samples initialize the masker's state: the field during a tracking dropout, and text that is detected in
        only some frames.
        """
        video_start = self._time_origin + max(start - MAX_DROPOUT_S, 0.0) - _TIME_TOLERANCE_S
        video_end = self._time_origin + end + _TIME_TOLERANCE_S
        sample_time = -math.inf
        for frame in self._video.read_frames(size, max(video_start, 0.0), video_end):
            index = min(self._find_index(frame.time - self._time_origin), len(self._records) - 1)
            record = self._records[index]
            if record.time >= start or record.time - sample_time >= _PREROLL_INTERVAL_S:
                sample_time = record.time
                yield frame, record

    def _find_index(self, time: float) -> int:
        return bisect_left(self._times, time - _TIME_TOLERANCE_S)
