"""Render a `Drawing` with VTK: one actor for all the shapes, and one for each line of text."""

from typing import Any

import numpy as np
import vtk
from vtk.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray

from CataractAISlicer.overlay.drawing import Drawing, TextItem

_JUSTIFICATIONS = {"left": vtk.VTK_TEXT_LEFT, "center": vtk.VTK_TEXT_CENTERED, "right": vtk.VTK_TEXT_RIGHT}
_POINTS_PER_INCH = 72


class OverlayRenderer:
    """The overlay's actors in one `vtkRenderer`. The caller schedules the render."""

    def __init__(self, renderer: Any) -> None:
        self._renderer = renderer
        self._shapes = vtk.vtkPolyData()
        self._shapes.SetPoints(vtk.vtkPoints())
        mapper = vtk.vtkPolyDataMapper2D()
        mapper.SetInputData(self._shapes)
        self._shape_actor = vtk.vtkActor2D()
        self._shape_actor.SetMapper(mapper)
        self._shape_actor.PickableOff()
        renderer.AddViewProp(self._shape_actor)
        self._text_actors: dict[TextItem, Any] = {}
        self._unused_text_actors: list[Any] = []
        self._view_height = 0

    def show(self, drawing: Drawing, view_height: int) -> None:
        """Replace the overlay with `drawing`. VTK's y axis points up, so it is flipped about `view_height`."""
        corners, colors = drawing.build_quads()
        points = np.zeros((corners.size // 2, 3), np.float32)
        points[:, :2] = corners.reshape(-1, 2) * (1, -1) + (0, view_height)
        point_ids = np.arange(len(points), dtype=np.int64)
        cells = vtk.vtkCellArray()
        cells.SetData(4, numpy_to_vtkIdTypeArray(point_ids, deep=True))
        self._shapes.GetPoints().SetData(numpy_to_vtk(points, deep=True))
        self._shapes.GetPointData().SetScalars(numpy_to_vtk(np.repeat(colors, 4, axis=0), deep=True))
        self._shapes.SetPolys(cells)
        self._shapes.Modified()
        self._show_texts(set(drawing.texts), view_height)

    def remove(self) -> None:
        for actor in (self._shape_actor, *self._text_actors.values(), *self._unused_text_actors):
            self._renderer.RemoveViewProp(actor)

    def _show_texts(self, items: set[TextItem], view_height: int) -> None:
        """Update the text actors. An unchanged item keeps its actor, so that VTK does not rasterize it again."""
        reusable_items = items if view_height == self._view_height else set()
        self._view_height = view_height
        for item in self._text_actors.keys() - reusable_items:
            actor = self._text_actors.pop(item)
            actor.VisibilityOff()
            self._unused_text_actors.append(actor)
        for item in items - self._text_actors.keys():
            actor = self._unused_text_actors.pop() if self._unused_text_actors else self._create_text_actor()
            self._text_actors[item] = actor
            self._configure_text_actor(actor, item)

    def _configure_text_actor(self, actor: Any, item: TextItem) -> None:
        actor.SetInput(item.text.replace("$", r"\$").replace("|", "/"))  # either would make VTK parse it as TeX
        actor.SetPosition(item.x, self._view_height - item.y)
        actor.VisibilityOn()
        style = actor.GetTextProperty()
        style.SetFontSize(round(item.size * _POINTS_PER_INCH / self._renderer.GetRenderWindow().GetDPI()))
        style.SetBold(item.bold)
        style.SetColor(*(channel / 255 for channel in item.color[:3]))
        style.SetJustification(_JUSTIFICATIONS[item.align])

    def _create_text_actor(self) -> Any:
        actor = vtk.vtkTextActor()
        actor.PickableOff()
        actor.GetTextProperty().SetVerticalJustificationToCentered()
        self._renderer.AddViewProp(actor)
        return actor
