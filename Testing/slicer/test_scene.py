"""The extension in a scene and views that the user and other modules also modify."""

import importlib

import numpy as np
import pytest

from CataractAILib.errors import InputError
from CataractAILib.ipc.protocol import CapturedFrameMetadata
from CataractAILib.ipc.ring import create_ring

FRAMES = np.random.default_rng(0).integers(0, 256, (3, 36, 64, 3), np.uint8)
CT_VOXELS = np.zeros((20, 30, 40), np.int16)


@pytest.fixture
def slicer(workspace):
    """The `slicer` module, with a scene that is empty before and after the test."""
    module = importlib.import_module("slicer")
    module.mrmlScene.Clear(0)
    yield module
    module.mrmlScene.Clear(0)


def open_video_view(workspace):
    from CataractAISlicer.overlay.state import OverlayState

    (view,) = workspace.open_views("video")
    view.show(OverlayState(), FRAMES[0])
    return view


def create_translation(x=0, z=0):
    matrix = np.eye(4)
    matrix[:3, 3] = (x, 0, z)
    return matrix


def create_streaming_volume(slicer, rgb):
    """Return a node that holds only a compressed frame, as one that is read from a file or a stream does."""
    source = slicer.vtkMRMLVectorVolumeNode()
    slicer.util.updateVolumeFromArray(source, rgb[None])
    frame = slicer.vtkStreamingVolumeFrame()
    assert slicer.vtkRawRGBVolumeCodec().EncodeImageData(source.GetImageData(), frame)
    volume = slicer.vtkMRMLStreamingVolumeNode()
    volume.SetAndObserveFrame(frame)
    return volume


def create_compressed_recording(slicer):
    sequence = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceNode", "Video")
    for index, rgb in enumerate(FRAMES):
        sequence.SetDataNodeAtValue(create_streaming_volume(slicer, rgb), str(index / 10))
    browser = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode", "Recording")
    browser.SetAndObserveMasterSequenceNodeID(sequence.GetID())
    return browser, sequence


def test_tip_from_the_transforms_module_is_read_and_a_warping_transform_is_not(slicer):
    import vtk

    from CataractAISlicer.scene.recordings import BrowserRecording

    tip = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTransformNode", "CystotomeTipToCystotome")
    slicer.util.updateTransformMatrixFromArray(tip, create_translation(x=50))
    warp = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTransformNode", "SideKnifeTipToSideKnife")
    warp.SetAndObserveTransformToParent(vtk.vtkThinPlateSplineTransform())
    poses = BrowserRecording(create_compressed_recording(slicer)[0]).read_poses()
    assert list(poses) == ["CystotomeTipToCystotome"]
    assert poses["CystotomeTipToCystotome"].tolist() == [[0, *create_translation(x=50).flat]]


@pytest.mark.parametrize("module_name", ["CataractAI", "CataractTutor", "CataractCalibration"])
def test_widget_with_no_parent_is_shown_and_refreshed(user, workspace, module_name):
    widget = getattr(importlib.import_module(module_name), f"{module_name}Widget")()
    results = []
    widget.status_bar.monitor_task(workspace.start_task(progress for progress in ()), results.append)
    user.wait_until(lambda: results)
    assert widget.parent.visible
    widget.exit()
    widget.parent.close()


def test_quitting_asks_to_save_only_for_the_users_nodes(application, slicer, workspace):
    open_video_view(workspace)
    workspace.tool_nodes.update({"cystotome": [create_translation(x=5).ravel()]})
    table = workspace.result_nodes.update_table("CataractAI metrics", {"MetricValue": [1.0]})
    application.window.close()
    assert application.window.has_asked_to_save is False
    application.processEvents()
    assert not table.GetHideFromEditors()  # the Tables module still lists it if the exit is canceled
    application.load_volume(CT_VOXELS)
    application.window.close()
    assert application.window.has_asked_to_save is True


def test_video_survives_loading_a_volume_which_is_shown_afterwards(application, slicer, workspace, red_slice_view):
    application.layout_manager.setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)
    view = open_video_view(workspace)
    expected_pixels = red_slice_view.read_pixels()
    volume = application.load_volume(CT_VOXELS)
    assert (red_slice_view.read_pixels() == expected_pixels).all()
    view.close()
    slice_logic = red_slice_view.sliceLogic()
    assert slice_logic.GetSliceCompositeNode().GetBackgroundVolumeID() == volume.GetID()
    assert slice_logic.GetSliceNode().GetFieldOfView()[1] == pytest.approx(30, abs=1)
    layout_node = application.layout_manager.layoutLogic().GetLayoutNode()
    assert layout_node.GetViewArrangement() == layout_node.SlicerLayoutFourUpView


@pytest.mark.parametrize("is_driver_set_first", [True, False])
def test_reslice_driver_is_suspended_while_video_is_shown(slicer, workspace, red_slice_view, is_driver_set_first):
    from slicer_application import ResliceDriver

    slice_node = red_slice_view.sliceLogic().GetSliceNode()
    open_video_view(workspace)
    expected_pixels = red_slice_view.read_pixels()
    transform = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTransformNode")
    ResliceDriver(transform, slice_node)
    if is_driver_set_first:
        workspace.close_views()
        open_video_view(workspace)
    slicer.util.updateTransformMatrixFromArray(transform, create_translation(z=40))
    assert (red_slice_view.read_pixels() == expected_pixels).all()
    workspace.close_views()
    slicer.util.updateTransformMatrixFromArray(transform, create_translation(z=70))
    assert slice_node.GetSliceToRAS().GetElement(2, 3) == 70


