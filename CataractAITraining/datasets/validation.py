"""Validates a frame's labels against its image before training starts."""

from dataclasses import replace
from math import isfinite

from CataractAILib.errors import InputError
from CataractAILib.records import Point
from CataractAITraining.datasets.labels import UNIT_SIZE, UNKNOWN_SIZE, LabeledFrame, LabeledObject

_MAX_OVERHANG = 0.005  # of the frame's side: drawing tools and rounding leave a box this far outside


def fit_to_image(frame: LabeledFrame, size: tuple[int, int]) -> LabeledFrame:
    """Return `frame` in the pixel coordinates of its image, whose actual size is `size`."""
    if frame.size == UNIT_SIZE:
        return replace(frame, size=size, objects=tuple(_scale_object(item, size) for item in frame.objects))
    if frame.size not in (size, UNKNOWN_SIZE):
        raise InputError(
            f"{frame.origin}: labeled at {frame.size[0]}×{frame.size[1]}, but {frame.image} is {size[0]}×{size[1]}"
        )
    return replace(frame, size=size)


def clip_to_frame(item: LabeledObject, size: tuple[int, int]) -> LabeledObject:
    """Clip the box to `size`. An empty box, or one that extends too far outside, raises `InputError`.

    An object with an outline may extend past the edge, as a complete ellipse does.
    """
    x0, y0, x1, y1 = item.box
    description = f"{item.origin}: the box of {item.name}, [{x0:g}, {y0:g}, {x1:g}, {y1:g}],"
    if not (all(map(isfinite, item.box)) and x0 < x1 and y0 < y1):
        raise InputError(f"{description} has no area")
    if size == UNKNOWN_SIZE:
        return item
    width, height = size
    box = max(x0, 0.0), max(y0, 0.0), min(x1, width), min(y1, height)
    overhang = max(-x0 / width, -y0 / height, x1 / width - 1, y1 / height - 1)
    if box[0] >= box[2] or box[1] >= box[3] or (overhang > _MAX_OVERHANG and not item.polygons):
        raise InputError(f"{description} is outside its {width}×{height} frame")
    return replace(item, box=box)


def _scale_object(item: LabeledObject, size: tuple[int, int]) -> LabeledObject:
    def scale(point: Point) -> Point:
        return point[0] * size[0], point[1] * size[1]

    polygons = item.polygons and tuple(tuple(map(scale, polygon)) for polygon in item.polygons)
    return replace(item, box=(*scale(item.box[:2]), *scale(item.box[2:])), polygons=polygons)
