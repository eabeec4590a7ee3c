"""The transforms that a player applies to decoded frames: deinterlacing, rotation and mirroring."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import groupby
from typing import Self

import av
import av.filter
import numpy as np

from CataractAILib.domain.frame import Rgb, Size


@dataclass(frozen=True)
class Orientation:
    """A rotation by a multiple of 90 degrees, with optional mirroring."""

    swaps_axes: bool = False
    x_step: int = 1  # -1 mirrors, after any swap
    y_step: int = 1

    @classmethod
    def from_frame(cls, frame: av.VideoFrame) -> Self:
        """Read FFmpeg's display matrix, which maps (x, y) to (ax + cy, bx + dy), to the nearest 90 degrees."""
        if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
            return cls()
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        swaps_axes = abs(b) > abs(a)
        x_scale = c if swaps_axes else a
        y_scale = b if swaps_axes else d
        return cls(swaps_axes, x_step=-1 if x_scale < 0 else 1, y_step=-1 if y_scale < 0 else 1)

    def transform_size(self, size: Size) -> Size:
        return (size[1], size[0]) if self.swaps_axes else size

    def transform_image(self, rgb: np.ndarray) -> Rgb:
        transposed = rgb.swapaxes(0, 1) if self.swaps_axes else rgb
        return np.ascontiguousarray(transposed[:: self.y_step, :: self.x_step], np.uint8)


def deinterlace_frames(frames: Iterable[av.VideoFrame]) -> Iterator[av.VideoFrame]:
    """Yield one progressive frame per input frame. The size and the scan type may change within a file."""
    runs = groupby(frames, lambda frame: (frame.interlaced_frame, frame.width, frame.height, frame.format.name))
    for (is_interlaced, width, height, pixel_format), run in runs:
        if not is_interlaced:
            yield from run
            continue
        graph = av.filter.Graph()
        source = graph.add_buffer(width=width, height=height, format=pixel_format, time_base=Fraction(1, 90_000))
        graph.link_nodes(source, graph.add("yadif"), graph.add("buffersink")).configure()
        for frame in run:
            graph.vpush(frame)
            yield from _pull_frames(graph)
        graph.vpush(None)
        yield from _pull_frames(graph)


def _pull_frames(graph: av.filter.Graph) -> Iterator[av.VideoFrame]:
    while True:
        try:
            yield graph.vpull()
        except (av.BlockingIOError, av.EOFError):
            return
