"""Tracked tools in the 3D view: `<Marker>ToReference`, and under it the calibrated tip with a model of the shaft."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import slicer
import vtk

from CataractAILib.core.constants import TITLES
from CataractAILib.domain.transform_names import MARKER_NAMES, REFERENCE, build_transform_name
from CataractAISlicer.scene.nodes import OwnedNodes

STATUS_ATTRIBUTE = "TransformStatus"  # OpenIGTLinkIF's name for it
_TRANSFORM_CLASS = "vtkMRMLLinearTransformNode"
_MARKER_SIDE_MM = 15.0
_SHAFT_LENGTH_MM = 60.0
_HANDLE_RADIUS_MM = 2.0


class ToolNodes:
    """The transform and model nodes of the tracked tools, keyed by tool name."""

    def __init__(self) -> None:
        self.visible_tools: set[str] = set()
        self._nodes = OwnedNodes()
        self._tip_to_tool: Mapping[str, Any] = {}

    def get_marker_transform(self, tool: str) -> Any:
        return self._nodes.get_or_create(_TRANSFORM_CLASS, build_transform_name(tool, REFERENCE))

    def set_tips(self, tip_to_tool: Mapping[str, Any]) -> None:
        """Set each calibrated tool's 4 × 4 tip-to-tool matrix. The tools are hidden until their next pose."""
        self.hide(self.visible_tools)
        self._tip_to_tool = tip_to_tool

    def update(self, poses: Mapping[str, Sequence[Sequence[float]]]) -> None:
        """Apply each visible tool's poses since the last call, one by one so that observers miss none."""
        self.hide(self.visible_tools - poses.keys())
        for tool, matrices in poses.items():
            if tool not in self.visible_tools:
                self._set_visibility(tool, visible=True)
            for matrix in matrices:
                slicer.util.updateTransformMatrixFromArray(self.get_marker_transform(tool), np.reshape(matrix, (4, 4)))

    def hide(self, tools: set[str]) -> None:
        """Hide `tools`. A stale pose that stayed visible would look like a steady hand."""
        for tool in set(tools):
            self._set_visibility(tool, visible=False)

    def remove(self) -> None:
        """Remove every tool's nodes from the scene."""
        self.visible_tools.clear()
        self._nodes.remove()

    def _set_visibility(self, tool: str, *, visible: bool) -> None:
        if visible:
            self.visible_tools.add(tool)
        else:
            self.visible_tools.discard(tool)
        marker = self.get_marker_transform(tool)
        marker.SetAttribute(STATUS_ATTRIBUTE, "OK" if visible else "OUT_OF_VIEW")
        self._attach_model(f"{TITLES[tool]} marker", _create_marker_source, marker).SetDisplayVisibility(visible)
        if tool in self._tip_to_tool:
            marker_name = MARKER_NAMES[tool]
            tip = self._nodes.get_or_create(_TRANSFORM_CLASS, f"{marker_name}TipTo{marker_name}")
            tip.SetAndObserveTransformNodeID(marker.GetID())
            slicer.util.updateTransformMatrixFromArray(tip, np.array(self._tip_to_tool[tool]))
            self._attach_model(TITLES[tool], _create_shaft_source, tip).SetDisplayVisibility(visible)

    def _attach_model(self, name: str, create_source: Callable[[], Any], parent_transform: Any) -> Any:
        model = self._nodes.get_or_create("vtkMRMLModelNode", name, partial(_initialize_model, create_source))
        model.SetAndObserveTransformNodeID(parent_transform.GetID())
        return model


def _initialize_model(create_source: Callable[[], Any], model: Any) -> None:
    source = create_source()
    source.Update()
    model.SetAndObservePolyData(source.GetOutput())
    model.CreateDefaultDisplayNodes()
    model.GetDisplayNode().SetColor(0.34, 0.71, 0.91)


def _create_marker_source() -> Any:
    return vtk.vtkCubeSource(x_length=_MARKER_SIDE_MM, y_length=_MARKER_SIDE_MM, z_length=0.5)


def _create_shaft_source() -> Any:
    """Return a cone with its apex at the origin, which widens along -Z."""
    return vtk.vtkConeSource(
        height=_SHAFT_LENGTH_MM,
        radius=_HANDLE_RADIUS_MM,
        resolution=16,
        direction=(0, 0, 1),
        center=(0, 0, -_SHAFT_LENGTH_MM / 2),
    )
