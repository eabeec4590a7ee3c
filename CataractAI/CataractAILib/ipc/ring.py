"""A memory-mapped ring buffer that carries frames and their metadata between Slicer and the engine.

There is one writer, which never waits. It clears a slot's sequence number before rewriting the slot and sets it
afterwards, so a reader that finds the same number before and after its copy has a complete frame.
"""

import mmap
import struct
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from CataractAILib.errors import InputError
from CataractAILib.ipc.serialization import Message, decode_message, encode_message

MAX_DISPLAY_PIXELS = 1920 * 1200  # larger frames are downscaled for display
_MAX_METADATA_BYTES = 64 * 1024
_RING_HEADER = struct.Struct("<QQQ")  # latest sequence number, slot count, maximum pixels per slot
_SLOT_HEADER = struct.Struct("<QQQQ")  # sequence number, width, height, metadata size
_SEQUENCE_NUMBER = struct.Struct("<Q")


@dataclass(frozen=True)
class RingFrame[MetadataT: Message]:
    """A copy of one slot."""

    sequence: int
    rgb: np.ndarray
    metadata: MetadataT


class FrameRing[MetadataT: Message]:
    """One end of an existing ring, whose frames carry a `metadata_type` message."""

    def __init__(self, path: Path | str, metadata_type: type[MetadataT]) -> None:
        self.path = Path(path)
        self._metadata_type = metadata_type
        with self.path.open("r+b") as file:
            self._memory = mmap.mmap(file.fileno(), 0)
        _, self._slot_count, self._max_pixels = _RING_HEADER.unpack_from(self._memory)
        self._last_read_sequence = 0

    def write(self, rgb: np.ndarray, metadata: MetadataT) -> None:
        """Write a frame over the oldest slot."""
        height, width = rgb.shape[:2]
        encoded = encode_message(metadata).encode()
        if width * height > self._max_pixels:
            raise InputError(f"a frame of {width}×{height} is larger than this trial's first frames; start a new trial")
        if len(encoded) > _MAX_METADATA_BYTES:
            raise InputError(f"frame metadata of {len(encoded)} bytes exceeds the limit of {_MAX_METADATA_BYTES}")
        sequence = self._read_latest_sequence() + 1
        slot_offset = self._compute_slot_offset(sequence)
        metadata_offset = slot_offset + _SLOT_HEADER.size
        _SLOT_HEADER.pack_into(self._memory, slot_offset, 0, width, height, len(encoded))
        self._memory[metadata_offset : metadata_offset + len(encoded)] = encoded
        self._get_image_view(slot_offset, width, height)[:] = rgb
        _SEQUENCE_NUMBER.pack_into(self._memory, slot_offset, sequence)
        _SEQUENCE_NUMBER.pack_into(self._memory, 0, sequence)

    def read_latest(self) -> RingFrame[MetadataT] | None:
        """Return the latest frame, skipping older unread ones, or None if there is no new frame. For display."""
        return self._read(self._read_latest_sequence())

    def read_next(self) -> RingFrame[MetadataT] | None:
        """Return the oldest unread frame that has not been overwritten, or None. For recording."""
        oldest_sequence = self._read_latest_sequence() - self._slot_count + 2
        return self._read(max(self._last_read_sequence + 1, oldest_sequence))

    def close(self) -> None:
        """Unmap the ring and remove its file. Both ends try, since on Windows only the last one to close it can."""
        self._memory.close()
        with suppress(OSError):
            self.path.unlink()
            self.path.parent.rmdir()

    def _read(self, sequence: int) -> RingFrame[MetadataT] | None:
        slot_offset = self._compute_slot_offset(sequence)
        slot_sequence, width, height, metadata_size = _SLOT_HEADER.unpack_from(self._memory, slot_offset)
        if sequence <= self._last_read_sequence or slot_sequence != sequence:
            return None
        metadata_offset = slot_offset + _SLOT_HEADER.size
        encoded = self._memory[metadata_offset : metadata_offset + metadata_size]
        rgb = self._get_image_view(slot_offset, width, height).copy()
        if _SEQUENCE_NUMBER.unpack_from(self._memory, slot_offset)[0] != sequence:
            return None
        self._last_read_sequence = sequence
        return RingFrame(sequence, rgb, decode_message(encoded, self._metadata_type))

    def _read_latest_sequence(self) -> int:
        return _SEQUENCE_NUMBER.unpack_from(self._memory)[0]

    def _compute_slot_offset(self, sequence: int) -> int:
        return _RING_HEADER.size + sequence % self._slot_count * _compute_slot_size(self._max_pixels)

    def _get_image_view(self, slot_offset: int, width: int, height: int) -> np.ndarray:
        image_offset = slot_offset + _SLOT_HEADER.size + _MAX_METADATA_BYTES
        return np.frombuffer(self._memory, np.uint8, width * height * 3, image_offset).reshape(height, width, 3)


@contextmanager
def create_ring[MetadataT: Message](
    metadata_type: type[MetadataT], *, slot_count: int = 4, max_pixels: int = MAX_DISPLAY_PIXELS
) -> Iterator[FrameRing[MetadataT]]:
    """Create a ring in a directory that only this user can read. The other process opens it by its `path`."""
    with tempfile.TemporaryDirectory(prefix="cataractai-", ignore_cleanup_errors=True) as directory:
        path = Path(directory, "ring")
        with path.open("xb") as file:
            file.write(_RING_HEADER.pack(0, slot_count, max_pixels))
            file.truncate(_RING_HEADER.size + slot_count * _compute_slot_size(max_pixels))
        with closing(FrameRing(path, metadata_type)) as ring:
            yield ring


def _compute_slot_size(max_pixels: int) -> int:
    image_size = (max_pixels * 3 + 7) // 8 * 8  # keeps the next slot's header aligned
    return _SLOT_HEADER.size + _MAX_METADATA_BYTES + image_size
