"""The format-independent types of labeled frames. Coordinates are pixels, with the origin at the top left."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import cv2
import numpy as np

from CataractAILib.core.constants import SIX_TOOLS, TOOL_NAMES
from CataractAILib.formats.video.image_sequence import read_image
from CataractAILib.records import Box, FrameRecord, Point

LENS = "lens"
LIMBUS = "limbus"
CLASS_NAMES = (*TOOL_NAMES, LENS, LIMBUS)

# Placeholder sizes for formats that state none, used until the image is resolved.
UNKNOWN_SIZE = (0, 0)
UNIT_SIZE = (1, 1)  # coordinates are fractions of the width and height

type Polygon = tuple[Point, ...]


@dataclass(frozen=True)
class LabeledObject:
    """One tool, lens or limbus in a frame."""

    name: str
    box: Box
    polygons: tuple[Polygon, ...] | None = None  # the outline; several polygons if it is partly occluded
    tip: Point | None = None
    origin: str = field(default="", compare=False)  # the file and row, for messages


@dataclass(frozen=True)
class LabeledFrame:
    """An image and the objects labeled in it."""

    image: Path
    size: tuple[int, int]  # width, height
    objects: tuple[LabeledObject, ...]
    video: str | None = None
    participant: str | None = None
    mm_per_pixel: float | None = None
    origin: str = field(default="", compare=False)

    @property
    def tools(self) -> tuple[LabeledObject, ...]:
        return tuple(item for item in self.objects if item.name in TOOL_NAMES)

    def find_object(self, name: str) -> LabeledObject | None:
        """Return the first object of class `name`, if any."""
        return next((item for item in self.objects if item.name == name), None)

    def read_rgb(self) -> np.ndarray:
        return read_image(self.image)


def create_outlined_object(name: str, polygons: Sequence[Sequence[Sequence[float]]], origin: str) -> LabeledObject:
    """Create an object from its outline. Its box is the outline's bounding box."""
    outline = tuple(tuple((float(x), float(y)) for x, y in polygon) for polygon in polygons)
    xs, ys = zip(*(point for polygon in outline for point in polygon), strict=True)
    return LabeledObject(name, (min(xs), min(ys), max(xs), max(ys)), outline, origin=origin)


def create_rotated_box(name: str, box: Box, degrees: float, origin: str) -> LabeledObject:
    """Create the object that `box` outlines once it is rotated clockwise about its center, as CVAT stores it."""
    if not degrees:
        return LabeledObject(name, box, origin=origin)
    x0, y0, x1, y1 = box
    corners = cv2.boxPoints((((x0 + x1) / 2, (y0 + y1) / 2), (x1 - x0, y1 - y0), degrees))
    return create_outlined_object(name, [corners.tolist()], origin)


def merge_tool_outlines(objects: Sequence[LabeledObject]) -> tuple[LabeledObject, ...]:
    """Merge the outlines of each named tool, such as the two arms of open forceps. A frame has at most one of each."""
    merged: dict[str | int, LabeledObject] = {}
    for index, item in enumerate(objects):
        key = item.name if item.name in SIX_TOOLS and item.polygons else index
        first = merged.setdefault(key, item)
        if first is not item:
            polygons = (first.polygons or ()) + (item.polygons or ())
            merged[key] = replace(create_outlined_object(item.name, polygons, first.origin), tip=first.tip or item.tip)
    return tuple(merged.values())


def convert_record_to_labels(
    record: FrameRecord, image: Path = Path(), video: str | None = None, participant: str | None = None
) -> LabeledFrame:
    """Convert a frame record, from the simulator's ground truth or a model's prediction, to labels."""
    regions = ((LENS, record.lens), (LIMBUS, record.limbus))
    objects = [LabeledObject(name, region.box) for name, region in regions if region is not None]
    objects += [LabeledObject(tool.name, tool.box, tip=tool.tip) for tool in record.tools]
    scale = None if record.eye is None else record.eye.mm_per_pixel
    return LabeledFrame(image, (record.width, record.height), tuple(objects), video, participant, scale)
