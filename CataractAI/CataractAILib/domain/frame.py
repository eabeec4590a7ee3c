"""A video frame from any source, and operations on its image."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.typing import NDArray

from CataractAILib.errors import InputError
from CataractAILib.records import Box

type Size = tuple[int, int]  # width, height
type Rgb = NDArray[np.uint8]  # height × width × 3

MAX_FRAME_SIDE = 8192


@dataclass(frozen=True)
class Frame:
    """One decoded frame."""

    index: int
    time: float  # seconds from the first frame
    rgb: Rgb
    render: Callable[[Size], Rgb] | None = field(default=None, repr=False)  # resizes the original of a scaled `rgb`

    @property
    def size(self) -> Size:
        return self.rgb.shape[1], self.rgb.shape[0]

    def render_at_size(self, size: Size) -> Rgb:
        """Return the image at `size`, from the full-resolution original if there is one."""
        return resize_image(self.rgb, size) if self.render is None or size == self.size else self.render(size)


def resize_image(rgb: Rgb, size: Size) -> Rgb:
    """Resize by area interpolation. An image that already has `size` is not copied."""
    return rgb if (rgb.shape[1], rgb.shape[0]) == size else cv2.resize(rgb, size, interpolation=cv2.INTER_AREA)


def crop_rgb(rgb: Rgb, box: Box, frame_size: Size) -> Rgb:
    """Return a view of `box`, which is in pixels of `frame_size`; `rgb` is the whole frame at any scale."""
    x0, x1 = (round(x * rgb.shape[1] / frame_size[0]) for x in box[::2])
    y0, y1 = (round(y * rgb.shape[0] / frame_size[1]) for y in box[1::2])
    return rgb[y0 : max(y1, y0 + 1), x0 : max(x1, x0 + 1)]


def get_decode_size(frame_size: Size, box: Box, crop_size: Size) -> Size:
    """Return the size to decode whole frames at, so that `crop_rgb` gives `box` at about `crop_size`.

    A frame that this would enlarge past `frame_size` and a megapixel keeps `frame_size`.
    """
    width = round(frame_size[0] * crop_size[0] / (box[2] - box[0]))
    height = round(frame_size[1] * crop_size[1] / (box[3] - box[1]))
    return frame_size if width * height > max(frame_size[0] * frame_size[1], 1_000_000) else (width, height)


def compute_fit_size(size: Size, max_side: int) -> Size:
    """Scale `size` so that its longer side is `max_side`, rounded to even numbers for video encoders."""
    width, height = (max(2, 2 * round(side * max_side / max(size) / 2)) for side in size)
    return width, height


def select_evenly[T](items: Sequence[T], count: int) -> list[T]:
    """Return the middle item of each of `count` equal parts of `items`, or all of fewer."""
    count = min(count, len(items))
    return [items[(2 * index + 1) * len(items) // (2 * count)] for index in range(count)]


def validate_frame_size(size: Size, source: object) -> None:
    """Raise `InputError`, naming `source`, if a side of `size` exceeds `MAX_FRAME_SIDE`."""
    if max(size) > MAX_FRAME_SIDE:
        raise InputError(
            f"{source}: frames of {size[0]}×{size[1]} exceed the limit of {MAX_FRAME_SIDE} pixels per side"
        )
