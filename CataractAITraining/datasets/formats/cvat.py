"""Reads CVAT XML 1.1, for images and for video, and writes prelabels for it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import cv2

from CataractAILib.core.files import write_json, write_text
from CataractAILib.errors import InputError
from CataractAITraining.datasets.labels import (
    CLASS_NAMES,
    LabeledFrame,
    LabeledObject,
    create_outlined_object,
    create_rotated_box,
)

_PRELABELS_TAG = "cataractai_prelabels"  # marks a prelabel file; CVAT omits it when it exports the corrected labels
_CORNERS = ("xtl", "ytl", "xbr", "ybr")
_SHAPE_TAGS = ("box", "polygon", "ellipse", "mask")


def read_cvat(path: Path, root: Element) -> list[LabeledFrame]:
    """Return the frames of `root`, the parsed XML of `path`. A file of uncorrected prelabels has none."""
    if root.find(f"meta/{_PRELABELS_TAG}") is not None:
        return []
    frames = []
    for image in root.iterfind("image"):
        origin = f"{path}, image {image.attrib['name']}"
        size = int(image.attrib["width"]), int(image.attrib["height"])
        objects = tuple(
            _parse_object(shape.attrib["label"], shape, origin) for shape in image if shape.tag in _SHAPE_TAGS
        )
        frames.append(LabeledFrame(Path(image.attrib["name"]), size, objects, origin=origin))
    return frames + _read_tracked_frames(path, root)


def write_cvat_prelabels(directory: Path, frames: Sequence[LabeledFrame]) -> None:
    """Write the boxes to upload to a CVAT task, and the class list to paste into its label editor."""
    root = Element("annotations")
    SubElement(root, "version").text = "1.1"
    SubElement(SubElement(root, "meta"), _PRELABELS_TAG)
    for frame_index, frame in enumerate(sorted(frames, key=lambda frame: frame.image.name)):
        width, height = map(str, frame.size)
        image = SubElement(root, "image", id=str(frame_index), name=frame.image.name, width=width, height=height)
        for item in frame.objects:
            corners = {corner: f"{value:.1f}" for corner, value in zip(_CORNERS, item.box, strict=True)}
            SubElement(image, "box", corners, label=item.name, source="auto", occluded="0", z_order="0")
    ElementTree.indent(root)
    write_text(directory / "cvat-prelabels.xml", ElementTree.tostring(root, encoding="unicode") + "\n")
    write_json(
        directory / "cvat-classes.json", [{"name": name, "type": "any", "attributes": []} for name in CLASS_NAMES]
    )


def _read_tracked_frames(path: Path, root: Element) -> list[LabeledFrame]:
    if len(root.findall("meta/project/tasks/task")) > 1 and root.find("track") is not None:
        raise InputError(f"{path}: tracks from several videos in one file; export each task on its own")
    objects = defaultdict(list)
    for track in root.iterfind("track"):
        for shape in track:
            if shape.tag in _SHAPE_TAGS and shape.get("outside") != "1":
                frame_index = int(shape.attrib["frame"])
                objects[frame_index].append(_parse_object(track.attrib["label"], shape, f"{path}, frame {frame_index}"))
    width, height = (int(root.findtext(f"meta//original_size/{side}", "0")) for side in ("width", "height"))
    return [
        LabeledFrame(
            Path(f"frame_{frame_index:06d}"),
            (width, height),
            tuple(frame_objects),
            origin=f"{path}, frame {frame_index}",
        )
        for frame_index, frame_objects in sorted(objects.items())
    ]


def _parse_object(name: str, shape: Element, origin: str) -> LabeledObject:
    def parse_attributes(keys: Iterable[str]) -> list[float]:
        return [float(shape.attrib[key]) for key in keys]

    try:
        degrees = float(shape.get("rotation", 0))
        if shape.tag == "polygon":
            points = [[float(value) for value in point.split(",")] for point in shape.attrib["points"].split(";")]
            return create_outlined_object(name, [points], origin)
        if shape.tag == "mask":
            x, y, width, height = parse_attributes(("left", "top", "width", "height"))
            return LabeledObject(name, (x, y, x + width, y + height), origin=origin)
        if shape.tag == "ellipse":
            x, y, x_radius, y_radius = map(round, parse_attributes(("cx", "cy", "rx", "ry")))
            outline = cv2.ellipse2Poly((x, y), (x_radius, y_radius), round(degrees), 0, 360, 5)
            return create_outlined_object(name, [outline], origin)
        x0, y0, x1, y1 = parse_attributes(_CORNERS)
        return create_rotated_box(name, (x0, y0, x1, y1), degrees, origin)
    except (KeyError, ValueError, OverflowError, cv2.error) as error:
        raise InputError(f"{origin}: the {shape.tag} of {name} has missing or damaged coordinates") from error
