"""Parses the text header of a MetaImage or NRRD sequence file."""

import codecs
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from CataractAILib.errors import InputError
from CataractAILib.formats.sequence.frame_fields import FrameFields

_FRAME_PREFIX = "Seq_Frame"
_MAX_LINE_BYTES = 1 << 24  # Slicer lists every frame's time on one line


@dataclass
class SequenceHeader:
    """The file-level fields, the per-frame fields and the offset of the pixel data."""

    path: Path
    is_nrrd: bool
    fields: dict[str, str] = field(default_factory=dict)
    frames: FrameFields = field(default_factory=FrameFields)
    data_offset: int = 0


def read_header(path: Path, *, with_frames: bool = True) -> SequenceHeader:
    """Parse the header. If `with_frames` is false, stop at the first per-frame field."""
    try:
        with path.open("rb") as file:
            header = SequenceHeader(path, is_nrrd=file.read(4) == b"NRRD")
            file.seek(0)
            for line_number, key, value in _iter_entries(file, header):
                if not key.startswith(_FRAME_PREFIX):
                    header.fields[key] = value.strip()
                elif with_frames:
                    _add_frame_field(header, line_number, key, value)
                else:
                    break
            header.data_offset = file.tell()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    return header


def _iter_entries(file: BinaryIO, header: SequenceHeader) -> Iterator[tuple[int, str, str]]:
    separator = ":" if header.is_nrrd else "="
    for line_number, raw_line in enumerate(iter(lambda: file.readline(_MAX_LINE_BYTES), b""), start=1):
        line = raw_line.removeprefix(codecs.BOM_UTF8).decode(errors="replace")
        key, found_separator, value = line.partition(separator)
        if header.is_nrrd and line.isspace():
            return
        if line.isspace() or line.startswith(("#", "NRRD")):
            continue
        key = key.strip()
        if not line.endswith("\n") and key != "ElementDataFile" and header.fields:
            break
        if not found_separator:
            raise InputError(f"{header.path}, line {line_number}: damaged, or not a PLUS or Slicer sequence file")
        yield line_number, key, value.removeprefix("=")
        if key == "ElementDataFile":
            return
    if not (header.is_nrrd and "data file" in header.fields):
        raise InputError(f"{header.path}: cut off before the end of its header, or not a sequence file")


def _add_frame_field(header: SequenceHeader, line_number: int, key: str, value: str) -> None:
    frame_index, _, name = key.removeprefix(_FRAME_PREFIX).partition("_")
    try:
        header.frames.add_field(int(frame_index), name, value)
    except (ValueError, OverflowError) as error:
        raise InputError(f"{header.path}, line {line_number}: cannot read {key} ({error})") from error
