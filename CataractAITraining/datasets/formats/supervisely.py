"""Reads Supervisely's image format: one JSON file per image, named after it."""

import base64
import zlib
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from CataractAILib.errors import InputError
from CataractAITraining.datasets.labels import LabeledFrame, LabeledObject, create_outlined_object

_MAX_BITMAP_BYTES = 50_000_000


def read_supervisely(path: Path, content: dict[str, Any]) -> LabeledFrame:
    """Return the frame of `content`, the parsed JSON of `path`."""
    objects = []
    for row, shape in enumerate(content["objects"], start=1):
        origin = f"{path}, object {row}"
        try:
            if shape.get("geometryType") not in ("point", "line"):
                objects.append(_parse_object(shape, origin))
        except (KeyError, TypeError, ValueError, zlib.error, cv2.error) as error:
            raise InputError(f"{origin}: not a rectangle, a polygon or a bitmap with a classTitle") from error
    size = int(content["size"]["width"]), int(content["size"]["height"])
    return LabeledFrame(Path(path.stem), size, tuple(objects), origin=str(path))


def _parse_object(shape: dict[str, Any], origin: str) -> LabeledObject:
    name = str(shape["classTitle"])
    if shape.get("bitmap"):
        png = zlib.decompressobj().decompress(base64.b64decode(shape["bitmap"]["data"]), _MAX_BITMAP_BYTES)
        mask = cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_GRAYSCALE)
        outlines, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        return create_outlined_object(name, [outline[:, 0] + shape["bitmap"]["origin"] for outline in outlines], origin)
    points = shape["points"]["exterior"]
    outlined = create_outlined_object(name, [points], origin)
    return LabeledObject(name, outlined.box, origin=origin) if len(points) == 2 else outlined
