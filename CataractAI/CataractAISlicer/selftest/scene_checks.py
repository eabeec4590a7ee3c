"""Checks of the extension's widgets, nodes and views. They do not need the engine."""

from contextlib import ExitStack, closing
from typing import Any

import numpy as np
import slicer
import vtk

from CataractAILib.ipc.protocol import CapturedFrameMetadata
from CataractAILib.ipc.ring import create_ring
from CataractAILib.ipc.tasks import TaskGenerator
from CataractAISlicer import application
from CataractAISlicer.logic.source import Source
from CataractAISlicer.overlay.state import OverlayState
from CataractAISlicer.scene.nodes import OWNER_ATTRIBUTE, hide_owned_nodes
from CataractAISlicer.scene.recordings import VolumeSender, list_tool_transforms, read_pose
from CataractAISlicer.scene.video_view import VideoView
from CataractAISlicer.selftest.support import Check, MissingPrerequisiteError, wait_until
from CataractAISlicer.workspace import Workspace

_FRAMES = np.random.default_rng(0).integers(0, 256, (2, 36, 64, 3), np.uint8)


def check_parentless_widget(widget_type: type, workspace: Workspace) -> None:
    """Check that a `widget_type` with no parent is visible, and that its timer refreshes it."""
    # Slicer connects the slot in the constructor, and would call it after the widget is deleted.
    attributes = {"workspace": workspace, "_onModuleAboutToBeUnloaded": lambda _widget, _module_name: None}
    widget = type(widget_type.__name__, (widget_type,), attributes)()
    try:
        results: list[None] = []
        widget.status_bar.monitor_task(workspace.start_task(_yield_once()), results.append)
        assert widget.parent.visible
        wait_until(lambda: results)
        assert not widget.status_bar.has_message, widget.status_bar.message_label.text
    finally:
        widget.exit()
        widget.parent.close()
        widget.parent.deleteLater()


def check_generic_transform(_workspace: Workspace) -> None:
    """Check that a tip is listed and read if its node has the class that the Transforms module creates."""
    expected_matrix = np.eye(4)
    expected_matrix[0, 3] = 50
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTransformNode", "CystotomeTipToCystotome")
    try:
        slicer.util.updateTransformMatrixFromArray(node, expected_matrix)
        assert node in list_tool_transforms()
        assert np.array_equal(read_pose(node), expected_matrix)
    finally:
        slicer.mrmlScene.RemoveNode(node)


def check_streaming_volume(_workspace: Workspace) -> None:
    """Check that a streaming volume node is a valid source, and that its next frame is decoded and sent."""
    volume = slicer.vtkMRMLStreamingVolumeNode()
    volume.SetAndObserveFrame(_encode_frame(_FRAMES[0]))
    with create_ring(CapturedFrameMetadata) as ring:
        sender = VolumeSender(Source.volume(volume).value, ring)
        volume.SetAndObserveFrame(_encode_frame(_FRAMES[1]))
        sender.send_if_new()
        frame = ring.read_next()
        assert frame is not None
        assert np.array_equal(frame.rgb, _FRAMES[1])


def check_volume_under_video(workspace: Workspace) -> None:
    """Check that the video survives a new background volume, which is displayed once the video view closes."""
    # This outer view saves the user's slice state; the inner view replaces its saved background with the new volume.
    workspace.open_views("video")
    if (slice_view := application.get_slice_view("Red")) is None:
        raise MissingPrerequisiteError("Slicer has no main window")
    composite_node = slice_view.logic.GetSliceCompositeNode()
    slice_node = slice_view.logic.GetSliceNode()
    with ExitStack() as cleanup:
        volume = slicer.util.addVolumeFromArray(np.zeros((20, 30, 40), np.int16), name="CataractAI self-test volume")
        cleanup.callback(slicer.mrmlScene.RemoveNode, volume)
        cleanup.callback(composite_node.SetBackgroundVolumeID, None)
        with closing(VideoView("CataractAI self-test video", slice_view)) as view:
            view.show(OverlayState(), _FRAMES[0])
            # Slicer's volume reader makes these two calls for every slice; the user's other slices must not change.
            composite_node.SetBackgroundVolumeID(volume.GetID())
            slice_view.logic.FitSliceToAll()
            wait_until(lambda: composite_node.GetBackgroundVolumeID() == view.volume.GetID())
            assert abs(slice_node.GetSliceOffset()) < 1e-3, "the slice is not in the video's plane, S = 0"
        assert composite_node.GetBackgroundVolumeID() == volume.GetID()


def check_unsaved_nodes(workspace: Workspace) -> None:
    """Check that Slicer's query before exit finds none of the extension's nodes while they are hidden."""
    workspace.open_views("video")[0].show(OverlayState(), _FRAMES[0])
    workspace.tool_nodes.update({"cystotome": [np.eye(4).ravel().tolist()]})
    workspace.result_nodes.update_table("CataractAI self-test table", {"MetricValue": [1.0]})
    assert _count_unsaved_owned_nodes() > 0
    show_nodes = hide_owned_nodes()
    try:
        assert _count_unsaved_owned_nodes() == 0
    finally:
        show_nodes()


def _yield_once() -> TaskGenerator[None]:
    yield None


def _encode_frame(rgb: np.ndarray) -> Any:
    """Return `rgb` as a `vtkStreamingVolumeFrame`, in the codec that every Slicer has."""
    volume = slicer.vtkMRMLVectorVolumeNode()
    slicer.util.updateVolumeFromArray(volume, rgb[None])
    frame = slicer.vtkStreamingVolumeFrame()
    is_encoded = slicer.vtkRawRGBVolumeCodec().EncodeImageData(volume.GetImageData(), frame)
    assert is_encoded
    return frame


def _count_unsaved_owned_nodes() -> int:
    nodes = vtk.vtkCollection()
    slicer.mrmlScene.GetStorableNodesModifiedSinceRead(nodes)
    return sum(node.GetAttribute(OWNER_ATTRIBUTE) is not None for node in nodes)


SCENE_CHECKS: dict[str, Check] = {
    "Transform from the Transforms module": check_generic_transform,
    "Streaming volume": check_streaming_volume,
    "Volume loaded under the video view": check_volume_under_video,
    "No unsaved CataractAI nodes on exit": check_unsaved_nodes,
}
