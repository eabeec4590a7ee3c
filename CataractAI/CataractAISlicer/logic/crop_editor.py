"""Shows a crop on a frame of a stored trial, with two corners that the user can drag."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from CataractAILib.records import Crop, Point
from CataractAISlicer.logic.review import Player
from CataractAISlicer.overlay.state import OverlayState
from CataractAISlicer.scene.handles import DragHandles
from CataractAISlicer.workspace import Workspace

_BASE_STATE = OverlayState(
    frozenset({"trails"}),  # the box is drawn as a trail
    title="Microscope image",
    status="Drag the yellow corners until the box holds the microscope's image",
)


class CropEditor:
    """Shows `crop` on the middle frame of a trial, and calls `on_change` with the new crop after each drag."""

    def __init__(self, workspace: Workspace, trial_id: str, crop: Crop, on_change: Callable[[Crop], object]) -> None:
        self.view = workspace.open_views("video")[0]
        self.handles = DragHandles(self._on_drag)
        self._on_change = on_change
        self._player = Player(workspace, trial_id, self.view, _BASE_STATE, masked=False)
        self._player.play_from((workspace.store.trial(trial_id).duration or 0) / 2, speed=0)
        self.view.on_close = self._release
        self._drawn_state = _BASE_STATE
        self.set_crop(crop)

    def set_crop(self, crop: Crop) -> None:
        """Move the box and its handles to `crop` (x, y, width, height)."""
        x, y, width, height = crop
        self._box = (x, y, x + width, y + height)
        self.handles.show([self._box[:2], self._box[2:]])
        self._draw_box()

    def refresh(self) -> None:
        """Draw the box again if the arrival of the frame has replaced the overlay."""
        if self.view.overlay_state is not self._drawn_state:
            self._draw_box()

    def _on_drag(self, points: list[Point]) -> None:
        if (record := self.view.overlay_state.record) is None:
            return
        corners = np.clip(np.round(points), 0, (record.width, record.height)).astype(int)
        x0, y0, x1, y1 = np.sort(corners, axis=0).ravel().tolist()
        self._box = (x0, y0, x1, y1)
        self._draw_box()
        self._on_change((x0, y0, x1 - x0, y1 - y0))

    def _draw_box(self) -> None:
        x0, y0, x1, y1 = self._box
        outline = [(x0, y0), (x1, y0), (x1, y1), (x0, y1), (x0, y0)]
        self._drawn_state = replace(_BASE_STATE, record=self.view.overlay_state.record, trails=[outline])
        self.view.show(self._drawn_state)

    def _release(self) -> None:
        self._player.task.cancel()
        self.handles.remove()
