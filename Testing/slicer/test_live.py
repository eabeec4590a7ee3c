import os
import signal

import numpy as np
import pytest

from CataractAILib.errors import InputError
from CataractAILib.formats.sequence.sequence_file import read_poses
from CataractAILib.formats.video.reader import VideoReader
from CataractAILib.streaming.igtl.replay import ReplayServer

pytestmark = pytest.mark.slow


@pytest.fixture
def module(open_module):
    return open_module("CataractAI")


@pytest.fixture
def recording(module, user, plus_server):
    """A trial from PLUS, started at the panel, with at least a second recorded."""
    user.enter_text(module.panel.source_picker.addresses_edit, plus_server.address)
    user.click("Start")
    user.wait_until(lambda: module.logic.record and module.logic.record.time > 1)
    return module.logic.workspace.live_session


def is_alive(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def test_one_click_plays_the_demo_with_its_overlay_tools_and_results(module, user, red_slice_view, workspace):
    import slicer

    from CataractAISlicer.overlay.drawing import SKY

    user.click("Try the demo")
    user.wait_until(
        lambda: (
            module.logic.record
            and module.logic.record.lens
            and "keratome_straight" in workspace.tool_nodes.visible_tools
        )
    )
    assert (red_slice_view.read_pixels()[80:650, :780] == SKY[:3]).all(axis=2).sum() > 500
    user.click("Lens outline")
    user.wait_until(lambda: "lens" not in workspace.live_session.view.overlay_state.layers)
    assert not (red_slice_view.read_pixels()[80:650, :780] == SKY[:3]).all(axis=2).any()
    user.click("Steps and timer")
    user.wait_until(
        lambda: module.logic.record and not any(":0" in text or ":1" in text for text in red_slice_view.get_texts())
    )
    tip = slicer.util.getNode("SideKnifeTipToSideKnife")
    assert tip.GetParentTransformNode().GetName() == "SideKnifeToReference"
    assert slicer.util.getNode("Side-port knife").GetParentTransformNode() is tip

    user.click("Stop")
    user.click("Plot it")
    (chart,) = user.wait_until(lambda: slicer.app.shown_charts[-1:])
    assert chart.GetNumberOfPlotSeriesNodes() == 2
    assert slicer.util.getNode("CataractAI metrics").GetColumnName(0) == "MetricName"
    assert "Trial saved" in red_slice_view.get_texts()
    assert not workspace.tool_nodes.visible_tools
    assert [trial.setup for trial in workspace.store.trials()] == ["simulator"]


def test_lost_video_is_obvious_clears_the_results_and_resumes_in_the_same_trial(
    recording, user, red_slice_view, plus_server, short_video, workspace
):
    plus_server.close()
    user.wait_until(lambda: any(text.startswith("No video for") for text in red_slice_view.get_texts()))
    assert recording.view.overlay_state.record is None
    assert not recording.view.overlay_state.scores
    with ReplayServer(short_video, port=int(plus_server.address.split(":")[1]), loop=True):
        user.wait_until(lambda: recording.view.overlay_state.record)
        user.click("Stop")
        user.wait_for_text("Open the report")
    assert len(workspace.store.trials()) == 1


def test_crashed_engine_is_reported_and_restarted_with_the_recording_kept(recording, user, workspace):
    os.kill(workspace.engine.process.pid, signal.SIGKILL)
    user.wait_for_text("The engine was restarted")
    user.wait_until(lambda: recording.view.overlay_state.record)
    user.click("Stop")
    user.wait_for_text("Open the report")
    first, second = map(workspace.store.trial, recording.trials)
    assert (first.duration > 1, first.notes) == (True, "Cut short: the engine stopped.")
    assert second.duration is not None


def test_closing_the_scene_saves_the_trial(recording, workspace, red_slice_view):
    import slicer

    slicer.mrmlScene.Clear(0)
    assert workspace.store.trial(recording.task.wait()).duration > 1
    assert not red_slice_view.get_texts()
    assert not slicer.util.getNodesByClass("vtkMRMLVolumeNode")


def test_reloading_or_quitting_saves_the_trial_and_leaves_no_process(recording, module, workspace):
    pid = workspace.engine.process.pid
    module.cleanup()
    assert not is_alive(pid)
    assert workspace.store.trials()[0].duration > 1


def test_volume_node_is_recorded_frame_for_frame_with_the_scenes_tool_poses(module, user, workspace, short_video):
    import slicer

    frames = [frame.rgb for frame in VideoReader(short_video).read_frames()][:6]
    volume = slicer.util.addVolumeFromArray(
        frames[0][None], name="Image_Image", nodeClassName="vtkMRMLVectorVolumeNode"
    )
    marker = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode", "CystotomeToReference")
    user.select_item("Volume in the scene")
    user.select_item("Image_Image")
    user.click("Start")
    user.wait_until(lambda: workspace.live_session.view.overlay_state.notice == "Waiting for video")
    for frame_index, rgb in enumerate(frames):
        slicer.util.updateTransformMatrixFromArray(marker, np.eye(4) + np.eye(4, k=3) * (frame_index + 1))
        slicer.util.updateVolumeFromArray(volume, rgb[None])
        user.wait_until(lambda index=frame_index: module.logic.record and module.logic.record.index == index)
        assert (slicer.util.arrayFromVolume(workspace.live_session.view.volume)[0] == rgb).all()
    directory = workspace.store.folder(module.logic.stop().wait())
    assert directory.summary()["frames"] == len(frames)
    assert read_poses(directory.poses_path)["CystotomeToReference"].positions[:, 0].tolist() == [1, 2, 3, 4, 5, 6]
    slicer.mrmlScene.RemoveNode(marker)


@pytest.mark.parametrize(("content", "cause"), [(None, "no such file"), (b"not video", "notes.mp4")])
def test_bad_file_is_named_in_the_panel_and_leaves_no_trial(module, user, workspace, tmp_path, content, cause):
    if content:
        (tmp_path / "notes.mp4").write_bytes(content)
    user.select_item("Video file")
    user.enter_text(module.panel.source_picker.file_edit, str(tmp_path / "notes.mp4"))
    user.click("Start")
    user.wait_until(lambda: cause in module.status_bar.message_label.text)
    assert workspace.store.trials() == []


def test_trial_in_progress_keeps_the_screen_and_its_data(trial, recording, tutor, plus_server):
    from CataractTutor import Source

    actions = (
        lambda: tutor.review(trial),
        lambda: tutor.start(Source.plus(plus_server.address)),
        lambda: tutor.delete_trial(recording.trials[0]).wait(),
    )
    for action in actions:
        with pytest.raises(InputError, match="trial is"):
            action()
    assert tutor.store.trial(tutor.stop().wait()).duration > 1
