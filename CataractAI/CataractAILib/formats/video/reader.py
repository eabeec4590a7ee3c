"""Reads any stored video: a video or DICOM file, an image directory, or a PLUS or Slicer sequence file."""

import math
from collections.abc import Iterator
from pathlib import Path

from CataractAILib.domain.frame import Frame, Rgb, Size
from CataractAILib.errors import InputError
from CataractAILib.formats.sequence.sequence_file import is_sequence_file
from CataractAILib.formats.video.container import ContainerReader
from CataractAILib.formats.video.dicom import MultiFrameDicomReader, is_dicom_file, is_dicom_video, open_dicom
from CataractAILib.formats.video.image_sequence import ImageSequenceReader
from CataractAILib.formats.video.sequence_reader import SequenceFileReader

_DICOM_SUFFIXES = (".dcm", ".dicom")
VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".3gp", ".3g2", ".avi", ".mkv", ".webm", ".wmv", ".asf", ".flv", ".ogv", ".mxf", ".dv"),
    *(".mpg", ".mpeg", ".m2v", ".ts", ".mts", ".m2ts", ".m2t", ".vob", ".mod", ".tod"),
    *(".h264", ".264", ".avc", ".hevc", ".h265", ".265"),
    *_DICOM_SUFFIXES,
)


def is_video_file(path: Path) -> bool:
    """Return whether a directory scan should take `path` as a video. Sequence files are not included."""
    suffix = path.suffix.lower()
    # DICOM files are often named by a UID or with no suffix, and most hold a single image.
    if (suffix in (*_DICOM_SUFFIXES, "") or suffix[1:].isdigit()) and is_dicom_file(path):
        return is_dicom_video(path)
    return suffix in VIDEO_SUFFIXES


class VideoReader:
    """A stored video of any format. `fps` applies to an image directory or a raw bitstream, which lack timestamps."""

    def __init__(self, path: Path | str, fps: float | None = None) -> None:
        self.path = Path(path)
        self._reader = _open_reader(self.path, fps)
        self.size = self._reader.size  # as displayed: upright, with square pixels
        self.setup = self._reader.setup  # from the file's metadata
        self.fps = self._reader.fps  # nominal, if the file states one
        self.has_timestamps = self._reader.has_timestamps  # False if the frame rate was assumed
        self.duration = self._reader.duration  # as the file states it, if it does
        self.date: str | None = self._reader.date  # of the recording, as ISO text in local time, if the file states it
        self.notes = self._reader.notes  # warnings for the user; reading frames may append more

    def read_frames(
        self, size: Size | None = None, start: float | None = None, end: float | None = None
    ) -> Iterator[Frame]:
        """Yield the frames with `start <= time < end` at `size`, indexed from 0 and timed from the file's first."""
        return self._reader.read_frames(size or self.size, start or 0.0, math.inf if end is None else end)

    def sample_frames(
        self, count: int, size: Size, start: float | None = None, end: float | None = None
    ) -> Iterator[Rgb]:
        """Yield at most `count` evenly spread images. Only key frames are decoded, so a short range may yield none."""
        return self._reader.sample_frames(count, size, start or 0.0, math.inf if end is None else end)


def _open_reader(
    path: Path, fps: float | None
) -> MultiFrameDicomReader | ImageSequenceReader | SequenceFileReader | ContainerReader:
    if path.is_dir():
        return ImageSequenceReader(path, fps)
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if is_sequence_file(path):
        return SequenceFileReader(path)
    return open_dicom(path, fps) if is_dicom_file(path) else ContainerReader(path, fps)
