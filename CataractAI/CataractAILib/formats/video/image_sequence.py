"""Reads a directory of numbered images as a video."""

import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from CataractAILib.domain.frame import (
    MAX_FRAME_SIDE,
    Frame,
    Rgb,
    Size,
    resize_image,
    select_evenly,
    validate_frame_size,
)
from CataractAILib.errors import InputError

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp")
ASSUMED_FPS = 30.0


def sort_naturally(paths: Iterable[Path]) -> list[Path]:
    """Sort as 1, 2, 10 and not 1, 10, 2. Hidden files, such as those that macOS adds on a shared drive, are dropped."""

    def get_sort_key(path: Path) -> list[int | str]:
        parts = re.split(r"([0-9]+)", path.name.casefold())
        return [int(part) if index % 2 else part for index, part in enumerate(parts)]

    return sorted((path for path in paths if not path.name.startswith(".")), key=get_sort_key)


def list_images(directory: Path) -> list[Path]:
    """Return the image files in `directory`, in natural order."""
    return sort_naturally(path for path in directory.iterdir() if path.suffix.lower() in IMAGE_SUFFIXES)


def read_image(path: Path) -> Rgb:
    """Decode an image file as RGB, with its EXIF orientation applied."""
    content = np.fromfile(path, np.uint8)  # OpenCV cannot open every path on Windows
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as header:
            validate_frame_size(header.size, path)
        bgr = cv2.imdecode(content, cv2.IMREAD_COLOR)
    except Image.DecompressionBombError as error:
        raise InputError(f"{path}: exceeds the limit of {MAX_FRAME_SIDE} pixels per side") from error
    except (OSError, ValueError):
        bgr = None
    if bgr is None:
        raise InputError(f"{path}: not an image that can be read")
    return cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)


class ImageSequenceReader:
    """Reads a directory of images. `VideoReader` describes the attributes and methods."""

    setup = None
    date = None

    def __init__(self, directory: Path, fps: float | None) -> None:
        self._image_paths = list_images(directory)
        if not self._image_paths:
            raise InputError(f"{directory}: holds no images ({', '.join(IMAGE_SUFFIXES)})")
        self.fps = fps
        self.has_timestamps = fps is not None
        self._effective_fps = fps or ASSUMED_FPS
        self.notes = (
            [] if fps else [f"Pictures carry no times: {ASSUMED_FPS:g} a second was assumed. Set it with --fps."]
        )
        self.duration: float | None = len(self._image_paths) / self._effective_fps
        self.size = Frame(0, 0, read_image(self._image_paths[0])).size

    def sample_frames(self, count: int, size: Size, start: float, end: float) -> Iterator[Rgb]:
        paths = [path for index, path in enumerate(self._image_paths) if start <= index / self._effective_fps < end]
        for path in select_evenly(paths, count):
            with suppress(InputError):  # `read_frames` reports damage
                yield resize_image(read_image(path), size)

    def read_frames(self, size: Size, start: float, end: float) -> Iterator[Frame]:
        timed_paths = [(round(index / self._effective_fps, 6), path) for index, path in enumerate(self._image_paths)]
        for index, (time, path) in enumerate(item for item in timed_paths if start <= item[0] < end):
            try:
                rgb = read_image(path)
            except InputError:
                if path != self._image_paths[-1]:
                    raise
                self.notes.append("The last picture is cut off, and was left out.")
                return
            if rgb.shape[1::-1] != self.size:
                raise InputError(
                    f"{path}: its size is {rgb.shape[1]}×{rgb.shape[0]}, "
                    f"but the first image is {self.size[0]}×{self.size[1]}"
                )
            yield Frame(index, time, resize_image(rgb, size), partial(resize_image, rgb))
