"""Encoding of samples into OpenIGTLink messages, in the form that PLUS sends."""

import struct
import time

import numpy as np
import pyigtl

from CataractAILib.domain.samples import ImageSample, PoseSample, TextSample
from CataractAILib.streaming.igtl.wire import IMAGE_HEADER, LONG_NAME_KEY, STATUS_KEY, pack_message

# Field values of the IMAGE header.
_UINT8 = 3
_LITTLE_ENDIAN = 2
_RAS = 1
_IMAGE_TO_RAS = (-1, 0, 0, 0, -1, 0, 0, 0, 1, 0, 0, 0)  # upright in Slicer's axial view, centered on the origin

_TDATA_INTERVAL_MS = 10


def encode_sample(sample: ImageSample | PoseSample | TextSample, version: int) -> bytes:
    """Encode `sample` with header `version`. A hidden tool gives no bytes in version 1, which cannot mark it."""
    if isinstance(sample, ImageSample):
        content = _encode_image(sample.rgb)
        return pack_message("IMAGE", sample.device, sample.timestamp, content, {} if version > 1 else None)
    if isinstance(sample, TextSample):
        message = pyigtl.StringMessage(sample.text.encode("ascii", "backslashreplace").decode())
    elif sample.matrix is None and version == 1:
        return b""
    else:
        message = pyigtl.TransformMessage(sample.matrix)
    message.device_name = sample.device
    message.timestamp = sample.timestamp
    message.header_version = version
    if version > 1 and isinstance(sample, PoseSample):
        message.metadata[STATUS_KEY] = "OUT_OF_VIEW" if sample.matrix is None else "OK"
        if sample.device.isascii():  # pyigtl packs only ASCII metadata.
            message.metadata[LONG_NAME_KEY] = sample.device
    return bytes(message.pack())


def encode_handshake() -> bytes:
    """Encode the messages that a client sends on connecting.

    PLUS sends tool status and untruncated names only after a version 2 message, and servers send TDATA only on request.
    """
    status = pack_message("STATUS", "CataractAI", time.time(), struct.pack(">Hq20sx", 1, 0, b""), {})
    request = pack_message("STT_TDATA", "CataractAI", time.time(), struct.pack(">i32s", _TDATA_INTERVAL_MS, b""))
    return status + request


def _encode_image(rgb: np.ndarray) -> bytes:
    height, width = rgb.shape[:2]
    size = (width, height, 1)
    header = IMAGE_HEADER.pack(1, 3, _UINT8, _LITTLE_ENDIAN, _RAS, *size, *_IMAGE_TO_RAS, 0, 0, 0, *size)
    return b"".join([header, np.ascontiguousarray(rgb).data])
