"""The detector interface, its result, and the factory that opens a perception model."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from CataractAILib.errors import InputError
from CataractAILib.inference.models import MANIFEST_FILE, Model
from CataractAILib.records import Point, Region, ToolDetection


@dataclass(frozen=True)
class Detection:
    """The objects and image measurements of one frame, independent of previous frames."""

    lens: Region | None = None
    limbus: Region | None = None
    tools: tuple[ToolDetection, ...] = ()
    tilt_deg: Point | None = None  # relative to the lamp's axis; the tracker subtracts the resting tilt
    red_reflex: float | None = None
    focus: float | None = None


class Detector(Protocol):
    """Detects the eye and the tools in one frame. It is stateless, so threads may share one instance."""

    model: Model
    device: str

    def get_working_size(self, width: int, height: int) -> tuple[int, int]:
        """Return the network's input size for a frame. Decoding at this size saves a copy."""
        ...

    def detect(self, rgb: np.ndarray, size: tuple[int, int]) -> Detection:
        """Detect objects in `rgb`, which may have any size, and return them in pixels of a frame of `size`."""
        ...


def open_detector(model: Model) -> Detector:
    """Create the detector for the `kind` in the manifest of `model`."""
    kind = model.manifest.get("kind")
    if kind == "starter":
        from CataractAILib.perception.heatmap_detector import HeatmapDetector

        return HeatmapDetector(model)
    if kind == "yolo":
        from CataractAILib.perception.yolo_detector import YoloDetector

        return YoloDetector(model)
    raise InputError(
        f"{model.directory / MANIFEST_FILE}: unknown kind of perception model {kind!r}; expected 'starter' or 'yolo'"
    )
