"""Streams the images of a sequence file, since a few minutes of raw video do not fit in memory."""

import io
import math
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from CataractAILib.domain.frame import validate_frame_size
from CataractAILib.errors import InputError
from CataractAILib.formats.sequence.header import SequenceHeader

MAX_READ_BYTES = 1 << 30

_TYPE_NAMES_BY_DTYPE = {
    "u1": ("met_uchar", "uchar", "unsigned char", "uint8", "uint8_t"),
    "i1": ("met_char", "signed char", "int8", "int8_t"),
    "u2": ("met_ushort", "ushort", "unsigned short", "uint16", "uint16_t"),
    "i2": ("met_short", "short", "signed short", "int16", "int16_t"),
    "u4": ("met_uint", "uint", "unsigned int", "uint32", "uint32_t"),
    "i4": ("met_int", "int", "signed int", "int32", "int32_t"),
    "f4": ("met_float", "float"),
    "f8": ("met_double", "double"),
}
_SPATIAL_KINDS = ("domain", "space")
_LIST_KINDS = ("list", "time")


@dataclass(frozen=True)
class ImageLayout:
    """The dimensions and the encoding of the pixel data."""

    width: int
    height: int
    depth: int
    channels: int
    frame_count: int
    type_name: str
    is_big_endian: bool
    is_compressed: bool
    data_file: str | None
    is_interleaved: bool = False  # Slicer's older files keep each pixel's values from all frames together

    @property
    def is_video(self) -> bool:
        return min(self.width, self.height) >= 2 and min(self.channels, self.frame_count) >= 1


def read_layout(header: SequenceHeader) -> ImageLayout:
    """Return the layout that `header` describes."""
    try:
        return _parse_nrrd_layout(header.fields) if header.is_nrrd else _parse_metaimage_layout(header.fields)
    except (KeyError, ValueError, IndexError) as error:
        raise InputError(f"{header.path}: its header does not describe the images ({error})") from error


def read_images(header: SequenceHeader) -> Iterator[np.ndarray]:
    """Yield each image as a (height, width, channels) array. A truncated file yields its complete images."""
    layout = read_layout(header)
    dtype = _resolve_dtype(header.path, layout)
    shape = (layout.height, layout.width, layout.frame_count if layout.is_interleaved else layout.channels)
    byte_count = math.prod(shape) * dtype.itemsize
    if byte_count > MAX_READ_BYTES:
        raise InputError(f"{header.path}: needs {byte_count >> 20} MB at once; the limit is {MAX_READ_BYTES >> 20} MB")
    # Only the name is used, so that a header cannot point outside its own directory.
    path = header.path.with_name(Path(layout.data_file).name or "?") if layout.data_file else header.path
    try:
        with path.open("rb") as file:
            file.seek(0 if layout.data_file else header.data_offset)
            stream = io.BufferedReader(_DecompressingReader(file)) if layout.is_compressed else file
            for _ in range(1 if layout.is_interleaved else layout.frame_count):
                if len(data := stream.read(byte_count)) < byte_count:
                    return
                block = np.frombuffer(data, dtype).reshape(shape)
                yield from np.moveaxis(block, 2, 0)[..., None] if layout.is_interleaved else [block]
    except (zlib.error, OSError, ValueError) as error:
        raise InputError(f"{header.path}: its images are missing or damaged ({error})") from error


def _resolve_dtype(path: Path, layout: ImageLayout) -> np.dtype:
    if not layout.is_video:
        raise InputError(f"{path}: holds no video; for its poses, use `cataractai motion`")
    validate_frame_size((layout.width, layout.height), path)
    if layout.depth != 1:
        raise InputError(f"{path}: holds 3-D volumes, not video")
    for code, names in _TYPE_NAMES_BY_DTYPE.items():
        if layout.type_name.lower().removesuffix("_array") in names:
            return np.dtype((">" if layout.is_big_endian else "<") + code)
    raise InputError(f"{path}: cannot read pixels of type {layout.type_name}")


def _parse_metaimage_layout(fields: dict[str, str]) -> ImageLayout:
    width, height, *other_sizes = map(int, fields["DimSize"].split())
    return ImageLayout(
        width,
        height,
        depth=math.prod(other_sizes[:-1]),
        channels=int(fields.get("ElementNumberOfChannels", 1)),
        frame_count=other_sizes[-1] if other_sizes else 1,
        type_name=fields["ElementType"],
        is_big_endian=fields.get("BinaryDataByteOrderMSB", "").lower() == "true",
        is_compressed=fields.get("CompressedData", "").lower() == "true",
        data_file=None if fields["ElementDataFile"].upper() == "LOCAL" else fields["ElementDataFile"],
    )


def _parse_nrrd_layout(fields: dict[str, str]) -> ImageLayout:
    if fields["encoding"] not in ("raw", "gz", "gzip"):
        raise ValueError(f"encoding {fields['encoding']}; save it raw or with gzip")
    axes = list(zip(fields["kinds"].split(), map(int, fields["sizes"].split()), strict=True))
    width, height, *depths = (size for kind, size in axes if kind in _SPATIAL_KINDS)
    frame_count = axes[-1][1] if axes[-1][0] in _LIST_KINDS else None
    leading_size = 1 if axes[0][0] in _SPATIAL_KINDS else axes[0][1]
    is_interleaved = frame_count is None and axes[0][0] in _LIST_KINDS
    if is_interleaved:
        frame_count = leading_size
    elif frame_count is None:
        frame_count = 1
    return ImageLayout(
        width,
        height,
        depth=math.prod(depths),
        channels=1 if is_interleaved else leading_size,
        frame_count=frame_count,
        type_name=fields["type"],
        is_big_endian=fields.get("endian") == "big",
        is_compressed=fields["encoding"] != "raw",
        data_file=fields.get("data file"),
        is_interleaved=is_interleaved,
    )


class _DecompressingReader(io.RawIOBase):
    """Decompresses concatenated zlib or gzip streams. PLUS starts a new stream each time it appends frames."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._decompressor = zlib.decompressobj(zlib.MAX_WBITS | 32)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        while True:
            pending = self._decompressor.unused_data or self._decompressor.unconsumed_tail or self._file.read(1 << 16)
            if self._decompressor.eof:
                self._decompressor = zlib.decompressobj(zlib.MAX_WBITS | 32)
            data = self._decompressor.decompress(pending, len(buffer))
            if data or not pending:
                buffer[: len(data)] = data
                return len(data)
