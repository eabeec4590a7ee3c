"""The wire format of an OpenIGTLink message: its header, checksum and version 2 metadata."""

import struct
from collections.abc import Mapping
from dataclasses import dataclass

import anycrc

HEADER = struct.Struct(">H12s20sIIQQ")
IMAGE_HEADER = struct.Struct(">HBBBB3H12f3H3H")
MAX_BODY_BYTES = 128 << 20  # An 8K frame is 95 MB.
LONG_NAME_KEY = "IGTL_DEVICE_NAME"
STATUS_KEY = "TransformStatus"

_EXTENDED_HEADER = struct.Struct(">HHII")
_METADATA_ENTRY = struct.Struct(">HHI")
_UTF8 = 106
_CRC64 = anycrc.Model("CRC64-ECMA-182")


class MessageError(Exception):
    """An unusable message. `kind` and `message` become the fields of a `StreamError`."""

    def __init__(self, kind: str, message: str | None = None) -> None:
        super().__init__(message or kind)
        self.kind = kind
        self.message = message


@dataclass(frozen=True)
class MessageHeader:
    """The fixed-size header that precedes every message body."""

    version: int
    type: str
    device: str
    timestamp: float
    body_size: int
    crc: int


@dataclass(frozen=True)
class Message:
    """A verified message, whose content is not yet decoded."""

    type: str
    device: str
    timestamp: float
    content: memoryview
    metadata: dict[str, str]


def parse_header(data: bytes | memoryview) -> MessageHeader:
    """Parse and validate a header. After a `MessageError`, the offset of the next message is unknown."""
    version, raw_type, raw_device, seconds, fraction, body_size, crc = HEADER.unpack(data)
    message_type = decode_text(raw_type)
    if not 1 <= version <= 3 or not message_type.isidentifier():
        raise MessageError("garbled_stream", "what it sends is not OpenIGTLink; check the port")
    if body_size > MAX_BODY_BYTES:
        raise MessageError(
            "oversized_message",
            f"refused a message over the limit of {MAX_BODY_BYTES >> 20} MB; lower FrameSize in PLUS",
        )
    return MessageHeader(version, message_type, decode_text(raw_device), seconds + fraction / 2**32, body_size, crc)


def unpack_message(header: MessageHeader, body: memoryview) -> Message:
    """Verify the checksum of `body`, and separate its content from its metadata."""
    if header.crc and _CRC64.calc(body) != header.crc:  # Some senders compute no checksum, and send zero.
        raise MessageError("bad_checksum")
    try:
        content, metadata = _split_body(body) if header.version > 1 and len(body) else (body, {})
    except (struct.error, ValueError) as error:
        raise MessageError("corrupt_message") from error
    return Message(header.type, metadata.get(LONG_NAME_KEY) or header.device, header.timestamp, content, metadata)


def pack_message(
    message_type: str, device: str, timestamp: float, content: bytes, metadata: Mapping[str, str] | None = None
) -> bytes:
    """Serialize a message, with header version 1 if `metadata` is None and version 2 otherwise.

    pyigtl's checksum is too slow for video frames, so this function replaces its packing.
    """
    parts = [content] if metadata is None else _wrap_content(content, metadata)
    crc = 0
    for part in parts:
        crc = _CRC64.calc(part, crc)
    seconds, fraction = divmod(round(timestamp * 2**32), 2**32)
    version = 1 if metadata is None else 2
    body_size = sum(map(len, parts))
    header = HEADER.pack(version, message_type.encode(), device.encode(), seconds, fraction, body_size, crc)
    return b"".join([header, *parts])


def decode_text(data: bytes | memoryview) -> str:
    """Decode a null-terminated UTF-8 field."""
    return bytes(data).partition(b"\0")[0].decode(errors="replace").strip()


def _wrap_content(content: bytes, metadata: Mapping[str, str]) -> list[bytes]:
    """Return the parts of a version 2 body: the extended header, `content` and the metadata."""
    pairs = [(key.encode(), value.encode()) for key, value in metadata.items()]
    entries = b"".join(_METADATA_ENTRY.pack(len(key), _UTF8, len(value)) for key, value in pairs)
    index = struct.pack(">H", len(pairs)) + entries
    strings = b"".join(key + value for key, value in pairs)
    return [_EXTENDED_HEADER.pack(_EXTENDED_HEADER.size, len(index), len(strings), 0), content, index + strings]


def _split_body(body: memoryview) -> tuple[memoryview, dict[str, str]]:
    content_start, index_size, strings_size, _ = _EXTENDED_HEADER.unpack_from(body)
    content_end = len(body) - index_size - strings_size
    if not _EXTENDED_HEADER.size <= content_start <= content_end:
        raise ValueError(
            f"extended header size {content_start} and metadata size {index_size + strings_size} "
            f"are inconsistent with body size {len(body)}"
        )
    metadata = {}
    offset = content_end + index_size
    for key_size, _, value_size in _METADATA_ENTRY.iter_unpack(body[content_end + 2 : offset]):
        key_end = offset + key_size
        metadata[decode_text(body[offset:key_end])] = decode_text(body[key_end : key_end + value_size])
        offset = key_end + value_size
    return body[content_start:content_end], metadata
