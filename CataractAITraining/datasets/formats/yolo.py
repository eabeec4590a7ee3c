"""Reads YOLO labels: one text file per image, with coordinates as fractions of its width and height."""

from pathlib import Path

import yaml

from CataractAILib.core.table_files import decode_text
from CataractAILib.errors import InputError
from CataractAITraining.datasets.labels import UNIT_SIZE, LabeledFrame, LabeledObject, create_outlined_object

_IGNORED_STEMS = ("classes", "train", "val", "valid", "validation", "test", "readme", "license")


def is_class_list(path: Path) -> bool:
    """Return whether `path` is named like a YOLO class list."""
    return path.suffix.lower() in (".yaml", ".yml", ".names") or path.name.lower() == "classes.txt"


def read_yolo(class_list: Path, encoding: str | None = None) -> list[LabeledFrame]:
    """Read every label file in or below the directory of `class_list`: a `data.yaml`, `classes.txt` or `obj.names`."""
    text = decode_text(class_list, class_list.read_bytes(), encoding)
    is_yaml = class_list.suffix.lower() in (".yaml", ".yml")
    settings = yaml.safe_load(text) if is_yaml else {"names": text.strip().splitlines()}
    if not isinstance(settings, dict) or "names" not in settings:
        return []
    listed_names = settings["names"]
    entries = listed_names.items() if isinstance(listed_names, dict) else enumerate(listed_names)
    names = {int(class_id): name for class_id, name in entries}
    has_keypoints = "kpt_shape" in settings
    return [
        LabeledFrame(
            _derive_image_path(path),
            UNIT_SIZE,
            _read_objects(path, names, has_keypoints=has_keypoints),
            origin=str(path),
        )
        for path in sorted(class_list.parent.absolute().rglob("*.txt"))
        if path.name.lower().split(".")[0] not in _IGNORED_STEMS and not path.name.startswith(".")
    ]


def _derive_image_path(path: Path) -> Path:
    """Return the image's path without a suffix: beside the label file, or in the `images` that mirrors `labels`."""
    parts = list(path.with_suffix("").parts)
    if "labels" in parts[-3:-1]:
        index = len(parts) - 1 - parts[::-1].index("labels", 1)
        if Path(*parts[:index], "images").is_dir():
            parts[index] = "images"
    return Path(*parts)


def _read_objects(path: Path, names: dict[int, str], *, has_keypoints: bool) -> tuple[LabeledObject, ...]:
    objects = []
    for row, line in enumerate(path.read_text(encoding="utf-8-sig").splitlines(), start=1):
        if not line.strip():
            continue
        origin = f"{path}, line {row}"
        try:
            class_id, *values = map(float, line.split())
            if class_id not in names:
                raise InputError(f"{origin}: class {class_id:g} is not among the {len(names)} listed")
            name = str(names[int(class_id)]).strip()
            if len(values) >= 6 and not has_keypoints:
                objects.append(
                    create_outlined_object(name, [list(zip(values[::2], values[1::2], strict=True))], origin)
                )
            else:
                x, y, width, height = values[:4]
                box = x - width / 2, y - height / 2, x + width / 2, y + height / 2
                objects.append(LabeledObject(name, box, origin=origin))
        except ValueError as error:
            raise InputError(f"{origin}: not a class number followed by a box or a polygon") from error
    return tuple(objects)
