"""The user's state of a slice view, which is saved while the view shows video and restored afterwards."""

from typing import Any

import slicer
import vtk

_DRIVER_ATTRIBUTE = "VolumeResliceDriver.Driver"  # SlicerIGT moves each slice node that has this attribute
_BACKGROUND_ROLE = "backgroundVolume"
_LAYER_ROLES = (_BACKGROUND_ROLE, "foregroundVolume", "labelVolume")


class SavedSliceState:
    """Saves the layers, geometry and reslice driver of `slice_logic`, and removes the layers and the driver."""

    def __init__(self, slice_logic: Any) -> None:
        self._slice_logic = slice_logic
        self._slice_node = slice_logic.GetSliceNode()
        self._composite_node = slice_logic.GetSliceCompositeNode()
        self._slice_to_ras = vtk.vtkMatrix4x4()
        self._slice_to_ras.DeepCopy(self._slice_node.GetSliceToRAS())
        self._origin = self._slice_node.GetXYZOrigin()
        self._field_of_view = self._slice_node.GetFieldOfView()
        self._initial_background_id = self._composite_node.GetBackgroundVolumeID()
        self._volume_id_by_role: dict[str, str] = {}
        self._driver_id: str | None = None
        self.suspend_changes(video_id=None)

    def suspend_changes(self, video_id: str | None) -> bool:
        """Save and remove any driver, and any layer but the volume `video_id`. Return whether there were any."""
        has_changes = False
        for role in _LAYER_ROLES:
            volume_id = self._composite_node.GetNodeReferenceID(role)
            if volume_id and volume_id != video_id:
                self._volume_id_by_role[role] = volume_id
                self._composite_node.SetNodeReferenceID(role, None)
                has_changes = True
        if driver_id := self._slice_node.GetAttribute(_DRIVER_ATTRIBUTE):
            self._driver_id = driver_id
            self._slice_node.RemoveAttribute(_DRIVER_ATTRIBUTE)
            has_changes = True
        return has_changes

    def restore(self) -> None:
        """Apply the saved state, without deleted nodes. The slice is fitted to a background that is new."""
        for role, volume_id in self._volume_id_by_role.items():
            if slicer.mrmlScene.GetNodeByID(volume_id) is not None:
                self._composite_node.SetNodeReferenceID(role, volume_id)
        width, height, _ = self._slice_node.GetDimensions()
        _, field_height, field_depth = self._field_of_view
        with slicer.util.NodeModify(self._slice_node):
            self._slice_node.GetSliceToRAS().DeepCopy(self._slice_to_ras)
            self._slice_node.SetXYZOrigin(*self._origin)
            self._slice_node.SetFieldOfView(field_height * width / max(height, 1), field_height, field_depth)
            self._slice_node.UpdateMatrices()
        if self._volume_id_by_role.get(_BACKGROUND_ROLE) != self._initial_background_id:
            self._slice_logic.FitSliceToAll()
        if self._driver_id and slicer.mrmlScene.GetNodeByID(self._driver_id) is not None:
            self._slice_node.SetAttribute(_DRIVER_ATTRIBUTE, self._driver_id)
