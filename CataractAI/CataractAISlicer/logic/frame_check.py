"""Lets the user confirm or correct the model's detections on a setup's frames, one frame at a time."""

from pathlib import Path
from typing import NotRequired, TypedDict

import numpy as np
import vtk
from vtk.util.numpy_support import vtk_to_numpy

from CataractAILib.core.constants import TOOL_NAMES
from CataractAILib.core.files import read_versioned_json, write_json
from CataractAILib.errors import InputError
from CataractAILib.records import FrameRecord, Point, Region, ToolDetection
from CataractAILib.store.setups import LABELS_FILE, LABELS_FORMAT
from CataractAISlicer.overlay.state import LABEL_BOXES_LAYER, OverlayState
from CataractAISlicer.scene.handles import DragHandles
from CataractAISlicer.scene.video_view import VideoView

LENS = "lens"
_EDITABLE_NAMES = (LENS, *TOOL_NAMES)
_LAYERS = frozenset({"lens", "tools", LABEL_BOXES_LAYER})
_MIN_BOX_SIDE_PIXELS = 2


class LabeledObject(TypedDict):
    """The keys of an object in `labels.json` that the user edits. Other keys are preserved."""

    name: str
    box: list[float]  # x0, y0, x1, y1


class LabeledFrame(TypedDict):
    """A frame in `labels.json`."""

    image: str
    width: int
    height: int
    checked: bool
    objects: list[LabeledObject]
    video: NotRequired[str]


class FrameCheck:
    """An editor of picked frames. `objects` are the displayed frame's lens and tools; `confirm` saves their changes."""

    def __init__(self, directory: Path, view: VideoView) -> None:
        self.view = view
        self._directory = directory
        self._labels = read_versioned_json(directory / LABELS_FILE, LABELS_FORMAT)
        self.frames: list[LabeledFrame] = self._labels["frames"]
        if not self.frames:
            raise InputError("The trials that these frames came from have been deleted. Pick new frames.")
        self.handles = DragHandles(self._on_drag)
        self.objects: list[LabeledObject] = []
        self.index = 0
        view.on_close = self.handles.remove
        self.show(next((index for index, frame in enumerate(self.frames) if not frame["checked"]), 0))

    @property
    def confirmed_count(self) -> int:
        """The number of confirmed frames."""
        return sum(frame["checked"] for frame in self.frames)

    def show(self, index: int) -> None:
        """Show the frame at `index`, clamped to the valid range, and discard unconfirmed changes."""
        self.index = min(max(index, 0), len(self.frames) - 1)
        frame = self.frames[self.index]
        self.objects = [label.copy() for label in frame["objects"] if label["name"] in _EDITABLE_NAMES]
        self.view.show(OverlayState(), _read_png(self._directory / "images" / Path(frame["image"]).name))
        self._redraw()

    def rename(self, number: int, name: str) -> None:
        """Set the class of `objects[number]`."""
        _validate_name(name)
        self.objects[number]["name"] = name
        self._redraw()

    def remove(self, number: int) -> None:
        """Remove `objects[number]`."""
        del self.objects[number]
        self._redraw()

    def add(self, name: str, box: list[float] | None = None) -> None:
        """Add an object. The default `box` is in the middle of the frame, for the user to drag."""
        _validate_name(name)
        width, height = self._get_frame_size()
        self.objects.append({"box": box or [0.4 * width, 0.4 * height, 0.6 * width, 0.6 * height], "name": name})
        self._redraw()

    def confirm(self) -> None:
        """Save this frame as it is shown, and show the next."""
        if sum(label["name"] == LENS for label in self.objects) > 1:
            raise InputError("A frame has one pupil at most.")
        boxes = [label["box"] for label in self.objects]
        if any(min(x1 - x0, y1 - y0) < _MIN_BOX_SIDE_PIXELS for x0, y0, x1, y1 in boxes):
            raise InputError("A box has no size. Drag its corners apart, or remove it.")
        frame = self.frames[self.index]
        # This drops the predicted limbus, which is not shown and so has not been checked.
        frame["objects"] = [label.copy() for label in self.objects]
        frame["checked"] = True
        write_json(self._directory / LABELS_FILE, self._labels)
        self.show(self.index + 1)

    def _get_frame_size(self) -> tuple[int, int]:
        frame = self.frames[self.index]
        return frame["width"], frame["height"]

    def _redraw(self) -> None:
        corners: list[Point] = []
        for label in self.objects:
            x0, y0, x1, y1 = label["box"]
            corners += [(x0, y0), (x1, y1)]
        self.handles.show(corners)
        self._draw_overlay()

    def _on_drag(self, points: list[Point]) -> None:
        corner_pairs = np.clip(points, 0, self._get_frame_size()).reshape(-1, 2, 2)
        for label, corners in zip(self.objects, corner_pairs, strict=True):
            label["box"] = np.sort(corners, axis=0).ravel().tolist()
        self._draw_overlay()

    def _draw_overlay(self) -> None:
        lens = None
        tools = []
        for label in self.objects:
            x0, y0, x1, y1 = label["box"]
            if label["name"] != LENS:
                tools.append(ToolDetection(label["name"], (x0, y0, x1, y1), (x1, y1), 1.0))
            elif lens is None:
                lens = Region((x0, y0, x1, y1), 1.0)
        frame = self.frames[self.index]
        record = FrameRecord(self.index, 0.0, frame["width"], frame["height"], lens, tuple(tools))
        title = f"Frame {self.index + 1} of {len(self.frames)}{': confirmed' if frame['checked'] else ''}"
        status = "Drag the yellow corners until each box holds all of its tool"
        self.view.show(OverlayState(_LAYERS, record, title=title, status=status, names_checked=True))


def _validate_name(name: str) -> None:
    if name not in _EDITABLE_NAMES:
        raise InputError(f"{name}: not a tool; choose from {', '.join(TOOL_NAMES)}")


def _read_png(path: Path) -> np.ndarray:
    reader = vtk.vtkPNGReader()
    if not reader.CanReadFile(str(path)):
        raise InputError(f"{path}: missing or damaged")
    reader.SetFileName(str(path))
    reader.Update()
    image = reader.GetOutput()
    width, height, _ = image.GetDimensions()
    bottom_up_rgb = vtk_to_numpy(image.GetPointData().GetScalars()).reshape(height, width, 3)
    return bottom_up_rgb[::-1].copy()
