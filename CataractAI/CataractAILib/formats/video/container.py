"""Decodes a video file into upright RGB frames with square pixels."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from CataractAILib.domain.frame import MAX_FRAME_SIDE, Frame, Rgb, Size, compute_fit_size, validate_frame_size
from CataractAILib.errors import InputError
from CataractAILib.formats.video.display_transforms import Orientation, deinterlace_frames
from CataractAILib.formats.video.track_selection import SAMPLE_SIDE, choose_eye_track
from CataractAILib.formats.video.writer import SETUP_COMMENT

# Playlist formats are excluded: they would make the decoder open other files or network addresses.
_FORMATS = "mov,matroska,avi,mpeg,mpegts,mpegvideo,asf,flv,ogg,mxf,dv,h264,hevc,m4v,yuv4mpegpipe,gif"
_OPTIONS = {"protocol_whitelist": "file", "format_whitelist": _FORMATS}
_DECODER_OPTIONS = {"max_pixels": str(MAX_FRAME_SIDE**2)}
_RAW_FORMATS = ("h264", "hevc")  # a bitstream with no container, and so no timestamps
_ASSUMED_FPS = 25.0
_TRACK_SAMPLE_COUNT = 5
_FIRST_VALID_YEAR = 1990  # a recorder whose clock was never set writes 1904, 1970 or 1980
_SEEK_MARGIN_S = 2.0
_LENGTH_TOLERANCE_S = 0.5


class ContainerReader:
    """Reads a video through FFmpeg. `VideoReader` describes the attributes and methods.

    Args:
        path: The file.
        fps: The frame rate of a raw bitstream.
        open_content: Opens the video, if it is embedded in the file at `path`.
    """

    def __init__(
        self, path: Path, fps: float | None = None, open_content: Callable[[], BinaryIO] | None = None
    ) -> None:
        self._path = path
        self._open_content = open_content
        self.notes: list[str] = []
        self._stream_index = self._choose_stream()
        with self._open() as container:
            stream = container.streams.video[self._stream_index]
            validate_frame_size((stream.codec_context.width, stream.codec_context.height), path)
            first_frame = next(self._decode(container, stream), None)
            if first_frame is None:
                raise InputError(f"{path}: no frame in it can be decoded; it is damaged, or its codec is unknown")
            comment = container.metadata.get("comment") or container.metadata.get("COMMENT", "")
            comment = comment.encode(errors="replace").decode()  # PyAV gives bytes that are not UTF-8 as surrogates
            self.date = _read_date(container)
            self.setup = comment.removeprefix(SETUP_COMMENT) if comment.startswith(SETUP_COMMENT) else None
            self.fps: float | None = float(stream.guessed_rate or stream.average_rate or _ASSUMED_FPS)
            self.has_timestamps = True
            self._is_raw = container.format.name in _RAW_FORMATS
            if self._is_raw:
                stated_fps = fps or stream.codec_context.framerate
                self.fps = float(stated_fps or _ASSUMED_FPS)
                self.has_timestamps = bool(stated_fps)
                if not stated_fps:
                    self._add_note(
                        f"The video states no frame rate: {self.fps:g} a second was assumed. Set it with --fps."
                    )
            self.duration = _read_duration_s(container, stream)
            self._is_unclosed = container.duration is None and container.format.name.startswith(("matroska", "asf"))
            # AVI stores no presentation times, only an order of decoding at a fixed rate.
            self._timestamp_attribute = "dts" if container.format.name == "avi" else "pts"
            self._period_s = 1 / self.fps
            self._origin_s = self._get_timestamp_s(first_frame) or 0.0
            self._orientation = Orientation.from_frame(first_frame)
            # PLUS stores RGB in an uncompressed MKV under a label that FFmpeg reads as BGR.
            is_from_plus = (
                container.metadata.get("encoder", "").startswith("libwebm") and first_frame.format.name == "bgr24"
            )
            self._pixel_format = "bgr24" if is_from_plus else "rgb24"
            square_width = round(first_frame.width * (stream.sample_aspect_ratio or 1))
            self.size = self._orientation.transform_size((square_width, first_frame.height))
            validate_frame_size(self.size, path)

    def read_frames(self, size: Size, start: float, end: float) -> Iterator[Frame]:
        # One reformatter per output size, because reconfiguring one is expensive.
        scaler = VideoReformatter()
        render_scaler = VideoReformatter()
        times: deque[float] = deque()  # recorded first, because deinterlacing changes the frames' time base

        def iter_source_frames() -> Iterator[av.VideoFrame]:
            for time, frame in self._iter_timed_frames(start, end):
                times.append(time)
                yield frame

        for index, frame in enumerate(deinterlace_frames(iter_source_frames())):
            yield Frame(
                index, times.popleft(), self._render(scaler, frame, size), partial(self._render, render_scaler, frame)
            )

    def sample_frames(self, count: int, size: Size, start: float, end: float) -> Iterator[Rgb]:
        scaler = VideoReformatter()
        for frame in self._sample_key_frames(self._stream_index, count, start, end):
            yield self._render(scaler, frame, size)

    def _sample_key_frames(self, stream_index: int, count: int, start: float, end: float) -> Iterator[av.VideoFrame]:
        with self._open() as container:
            stream = container.streams.video[stream_index]
            stream.codec_context.options = dict(_DECODER_OPTIONS)
            with suppress(av.FFmpegError):  # `read_frames` reports damage
                for packet in _sample_key_packets(container, stream, count, start, end):
                    yield from (stream.decode(packet) + stream.decode())[:1]
                    stream.codec_context.flush_buffers()

    def _choose_stream(self) -> int:
        """Return the index, among the video streams, of the one that shows the eye."""
        with self._open() as container:
            indices = [
                index
                for index, stream in enumerate(container.streams.video)
                if stream.codec_context is not None and not stream.disposition & av.stream.Disposition.attached_pic
            ]
        if not indices:
            raise InputError(f"{self._path}: holds no video stream that can be decoded")
        if len(indices) == 1:
            return indices[0]
        tracks = [
            [_create_thumbnail(frame) for frame in self._sample_key_frames(index, _TRACK_SAMPLE_COUNT, 0.0, math.inf)]
            for index in indices
        ]
        track_index = choose_eye_track(tracks)
        self._add_note(
            f"The file has {len(indices)} video tracks; track {track_index + 1}, the most like an eye, was analyzed."
        )
        return indices[track_index]

    def _render(self, scaler: VideoReformatter, frame: av.VideoFrame, size: Size) -> Rgb:
        width, height = self._orientation.transform_size(size)
        resized = scaler.reformat(frame, width, height, self._pixel_format, interpolation="AREA", threads=1)
        return self._orientation.transform_image(resized.to_ndarray())

    def _iter_timed_frames(self, start: float, end: float) -> Iterator[tuple[float, av.VideoFrame]]:
        with self._open() as container:
            stream = container.streams.video[self._stream_index]
            if start > _SEEK_MARGIN_S and _has_index(container) and self.duration:
                _seek(container, stream, self._origin_s + start - _SEEK_MARGIN_S)
            time = -self._period_s
            offset = -self._origin_s
            frame_duration_s = 0.0
            for frame in self._decode(container, stream):
                timestamp = self._get_timestamp_s(frame)
                if (
                    timestamp is not None and timestamp + offset < time - 1
                ):  # concatenated recordings: the clock restarts
                    offset = time + self._period_s - timestamp
                if timestamp is not None and timestamp + offset > time:
                    time = timestamp + offset
                else:
                    time += self._period_s
                frame_duration_s = (frame.duration or 0) * float(frame.time_base or 0)
                if round(time, 6) >= end:
                    return
                if round(time, 6) >= start:
                    yield round(time, 6), frame
            missing_s = (self.duration or 0) - time - max(frame_duration_s, 2 * self._period_s)
            if self._is_unclosed or missing_s > _LENGTH_TOLERANCE_S:
                self._add_note(f"The video is cut off; the {max(time, 0):.1f} s that it holds were read.")

    def _decode(self, container: av.container.InputContainer, stream: av.VideoStream) -> Iterator[av.VideoFrame]:
        stream.codec_context.options = dict(_DECODER_OPTIONS)
        try:
            for packet in container.demux(stream):
                if packet.is_corrupt:
                    self._add_damage_note()
                try:
                    yield from packet.decode()
                except av.FFmpegError:
                    self._add_damage_note()
        except av.FFmpegError:
            self._add_damage_note()
            yield from stream.decode()

    @contextmanager
    def _open(self) -> Iterator[av.container.InputContainer]:
        with ExitStack() as stack:
            source = stack.enter_context(self._open_content()) if self._open_content else str(self._path.absolute())
            try:
                container = av.open(source, "r", container_options=_OPTIONS)
            except av.FFmpegError as error:
                raise InputError(f"{self._path}: {_diagnose_unreadable_file(self._path)}") from error
            yield stack.enter_context(container)

    def _get_timestamp_s(self, frame: av.VideoFrame) -> float | None:
        ticks = getattr(frame, self._timestamp_attribute)
        return None if self._is_raw or ticks is None or not frame.time_base else ticks * float(frame.time_base)

    def _add_damage_note(self) -> None:
        self._add_note("Part of the video is damaged or cut off; the frames that could be decoded were read.")

    def _add_note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


def _create_thumbnail(frame: av.VideoFrame) -> Rgb:
    width, height = compute_fit_size((frame.width, frame.height), SAMPLE_SIDE)
    return np.asarray(frame.reformat(width, height, "rgb24", interpolation="AREA").to_ndarray(), np.uint8)


def _has_index(container: av.container.InputContainer) -> bool:
    """Return whether the container has an index that seeks to a key frame with its true time."""
    return container.format.name.startswith(("mov", "matroska"))


def _seek(container: av.container.InputContainer, stream: av.VideoStream, timestamp_s: float) -> None:
    container.seek(round(timestamp_s / (stream.time_base or 1)), stream=stream)


def _sample_key_packets(
    container: av.container.InputContainer, stream: av.VideoStream, count: int, start: float, end: float
) -> list[av.Packet]:
    """Return at most `count` key packets, spread between `start` and `end`, without decoding any."""
    packets: list[av.Packet] = []
    if _has_index(container) and (duration := _read_duration_s(container, stream)):
        tick_s = float(stream.time_base or 0)
        origin_s = (stream.start_time or 0) * tick_s
        for index in range(count):
            _seek(container, stream, origin_s + start + (min(end, duration) - start) * (index + 0.5) / count)
            packet = next((packet for packet in container.demux(stream) if packet.is_keyframe), None)
            if packet is None or packet.pts is None or (packets and packet.pts == packets[-1].pts):
                continue
            if start <= packet.pts * tick_s - origin_s < end:
                packets.append(packet)
        return packets
    fps = stream.guessed_rate or _ASSUMED_FPS
    key_count = 0
    stride = 1
    for index, packet in enumerate(container.demux(stream)):
        if index / fps >= end:
            break
        if packet.is_keyframe and index / fps >= start:
            if key_count % stride == 0:
                packets.append(packet)
            key_count += 1
            if len(packets) > count:
                packets = packets[::2]
                stride *= 2
    return packets


def _read_date(container: av.container.InputContainer) -> str | None:
    tags = {key.lower(): value for key, value in container.metadata.items()}
    for key in ("creation_time", "date"):
        with suppress(ValueError):
            if (date := datetime.fromisoformat(tags.get(key, ""))).year >= _FIRST_VALID_YEAR and date.year < 3000:
                return date.astimezone().replace(tzinfo=None).isoformat(timespec="seconds")
    return None


def _read_duration_s(container: av.container.InputContainer, stream: av.VideoStream) -> float | None:
    """Return the stated duration of the video stream, if any. The container's may include longer audio."""
    if container.format.name == "avi" and stream.frames and stream.time_base:
        return float(stream.frames * stream.time_base)
    if stream.duration and stream.time_base and container.format.name != "asf":
        return float(stream.duration * stream.time_base)
    start_offset_s = float((stream.start_time or 0) * (stream.time_base or 0))
    if tag := stream.metadata.get("DURATION"):  # Matroska's, as 00:01:02.345
        with suppress(ValueError):
            return sum(float(part) * 60**power for power, part in enumerate(reversed(tag.split(":")))) - start_offset_s
    if container.duration and (len(container.streams) == 1 or "matroska" in container.format.name):
        return container.duration / av.time_base - start_offset_s
    return None


def _diagnose_unreadable_file(path: Path) -> str:
    with path.open("rb") as file:
        signature = file.read(12)
    if not signature:
        return "the file is empty"
    if signature[4:8] == b"ftyp":
        return "cut off before its index was written (an MP4 or MOV needs it); record to MKV to survive a crash"
    return "not a video that can be read (MP4, MOV, AVI, MKV, MPEG, WMV, DICOM, a sequence file or an image directory)"
