"""Locates, measures and writes the images that labels refer to."""

import os
from functools import cache
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from CataractAILib.formats.video.image_sequence import IMAGE_SUFFIXES

_TRANSPOSED_ORIENTATIONS = (5, 6, 7, 8)  # EXIF orientations that swap width and height


class ImageResolver:
    """Searches only the conventional directories of each format. A wider search could match another video's frame."""

    def __init__(self, label_file: Path, images: Path | None) -> None:
        label_directory = label_file.parent.absolute()
        split = label_file.stem.removeprefix("instances_")
        self._index_images = cache(_index_images)
        if images is not None:
            self._directories = [images / split, images / label_directory.name, images]
        else:
            bases = (
                label_directory / "images",
                label_directory,
                label_directory.parent / "images",
                label_directory.parent / "img",
            )
            self._directories = [directory for base in bases for directory in (base / split, base)]
            self._directories += [label_directory / "images" / "default", label_directory.parent / split]

    def resolve_path(self, label_path: Path) -> tuple[Path, bool]:
        """Return the image's path and whether it exists. `label_path` may be absolute, relative or without a suffix."""
        label_path = Path(str(label_path).replace("\\", "/"))
        for path in (directory / name for name in (label_path, label_path.name) for directory in self._directories):
            if image_path := self._index_images(path.parent).get(path.name.casefold()):
                return image_path, True
        return label_path, False


def _index_images(directory: Path) -> dict[str, Path]:
    """Return the images in `directory` by case-folded name, both with and without the suffix."""
    names = sorted(os.listdir(directory)) if directory.is_dir() else []  # noqa: PTH208
    image_paths = [directory / name for name in names if name.lower().endswith(IMAGE_SUFFIXES)]
    return {key.casefold(): path for path in image_paths for key in (path.stem, path.name)}


def read_image_size(path: Path) -> tuple[int, int]:
    """Return the width and height as displayed. The file is verified, but not decoded."""
    with Image.open(path) as image:
        is_transposed = (
            image.format != "PNG" and image.getexif().get(ExifTags.Base.Orientation) in _TRANSPOSED_ORIENTATIONS
        )
        image.verify()
        return (image.height, image.width) if is_transposed else image.size


def write_image(path: Path, rgb: np.ndarray) -> None:
    """Save `rgb` in the format that the suffix of `path` names."""
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(rgb).save(path, quality=95, compress_level=1)
