"""Reads and writes `labels.json`: predictions that the user corrects and marks as checked in the Slicer panel."""

from collections.abc import Sequence
from pathlib import Path

from CataractAILib.core.files import read_versioned_json, write_json
from CataractAILib.store.setups import LABELS_FILE, LABELS_FORMAT
from CataractAITraining.datasets.labels import CLASS_NAMES, LabeledFrame, LabeledObject


def write_panel_labels(directory: Path, frames: Sequence[LabeledFrame]) -> None:
    """Write `frames`, whose images are under `directory`, as unchecked."""
    entries = [
        {
            "image": frame.image.relative_to(directory).as_posix(),
            "width": frame.size[0],
            "height": frame.size[1],
            "video": frame.video,
            "participant": frame.participant,
            "checked": False,
            "objects": [{"name": item.name, "box": [round(edge, 1) for edge in item.box]} for item in frame.objects],
        }
        for frame in frames
    ]
    write_json(directory / LABELS_FILE, {"format": LABELS_FORMAT, "names": CLASS_NAMES, "frames": entries})


def read_panel_labels(path: Path) -> list[LabeledFrame]:
    """Return only the checked frames, since the others hold the model's own predictions."""
    frames = []
    for row, entry in enumerate(read_versioned_json(path, LABELS_FORMAT)["frames"], start=1):
        if entry["checked"]:
            origin = f"{path}, frame {row}"
            objects = []
            for item in entry["objects"]:
                x0, y0, x1, y1 = map(float, item["box"])
                tip = (float(item["tip"][0]), float(item["tip"][1])) if item.get("tip") else None
                objects.append(LabeledObject(str(item["name"]), (x0, y0, x1, y1), tip=tip, origin=origin))
            size = int(entry["width"]), int(entry["height"])
            video = entry["video"]
            participant = entry.get("participant")
            frames.append(LabeledFrame(Path(entry["image"]), size, tuple(objects), video, participant, origin=origin))
    return frames
