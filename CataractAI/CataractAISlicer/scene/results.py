"""Results as table and plot nodes, for Slicer's own Tables and Plots modules."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk

from CataractAISlicer.overlay.drawing import GRAY, SKY, VERMILION
from CataractAISlicer.scene.nodes import OwnedNodes

_SERIES_COLORS = (SKY, VERMILION, GRAY)  # later series, such as the bounds of a curve, are also gray and dashed

type Columns = Mapping[str, Sequence[Any]]


class ResultNodes:
    """The table and chart nodes of results. Each is updated in place when its name is used again."""

    def __init__(self) -> None:
        self._nodes = OwnedNodes()

    def show_trial(self, metrics: Columns, course: Columns) -> tuple[Any, Any]:
        """Return the table node of a trial's `metrics`, in Perk Tutor's layout, and the chart node of its `course`."""
        chart = self.update_chart("CataractAI trial", course, "Distance (mm)")
        return self.update_table("CataractAI metrics", metrics), chart

    def update_table(self, name: str, columns: Columns) -> Any:
        """Replace the contents of the table node `name`, and return it."""
        node = self._nodes.get_or_create("vtkMRMLTableNode", name)
        with slicer.util.NodeModify(node):
            node.RemoveAllColumns()
            for column_name, values in columns.items():
                column = _create_column(values)
                column.SetName(column_name)
                node.AddColumn(column)
        return node

    def update_chart(self, name: str, columns: Columns, y_title: str, as_points: Collection[str] = ()) -> Any:
        """Replace the contents of the chart node `name`, and return it.

        Args:
            name: The name and title of the chart.
            columns: The x values, then one column for each series.
            y_title: The title of the y axis.
            as_points: The series that are drawn as points instead of lines.
        """
        table = self.update_table(f"{name} values", columns)
        x_name, *series_names = columns
        chart = self._nodes.get_or_create("vtkMRMLPlotChartNode", name)
        chart.RemoveAllPlotSeriesNodeIDs()
        chart.SetTitle(name)
        chart.SetXAxisTitle(x_name)
        chart.SetYAxisTitle(y_title)
        for index, series_name in enumerate(series_names):
            has_points = series_name in as_points
            color = _SERIES_COLORS[min(index, len(_SERIES_COLORS) - 1)]
            series = self._nodes.get_or_create("vtkMRMLPlotSeriesNode", series_name)
            series.SetAndObserveTableNodeID(table.GetID())
            series.SetXColumnName(x_name)
            series.SetYColumnName(series_name)
            series.SetPlotType(series.PlotTypeScatter)
            series.SetMarkerStyle(series.MarkerStyleCircle if has_points else series.MarkerStyleNone)
            series.SetLineStyle(series.LineStyleNone if has_points else series.LineStyleSolid + index // 2)
            series.SetColor(*(channel / 255 for channel in color[:3]))
            chart.AddAndObservePlotSeriesNodeID(series.GetID())
        return chart

    def remove(self) -> None:
        self._nodes.remove()


def _create_column(values: Sequence[Any]) -> Any:
    """Return a string array if any of `values` is a string, and otherwise a float array."""
    if not any(isinstance(value, str) for value in values):
        return numpy_to_vtk(np.array(values, float), deep=True)
    column = vtk.vtkStringArray()
    for value in values:
        column.InsertNextValue("" if value is None else str(value))
    return column
