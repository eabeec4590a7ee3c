"""Decoding of the contents of OpenIGTLink messages into samples."""

import math
import struct
from collections.abc import Callable

import numpy as np
import pyigtl

from CataractAILib.domain.frame import MAX_FRAME_SIDE
from CataractAILib.domain.poses import is_measurement
from CataractAILib.domain.samples import ImageSample, PoseSample, TextSample
from CataractAILib.domain.transform_names import sanitize_transform_name
from CataractAILib.formats.pixel_conversion import convert_to_rgb
from CataractAILib.streaming.igtl.wire import IMAGE_HEADER, STATUS_KEY, Message, MessageError, decode_text

type DecodedSample = ImageSample | PoseSample | TextSample

_TDATA_ELEMENT = struct.Struct(">20s2x48s")
_PYIGTL_POSITION = struct.Struct(">100x7f24x")  # pyigtl departs from the protocol's layout, and sends w first.
_STATUS_HEADER = struct.Struct(">Hq20s")
_STATUS_OK = 1
_BIG_ENDIAN = 1
_MAX_NAME_LENGTH = 200


def decode_message(message: Message) -> list[DecodedSample]:
    """Return the samples in `message`.

    Raises:
        MessageError: The type is unsupported, or the content is malformed.
    """
    if message.type == "VIDEO":
        raise MessageError(
            "compressed_video",
            'it sends compressed VIDEO; in the PLUS configuration, set <Message Type="IMAGE" /> '
            "and list the stream under <ImageNames> in place of <VideoNames>",
        )
    if message.type not in _DECODERS:
        raise MessageError("unknown_type")
    try:
        return _DECODERS[message.type](message)
    except (struct.error, ValueError, KeyError) as error:
        raise MessageError("corrupt_image" if message.type == "IMAGE" else "corrupt_message") from error


def _decode_image(message: Message) -> list[DecodedSample]:
    if not len(message.content):
        raise MessageError("empty_image")
    _, channels, scalar_type, endian, _, width, height, depth, *_ = IMAGE_HEADER.unpack_from(message.content)
    if 0 in (channels, width, height, depth):
        raise MessageError("empty_image")
    byte_order = ">" if endian == _BIG_ENDIAN else "<"
    dtype = np.dtype(pyigtl.ImageMessage.scalar_types[scalar_type]).newbyteorder(byte_order)
    pixels = np.frombuffer(message.content[IMAGE_HEADER.size :], dtype).reshape(depth, height, width, channels)
    if depth == 1:
        image = pixels[0]
    elif channels == 1 and width <= 4:  # pyigtl sends this shape for an array that lacks the leading axis.
        image = pixels[..., 0]
    else:
        raise MessageError("volume_image", f"{message.device} is a 3-D volume, not video")
    if not 2 <= min(image.shape[:2]) <= max(image.shape[:2]) <= MAX_FRAME_SIDE:
        raise MessageError("corrupt_image", f"a frame's sides must be 2 to {MAX_FRAME_SIDE} pixels")
    return [ImageSample(message.device, message.timestamp, convert_to_rgb(image))]


def _decode_transform(message: Message) -> list[DecodedSample]:
    return [_create_pose(message, message.device, _unpack_matrix(message.content))]


def _decode_position(message: Message) -> list[DecodedSample]:
    if len(message.content) == _PYIGTL_POSITION.size:
        x, y, z, w, *vector = _PYIGTL_POSITION.unpack(message.content)
        quaternion = [*vector, w]
    else:
        x, y, z, *quaternion = struct.unpack(f">{len(message.content) // 4}f", message.content)
    matrix = np.eye(4)
    matrix[:3] = np.column_stack([_convert_quaternion(quaternion), (x, y, z)])
    return [_create_pose(message, message.device, matrix)]


def _decode_tracking_data(message: Message) -> list[DecodedSample]:
    elements = _TDATA_ELEMENT.iter_unpack(message.content)
    return [_create_pose(message, decode_text(name), _unpack_matrix(data)) for name, data in elements]


def _decode_string(message: Message) -> list[DecodedSample]:
    _, length = struct.unpack_from(">HH", message.content)
    return [TextSample(message.device, message.timestamp, decode_text(message.content[4 : 4 + length]))]


def _decode_status(message: Message) -> list[DecodedSample]:
    code, _, name = _STATUS_HEADER.unpack_from(message.content)
    if code == _STATUS_OK:  # PLUS's keep-alive
        return []
    detail = decode_text(message.content[_STATUS_HEADER.size :])
    return [TextSample(message.device, message.timestamp, f"status {code}: {decode_text(name)} {detail}".strip())]


def _create_pose(message: Message, device: str, matrix: np.ndarray) -> PoseSample:
    is_valid = message.metadata.get(STATUS_KEY, "OK").upper() == "OK" and is_measurement(matrix)
    name = sanitize_transform_name(device[:_MAX_NAME_LENGTH])
    return PoseSample(name, message.timestamp, matrix if is_valid else None)


def _unpack_matrix(data: bytes | memoryview) -> np.ndarray:
    matrix = np.eye(4)
    matrix[:3] = np.reshape(struct.unpack(">12f", data), (4, 3)).T
    return matrix


def _convert_quaternion(quaternion: list[float]) -> np.ndarray:
    """Return the rotation matrix of (x, y, z, w). The protocol lets a sender omit w, or all four components."""
    if len(quaternion) in (0, 3):
        scalar_part = math.sqrt(max(0.0, 1 - math.hypot(*quaternion) ** 2))
        quaternion = [*(quaternion or (0, 0, 0)), scalar_part]
    norm = math.hypot(*quaternion) or math.nan
    x, y, z, w = (component / norm for component in quaternion)
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return np.eye(3) + 2 * w * cross + 2 * cross @ cross


_DECODERS: dict[str, Callable[[Message], list[DecodedSample]]] = {
    "IMAGE": _decode_image,
    "TRANSFORM": _decode_transform,
    "POSITION": _decode_position,
    "TDATA": _decode_tracking_data,
    "STRING": _decode_string,
    "STATUS": _decode_status,
    "RTS_TDATA": lambda _: [],  # the reply to the handshake's STT_TDATA
}
