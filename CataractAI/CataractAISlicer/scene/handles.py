"""Points on the video that the user can drag, as one markups node."""

from collections.abc import Callable, Sequence
from typing import Any

import slicer

from CataractAILib.records import Point
from CataractAISlicer.scene.nodes import OwnedNodes


class DragHandles:
    """Draggable points. Positions are pixels of the frame, which `VideoView` maps to minus R and minus A."""

    def __init__(self, on_move: Callable[[list[Point]], None]) -> None:
        self.node: Any = None
        self._nodes = OwnedNodes()
        self._on_move = on_move
        self._point_count = 0

    def show(self, points: Sequence[Point]) -> None:
        """Replace the handles with `points`, without calling `on_move`."""
        self.node = self._nodes.get_or_create("vtkMRMLMarkupsFiducialNode", "CataractAI handles", self._initialize_node)
        self._point_count = -1  # matches no count, so events are ignored while the points are replaced
        self.node.SetFixedNumberOfControlPoints(False)
        self.node.RemoveAllControlPoints()
        for x, y in points:
            self.node.AddControlPoint([-x, -y, 0.0])
        self.node.SetFixedNumberOfControlPoints(True)
        self._point_count = len(points)

    def remove(self) -> None:
        self._nodes.remove()

    def _initialize_node(self, node: Any) -> None:
        node.CreateDefaultDisplayNodes()
        display_node = node.GetDisplayNode()
        node.SaveWithSceneOff()
        display_node.SaveWithSceneOff()
        display_node.SetPointLabelsVisibility(False)
        display_node.SetSelectedColor(0.94, 0.89, 0.26)
        display_node.SetGlyphScale(2.0)
        node.AddObserver(slicer.vtkMRMLMarkupsNode.PointModifiedEvent, self._on_point_modified)

    def _on_point_modified(self, node: Any, _: object) -> None:
        if node.GetNumberOfControlPoints() == self._point_count:
            positions = map(node.GetNthControlPointPosition, range(self._point_count))
            self._on_move([(-right, -anterior) for right, anterior, _ in positions])