def test_second_workspace_takes_over_the_slice_until_its_view_closes(slicer, workspace, red_slice_view, tmp_path):
    from CataractAISlicer.workspace import Workspace

    composite_node = red_slice_view.sliceLogic().GetSliceCompositeNode()
    first_view = open_video_view(workspace)
    second_workspace = Workspace(tmp_path, engine=workspace.engine)
    second_view = open_video_view(second_workspace)
    first_view.show(first_view.overlay_state, FRAMES[1])
    assert composite_node.GetBackgroundVolumeID() == second_view.volume.GetID()
    second_workspace.dispose()
    slicer.app.processEvents()
    assert composite_node.GetBackgroundVolumeID() == first_view.volume.GetID()


def test_users_layers_and_slice_geometry_are_restored(application, slicer, workspace, red_slice_view):
    volume_id = application.load_volume(CT_VOXELS).GetID()
    composite_node = red_slice_view.sliceLogic().GetSliceCompositeNode()
    composite_node.SetForegroundVolumeID(volume_id)
    slice_node = red_slice_view.sliceLogic().GetSliceNode()
    slice_node.SetOrientation("Coronal")
    slice_node.SetSliceOffset(7)
    expected_matrix = slicer.util.arrayFromVTKMatrix(slice_node.GetXYToRAS())
    open_video_view(workspace)
    workspace.close_views()
    assert (composite_node.GetBackgroundVolumeID(), composite_node.GetForegroundVolumeID()) == (volume_id, volume_id)
    assert slicer.util.arrayFromVTKMatrix(slice_node.GetXYToRAS()) == pytest.approx(expected_matrix)


@pytest.mark.slow
@pytest.mark.parametrize("next_action", ["load a volume", "exit the module"])
def test_compressed_video_is_recorded_and_its_view_is_released_after_the_trial(
    application, slicer, open_module, user, workspace, red_slice_view, next_action
):
    browser, _ = create_compressed_recording(slicer)
    module = open_module("CataractAI")
    user.select_item("Volume in the scene")
    user.click("Start")
    view = workspace.live_session.view
    user.wait_until(lambda: view.overlay_state.notice == "Waiting for video")
    module.exit()
    module.enter()
    for frame_index, item_number in enumerate((1, 2, 0)):
        browser.SetSelectedItemNumber(item_number)
        user.wait_until(lambda index=frame_index: module.logic.record and module.logic.record.index == index)
        assert (slicer.util.arrayFromVolume(view.volume)[0] == FRAMES[item_number]).all()
    module.logic.stop().wait()
    assert "Trial saved" in red_slice_view.get_texts()
    if next_action == "load a volume":
        application.load_volume(CT_VOXELS)
    else:
        module.exit()
    application.processEvents()
    assert not red_slice_view.get_texts()


def test_compressed_sequence_is_read_without_keeping_decoded_frames(slicer):
    from CataractAISlicer.scene.recordings import BrowserRecording

    browser, sequence = create_compressed_recording(slicer)
    assert np.array_equal(list(BrowserRecording(browser).iter_frames()), FRAMES)
    last_node = sequence.GetNthDataNode(len(FRAMES) - 1)
    assert slicer.vtkMRMLVolumeNode.GetImageData(last_node) is None  # the base class's method does not decode


def test_missing_codec_is_named_and_an_undecodable_live_frame_is_skipped(slicer):
    from CataractAISlicer.logic.source import Source
    from CataractAISlicer.scene.recordings import VolumeSender

    volume = create_streaming_volume(slicer, FRAMES[0])
    frame = create_streaming_volume(slicer, FRAMES[1]).GetFrame()
    frame.SetCodecFourCC("VP90")
    with create_ring(CapturedFrameMetadata) as ring:
        sender = VolumeSender(volume, ring)
        volume.SetAndObserveFrame(frame)
        sender.send_if_new()
        assert ring.read_next() is None
    with pytest.raises(InputError, match="VP90"):
        Source.volume(volume)


@pytest.mark.parametrize("origin", ["action", "result callback", "refresh", "check box"])
def test_unexpected_exception_is_shown_in_the_panel(open_module, qt, user, workspace, monkeypatch, origin):
    module = open_module("CataractAI")

    def raise_error(*_, **__):
        raise KeyError("pose")

    if origin == "action":
        monkeypatch.setattr(module.logic, "start", raise_error)
        user.click("Try the demo")
    elif origin == "check box":
        monkeypatch.setattr(workspace, "update_settings", raise_error)
        user.click("Lens outline")
    elif origin == "refresh":
        monkeypatch.setattr(module.panel, "refresh", raise_error)
    else:
        module.status_bar.monitor_task(workspace.start_task(progress for progress in ()), raise_error)
    user.wait_until(lambda: qt.slot_errors and qt.slot_errors.pop())  # Slicer logs the traceback of a slot's exception
    assert "KeyError: 'pose'" in module.status_bar.message_label.text
