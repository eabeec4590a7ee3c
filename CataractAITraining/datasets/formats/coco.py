"""Reads COCO JSON: boxes, polygons, and a tool's tip as its first keypoint."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

from CataractAILib.errors import InputError
from CataractAITraining.datasets.labels import LabeledFrame, LabeledObject, create_outlined_object, create_rotated_box


def read_coco(path: Path, content: dict[str, Any]) -> list[LabeledFrame]:
    """Return the frames of `content`, the parsed JSON of `path`."""
    names = {category["id"]: str(category["name"]) for category in content["categories"]}
    image_ids = {image["id"] for image in content["images"]}
    objects = defaultdict(list)
    for row, annotation in enumerate(content["annotations"], start=1):
        origin = f"{path}, annotation {row}"
        try:
            if annotation["image_id"] not in image_ids or annotation["category_id"] not in names:
                raise InputError(f"{origin}: its image_id or category_id is not in the file")
            objects[annotation["image_id"]].append(_parse_object(names[annotation["category_id"]], annotation, origin))
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{origin}: needs an image_id, a category_id and a bbox of four numbers") from error
    return [
        LabeledFrame(
            Path(image["file_name"]),
            (int(image["width"]), int(image["height"])),
            tuple(objects[image["id"]]),
            origin=f"{path}, image {row}",
        )
        for row, image in enumerate(content["images"], start=1)
    ]


def _parse_object(name: str, annotation: dict[str, Any], origin: str) -> LabeledObject:
    segmentation = annotation.get("segmentation")
    outlined = None
    if isinstance(segmentation, list) and any(segmentation):  # a run-length mask is a dict, and gives only its box
        polygons = [
            list(zip(coordinates[::2], coordinates[1::2], strict=True)) for coordinates in segmentation if coordinates
        ]
        outlined = create_outlined_object(name, polygons, origin)
    if outlined is not None and not annotation.get("bbox"):
        return outlined
    x, y, width, height = map(float, annotation["bbox"])
    tip_x, tip_y, visibility = (annotation.get("keypoints") or (0, 0, 0))[:3]
    tip = (float(tip_x), float(tip_y)) if visibility else None
    box = (x, y, x + width, y + height)
    degrees = float((annotation.get("attributes") or {}).get("rotation") or 0)  # CVAT's; its bbox is unrotated
    if outlined is None:
        is_mask = isinstance(segmentation, dict)  # a mask's bbox already bounds the rotated shape
        return replace(create_rotated_box(name, box, 0 if is_mask else degrees, origin), tip=tip)
    return LabeledObject(name, outlined.box if degrees else box, outlined.polygons, tip, origin)
