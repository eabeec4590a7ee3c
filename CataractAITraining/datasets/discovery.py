"""Finds label files, and identifies their formats by content."""

import json
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

import yaml

from CataractAILib.core.tables import TABLE_SUFFIXES
from CataractAILib.errors import InputError
from CataractAITraining.datasets.formats.coco import read_coco
from CataractAITraining.datasets.formats.cvat import read_cvat
from CataractAITraining.datasets.formats.panel import read_panel_labels
from CataractAITraining.datasets.formats.perk_lab import read_perk_lab
from CataractAITraining.datasets.formats.supervisely import read_supervisely
from CataractAITraining.datasets.formats.yolo import is_class_list, read_yolo
from CataractAITraining.datasets.labels import LabeledFrame

MAX_LABEL_FILE_MB = 1000


def discover_labels(source: Path, problems: list[str], encoding: str | None = None) -> dict[Path, list[LabeledFrame]]:
    """Return the unvalidated frames under `source`, and append a message to `problems` for each unreadable file.

    The frames are grouped by the file, or the Supervisely directory, that defines their classes.
    """
    if not source.exists():
        raise InputError(f"{source}: no such file or directory")
    if source.suffix.lower() == ".zip" and source.is_file():
        raise InputError(f"{source}: unzip it, and give the directory")
    groups = defaultdict(list)
    for path in _list_label_files(source):
        try:
            parsed = _read_label_file(path, is_required=path == source, encoding=encoding)
        except InputError as error:
            problems.append(str(error))
        except (ElementTree.ParseError, yaml.YAMLError, ValueError, TypeError, AttributeError, RecursionError) as error:
            problems.append(f"{path}: damaged ({error})")
        except LookupError as error:
            problems.append(f"{path}: damaged (no {error})")
        else:
            if isinstance(parsed, LabeledFrame):
                groups[path.parent / "*.json"].append(parsed)
            elif parsed:
                groups[path] += parsed
    return dict(groups)


def _list_label_files(source: Path) -> list[Path]:
    if not source.is_dir():
        return [source]
    files = sorted(path for path in source.rglob("*") if not path.name.startswith(".") and path.is_file())
    # An export may list its classes twice, as data.yaml and as classes.txt; each label file is read under one of them.
    class_lists: list[Path] = []
    for path in sorted(filter(is_class_list, files), key=lambda path: (len(path.parts), path.stem != "data")):
        if not any(path.is_relative_to(class_list.parent) for class_list in class_lists):
            class_lists.append(path)
    return [path for path in files if path in class_lists or not is_class_list(path)]


def _read_label_file(path: Path, *, is_required: bool, encoding: str | None) -> list[LabeledFrame] | LabeledFrame:
    suffix = path.suffix.lower()
    if suffix in (".json", ".xml") and path.stat().st_size > MAX_LABEL_FILE_MB * 2**20:
        raise InputError(f"{path}: larger than the {MAX_LABEL_FILE_MB} MB allowed for a label file")
    if is_class_list(path):
        return read_yolo(path, encoding)
    if suffix == ".xml" and (root := ElementTree.parse(path).getroot()).tag == "annotations":
        return read_cvat(path, root)
    if suffix in TABLE_SUFFIXES:
        return read_perk_lab(path, is_required=is_required, encoding=encoding)
    if suffix == ".json" and isinstance(content := json.loads(path.read_bytes()), dict):
        if {"images", "annotations"} <= content.keys():
            return read_coco(path, content)
        if {"format", "names", "frames"} <= content.keys():
            return read_panel_labels(path)
        if {"size", "objects"} <= content.keys() and "frames" not in content:
            return read_supervisely(path, content)
    return []
