"""A video frame in a slice view, upright and in true color, with its overlay. The two are always updated together."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk

from CataractAISlicer.overlay.bands import draw_footer, draw_header, draw_notice
from CataractAISlicer.overlay.drawing import Drawing
from CataractAISlicer.overlay.eye import EyeOverlay
from CataractAISlicer.overlay.renderer import OverlayRenderer
from CataractAISlicer.overlay.sidebar import Sidebar
from CataractAISlicer.overlay.state import OverlayLayout, OverlayState, compute_layout
from CataractAISlicer.scene.nodes import OwnedNodes
from CataractAISlicer.scene.slice_state import SavedSliceState

_AXIAL_SLICE_TO_RAS = np.diag([-1.0, 1.0, 1.0, 1.0])
# The open views of each slice node. Only the last draws: a self-test's workspace may open one over the user's.
_view_stacks: defaultdict[Any, list["VideoView"]] = defaultdict(list)


@dataclass(frozen=True)
class SliceView:
    """The parts of a `qMRMLSliceWidget` that a `VideoView` uses, without their dependency on Qt."""

    logic: Any  # vtkMRMLSliceLogic
    renderer: Any
    corner_annotation: Any  # Slicer's own text, which would overlap the overlay's
    schedule_render: Callable[[], None]
    call_soon: Callable[[Callable[[], None]], None]


class VideoView:
    """Shows frames as a volume node whose R and A coordinates are minus the frame's x and y, in its own pixels.

    Args:
        name: The name of the volume node.
        slice_view: None if Slicer has no main window; then only the volume node is updated.
        after_close: Called once the slice view has been restored.
    """

    def __init__(self, name: str, slice_view: SliceView | None, after_close: Callable[[], None] = lambda: None) -> None:
        self.overlay_state = OverlayState()
        self.volume: Any = None
        self.is_closed = False
        self.is_dismissible = False  # if True, another volume or a reslice driver closes the view instead of waiting
        self.on_close: Callable[[], None] = lambda: None
        self._after_close = after_close
        self._name = name
        self._slice_view = slice_view
        self._nodes = OwnedNodes()
        self._frame_size = (1, 1)
        self._fitted_layout: OverlayLayout | None = None
        if slice_view is not None:
            self._slice_node = slice_view.logic.GetSliceNode()
            self._overlay_renderer = OverlayRenderer(slice_view.renderer)
            slice_view.corner_annotation.VisibilityOff()
            self._composite_node = slice_view.logic.GetSliceCompositeNode()
            _view_stacks[self._slice_node].append(self)
            self._saved_state = SavedSliceState(slice_view.logic)
            self._observers = [
                (node, node.AddObserver(vtk.vtkCommand.ModifiedEvent, self._on_slice_changed))
                for node in (self._slice_node, self._composite_node)
            ]

    def show(
        self, state: OverlayState, rgb: np.ndarray | None = None, frame_size: tuple[int, int] | None = None
    ) -> None:
        """Draw `state` over a frame.

        Args:
            state: The overlay.
            rgb: The new frame, which is referenced and not copied. None keeps the current frame.
            frame_size: The width and height of the original frame, if `rgb` has been scaled down.
        """
        self.overlay_state = state
        if rgb is not None and not self.is_closed:
            self._show_image(rgb, frame_size or (rgb.shape[1], rgb.shape[0]))
        self._draw()

    def close(self) -> None:
        """Remove the overlay and the volume node, and restore the user's state of the slice view."""
        self.is_closed = True
        self.on_close()
        if self._slice_view is not None:
            for node, tag in self._observers:
                node.RemoveObserver(tag)
            _view_stacks[self._slice_node].remove(self)
            self._saved_state.suspend_changes(self._get_volume_id())
            self._composite_node.SetBackgroundVolumeID(None)
            self._saved_state.restore()
            self._overlay_renderer.remove()
            self._slice_view.corner_annotation.VisibilityOn()
            self._slice_view.schedule_render()
            self._slice_view = None
        self._nodes.remove()
        self._after_close()

    def _get_volume_id(self) -> str | None:
        """Return None before the first frame, and if the user has deleted the volume node."""
        return None if self.volume is None or self.volume.GetScene() is None else self.volume.GetID()

    def _show_image(self, rgb: np.ndarray, frame_size: tuple[int, int]) -> None:
        height, width = rgb.shape[:2]
        self.volume = self._nodes.get_or_create("vtkMRMLVectorVolumeNode", self._name, _initialize_volume)
        image = self.volume.GetImageData()
        if image.GetDimensions() != (width, height, 1) or frame_size != self._frame_size:
            self._frame_size = frame_size
            self._fitted_layout = None
            self.volume.SetAndObserveImageData(None)
            x_spacing = frame_size[0] / width
            y_spacing = frame_size[1] / height
            self.volume.SetSpacing(x_spacing, y_spacing, 1)
            self.volume.SetOrigin(-x_spacing / 2, -y_spacing / 2, 0)
            image.SetDimensions(width, height, 1)
        image.GetPointData().SetScalars(numpy_to_vtk(rgb.reshape(-1, 3)))
        self.volume.SetAndObserveImageData(image)
        image.Modified()

    def _on_slice_changed(self, *_: object) -> None:
        """Defer the redraw: the slice node is being modified, and would overwrite or ignore a nested change."""
        if self._slice_view is not None:
            self._slice_view.call_soon(self._draw)

    def _draw(self) -> None:
        if self._slice_view is None or _view_stacks[self._slice_node][-1] is not self:
            return
        has_external_changes = self._saved_state.suspend_changes(self._get_volume_id())
        if has_external_changes and self.is_dismissible:
            self.close()
            return
        if has_external_changes or not self._is_slice_in_video_plane():
            self._fitted_layout = None
        if self._composite_node.GetBackgroundVolumeID() != self._get_volume_id():
            self._composite_node.SetBackgroundVolumeID(self._get_volume_id())
        state = self.overlay_state
        width, height, _ = self._slice_node.GetDimensions()
        layout = compute_layout(state, width, height)
        if self._fitted_layout != layout and self.volume is not None:
            self._fitted_layout = layout
            self._fit_frame(layout, width, height)
        drawing = Drawing()
        if state.record is not None:
            EyeOverlay(drawing, state, layout, self._compute_frame_to_view(height)).draw(state.record)
        if state.notice:
            draw_notice(drawing, state, layout)
        draw_header(drawing, state, layout)
        draw_footer(drawing, state, layout)
        if layout.sidebar.width:
            Sidebar(drawing, state, layout).draw()
        self._overlay_renderer.show(drawing, height)
        self._slice_view.schedule_render()

    def _is_slice_in_video_plane(self) -> bool:
        """Return whether the slice is axial at S = 0, which panning and zooming preserve."""
        slice_to_ras = slicer.util.arrayFromVTKMatrix(self._slice_node.GetSliceToRAS())
        slice_to_ras[:2, 3] = 0
        return np.allclose(slice_to_ras, _AXIAL_SLICE_TO_RAS, atol=1e-3)

    def _fit_frame(self, layout: OverlayLayout, view_width: int, view_height: int) -> None:
        """Pan and zoom the slice so that the frame fills `layout.video`."""
        area = layout.video
        frame_width, frame_height = self._frame_size
        scale = max(min(area.width / frame_width, area.height / frame_height), 1e-3)
        x_offset = view_width / 2 - area.x - area.width / 2
        y_offset = view_height / 2 - area.y - area.height / 2
        slice_to_ras = _AXIAL_SLICE_TO_RAS.copy()
        slice_to_ras[0, 3] = -(frame_width / 2 + x_offset / scale)
        slice_to_ras[1, 3] = -(frame_height / 2 + y_offset / scale)
        with slicer.util.NodeModify(self._slice_node):
            slicer.util.updateVTKMatrixFromArray(self._slice_node.GetSliceToRAS(), slice_to_ras)
            self._slice_node.SetXYZOrigin(0, 0, 0)
            self._slice_node.SetFieldOfView(view_width / scale, view_height / scale, 1)
            self._slice_node.UpdateMatrices()

    def _compute_frame_to_view(self, view_height: int) -> np.ndarray:
        """Derive the 2 × 3 matrix from the slice node, so that the overlay follows the user's zooming and panning."""
        ras_to_xy = np.linalg.inv(slicer.util.arrayFromVTKMatrix(self._slice_node.GetXYToRAS()))
        frame_to_xy = ras_to_xy[:2, [0, 1, 3]] * (-1, -1, 1)
        return frame_to_xy * [[1], [-1]] + [[0, 0, 0.5], [0, 0, view_height - 0.5]]


def _initialize_volume(volume: Any) -> None:
    volume.SetIJKToRASDirections(-1, 0, 0, 0, -1, 0, 0, 0, 1)
    image = vtk.vtkImageData()
    image.SetDimensions(1, 1, 1)
    image.AllocateScalars(vtk.VTK_UNSIGNED_CHAR, 3)
    volume.SetAndObserveImageData(image)
    volume.SaveWithSceneOff()
    volume.CreateDefaultDisplayNodes()
    display_node = volume.GetDisplayNode()
    display_node.SaveWithSceneOff()
    display_node.AutoWindowLevelOff()
    display_node.SetWindowLevelMinMax(0, 255)
