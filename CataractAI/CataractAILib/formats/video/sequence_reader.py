"""Reads a PLUS or Slicer sequence file as a video."""

from collections.abc import Iterator
from functools import partial
from itertools import dropwhile, takewhile
from pathlib import Path

from CataractAILib.domain.frame import Frame, Rgb, Size, resize_image, validate_frame_size
from CataractAILib.formats.sequence.sequence_file import read_sequence_frames, read_setup


class SequenceFileReader:
    """Reads a sequence file. `VideoReader` describes the attributes and methods."""

    fps: float | None = None
    duration: float | None = None
    date = None
    has_timestamps = True

    def __init__(self, path: Path) -> None:
        self._path = path
        self.notes: list[str] = []
        self.setup = read_setup(path)
        self.size = next(read_sequence_frames(path)).size
        validate_frame_size(self.size, path)

    def sample_frames(self, count: int, size: Size, start: float, end: float) -> Iterator[Rgb]:
        """Sample the first seconds only, since a compressed sequence cannot seek."""
        next_time = start
        for frame in takewhile(lambda frame: frame.time < min(end, start + count), read_sequence_frames(self._path)):
            if frame.time >= next_time:
                next_time = frame.time + 1
                yield resize_image(frame.rgb, size)

    def read_frames(self, size: Size, start: float, end: float) -> Iterator[Frame]:
        frames = dropwhile(lambda frame: frame.time < start, read_sequence_frames(self._path))
        for index, frame in enumerate(takewhile(lambda frame: frame.time < end, frames)):
            yield Frame(index, round(frame.time, 6), resize_image(frame.rgb, size), partial(resize_image, frame.rgb))
