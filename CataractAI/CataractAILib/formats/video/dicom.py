"""DICOM video: an encapsulated MPEG-2, H.264 or HEVC stream, or a multi-frame image.

Only the tags in `_TAGS` are read, so none of the patient's can reach a result or a message.
"""

import io
import struct
import warnings
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import cv2
import numpy as np

from CataractAILib.domain.frame import Frame, Rgb, Size, resize_image, select_evenly, validate_frame_size
from CataractAILib.errors import InputError
from CataractAILib.formats.video.container import ContainerReader
from CataractAILib.formats.video.image_sequence import ASSUMED_FPS

if TYPE_CHECKING:  # pydicom is imported on use, which keeps it out of every other video's start-up
    from pydicom import Dataset

_TAGS = (
    *("Rows", "Columns", "NumberOfFrames", "BitsStored", "PhotometricInterpretation", "PixelAspectRatio"),
    *("FrameTime", "FrameTimeVector", "CineRate", "RecommendedDisplayFrameRate", "ContentDate", "ContentTime"),
)
_PREAMBLE_BYTES = 128
_ELEMENT_HEADER_BYTES = 12
_ITEM_HEADER = struct.Struct("<4sI")
_ITEM_TAG = b"\xfe\xff\x00\xe0"


def is_dicom_file(path: Path) -> bool:
    """Return whether `path` has the DICOM signature."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(_PREAMBLE_BYTES + 4)[_PREAMBLE_BYTES:] == b"DICM"
    return False


def is_dicom_video(path: Path) -> bool:
    """Return False for a single image, a report or a DICOMDIR, and True for a damaged file, so that it is reported."""
    try:
        with _report_damage(path):
            return _is_video(_read_header(path)[0])
    except InputError:
        return True


def open_dicom(path: Path, fps: float | None) -> "MultiFrameDicomReader | ContainerReader":
    """Return the reader for a DICOM video. `fps` applies if the file states no frame time."""
    with _report_damage(path):
        header, pixel_data_offset = _read_header(path)
        if not _is_video(header):
            raise InputError(f"{path}: this DICOM file holds no video; export the recording, not a still or a report")
        if not _is_mpeg(header):
            return MultiFrameDicomReader(path, header, fps)
        fragments = _index_fragments(path, pixel_data_offset)
        fps = _read_fps(header) or fps
        date = _read_date(header)
    video = ContainerReader(path, fps, partial(_open_fragments, path, fragments))
    video.date = date or video.date
    return video


class MultiFrameDicomReader:
    """A multi-frame image, whose frames are raw or compressed one by one."""

    setup = None

    def __init__(self, path: Path, header: "Dataset", fps: float | None) -> None:
        self._path = path
        self._bit_count = int(header.BitsStored)
        self._photometric = str(header.PhotometricInterpretation)
        if not self._photometric.startswith(("RGB", "YBR", "MONOCHROME2")):
            raise InputError(f"{path}: DICOM video with a palette or inverted gray is not supported; export it as RGB")
        pixel_height, pixel_width = header.get("PixelAspectRatio") or (1, 1)
        self.size = round(header.Columns * pixel_width / pixel_height), int(header.Rows)
        validate_frame_size(self.size, path)
        self.date = _read_date(header)
        frame_count = int(header.NumberOfFrames)
        if frame_count > path.stat().st_size:
            raise InputError(f"{path}: NumberOfFrames is {frame_count}, more than the file can hold")
        self.fps = _read_fps(header) or fps
        intervals_s = [float(interval_ms) / 1000 for interval_ms in header.get("FrameTimeVector") or ()][1:]
        if len(intervals_s) == frame_count - 1 and min(intervals_s) > 0:
            self.fps = 1 / float(np.median(intervals_s))
        else:
            intervals_s = [1 / (self.fps or ASSUMED_FPS)] * (frame_count - 1)
        self._times = [round(time, 6) for time in accumulate(intervals_s, initial=0.0)]
        self.duration: float | None = self._times[-1] + intervals_s[-1]
        self.has_timestamps = self.fps is not None
        self.notes: list[str] = []
        if not self.has_timestamps:
            self.notes.append(
                f"The video states no frame rate: {ASSUMED_FPS:g} a second was assumed. Set it with --fps."
            )
        next(self._decode([0]))

    def sample_frames(self, count: int, size: Size, start: float, end: float) -> Iterator[Rgb]:
        with suppress(InputError):  # `read_frames` reports damage
            yield from (
                resize_image(rgb, size) for rgb in self._decode(select_evenly(self._find_indices(start, end), count))
            )

    def read_frames(self, size: Size, start: float, end: float) -> Iterator[Frame]:
        indices = self._find_indices(start, end)
        try:
            for index, rgb in enumerate(self._decode(indices)):
                yield Frame(index, self._times[indices[index]], resize_image(rgb, size), partial(resize_image, rgb))
        except InputError:
            if (note := "The video is damaged or cut off; the frames before that were read.") not in self.notes:
                self.notes.append(note)

    def _find_indices(self, start: float, end: float) -> list[int]:
        return [index for index, time in enumerate(self._times) if start <= time < end]

    def _decode(self, indices: Sequence[int]) -> Iterator[Rgb]:
        from pydicom.pixels import iter_pixels

        # Without an offset table pydicom searches for each index from the start, so all frames are read in one pass.
        images = iter_pixels(self._path, indices=None if len(indices) == len(self._times) else indices)
        for _ in indices:
            with _report_damage(self._path):
                image = (next(images) >> max(0, self._bit_count - 8)).astype(np.uint8, order="C")
            yield cv2.cvtColor(image, cv2.COLOR_GRAY2RGB) if image.ndim == 2 else image


class _FragmentReader(io.RawIOBase):
    """Reads the `fragments` of a file, each an offset and a length, as one seekable stream."""

    def __init__(self, path: Path, fragments: Sequence[tuple[int, int]]) -> None:
        self._file = path.open("rb")
        self._fragments = fragments
        self._starts = list(accumulate((length for _, length in fragments), initial=0))
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._starts[-1])[whence])
        return self._position

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        if self._position >= self._starts[-1]:
            return 0
        index = bisect_right(self._starts, self._position) - 1
        self._file.seek(self._fragments[index][0] + self._position - self._starts[index])
        byte_count = self._file.readinto(memoryview(buffer)[: self._starts[index + 1] - self._position])
        self._position += byte_count
        return byte_count

    def close(self) -> None:
        self._file.close()
        super().close()


def _open_fragments(path: Path, fragments: Sequence[tuple[int, int]]) -> BinaryIO:
    return io.BufferedReader(_FragmentReader(path, fragments))


def _index_fragments(path: Path, pixel_data_offset: int) -> list[tuple[int, int]]:
    """Return the offset and length of each fragment. pydicom would load them all, which may be gigabytes."""
    items = []
    with path.open("rb") as file:
        file.seek(pixel_data_offset + _ELEMENT_HEADER_BYTES)
        while len(header := file.read(_ITEM_HEADER.size)) == _ITEM_HEADER.size and header.startswith(_ITEM_TAG):
            length = _ITEM_HEADER.unpack(header)[1]
            items.append((file.tell(), length))
            file.seek(length, io.SEEK_CUR)
    return items[1:]  # the first item is the offset table


@contextmanager
def _report_damage(path: Path) -> Iterator[None]:
    """Replace pydicom's exceptions and silence its warnings, because their messages may quote a tag's value."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except InputError:
        raise
    except Exception:
        raise InputError(
            f"{path}: this DICOM file is damaged, or its compression is not supported; "
            "export it as MPEG-2, H.264, HEVC, baseline JPEG or uncompressed"
        ) from None


def _read_header(path: Path) -> tuple["Dataset", int]:
    """Return the tags in `_TAGS`, and the offset of the pixel data element."""
    from pydicom import dcmread

    with path.open("rb") as file:
        return dcmread(file, stop_before_pixels=True, specific_tags=list(_TAGS)), file.tell()


def _is_mpeg(header: "Dataset") -> bool:
    from pydicom.uid import MPEGTransferSyntaxes

    return header.file_meta.TransferSyntaxUID in MPEGTransferSyntaxes


def _is_video(header: "Dataset") -> bool:
    return _is_mpeg(header) or int(header.get("NumberOfFrames") or 1) > 1


def _read_fps(header: "Dataset") -> float | None:
    if (frame_time_ms := float(header.get("FrameTime") or 0)) > 0:
        return 1000 / frame_time_ms
    fps = float(header.get("CineRate") or header.get("RecommendedDisplayFrameRate") or 0)
    return fps if fps > 0 else None


def _read_date(header: "Dataset") -> str | None:
    time = str(header.get("ContentTime") or "")[:6].ljust(6, "0")
    with suppress(ValueError):
        return datetime.strptime(f"{header.get('ContentDate')}{time}", "%Y%m%d%H%M%S").isoformat()
    return None
