import itertools
import json
import shutil
import socket

import numpy as np
import onnx
import pytest
from scipy.spatial.transform import Rotation

from CataractAILib.domain.samples import PoseSample
from CataractAILib.inference.models import find_model, save_model
from CataractAILib.streaming.igtl.replay import ReplayServer

pytestmark = pytest.mark.slow

TIP_OFFSET_MM = np.array([3.0, -1.0, 80.0])


class ToolPlayback:
    """Plays the poses of a cystotome that performs `motion`, relative to a tilted reference."""

    metadata_messages = ()
    motion = "cone"

    def iter_samples(self):
        reference = np.eye(4)
        reference[:3] = np.c_[Rotation.from_rotvec([0.3, 0.1, 0]).as_matrix(), [5, 6, 300]]
        for count in itertools.count():
            angle = count / 3
            pose = np.eye(4)
            axes = {
                "cone": [np.cos(angle), np.sin(angle), 0],
                "plane": [np.sin(angle), 0, 0],
                "roll": [0, 0, 2 * np.sin(angle)],
            }
            pose[:3, :3] = Rotation.from_rotvec(0.5 * np.array(axes[self.motion])).as_matrix()
            pose[:3, 3] = -pose[:3, :3] @ TIP_OFFSET_MM
            yield PoseSample("ReferenceToTracker", count / 100, reference + np.eye(4, k=3) * 1e-3 * (count % 2))
            yield PoseSample("CystotomeToTracker", count / 100, reference @ pose)


@pytest.fixture
def module(open_module):
    return open_module("CataractCalibration")


def test_tool_is_rejected_with_the_reason_then_calibrated_and_saved(module, user):
    playback = ToolPlayback()
    tab = module.panel.tips_tab
    user.click("New setup", ["Rig C"])
    tab.countdown_spin_box.value = 2
    tab.duration_spin_box.value = 2
    playback.motion = "plane"
    with ReplayServer(playback) as plus_server:
        user.enter_text(tab.addresses_edit, plus_server.address)
        user.click("Connect")
        user.wait_for_text("Cystotome | ● in view")
        assert "Side-port knife | ○ not seen" in user.get_visible_text()
        user.select_row("Cystotome")
        user.click("Calibrate: cystotome")
        user.wait_for_text("Pivot refused. The tool swung in one plane")
        assert "Accept" not in user.get_visible_text()

        playback.motion = "cone"
        user.click("Try again")
        user.wait_for_text("Spin refused. The shaft wobbled")
        assert "Start again" in user.get_visible_text()

        playback.motion = "roll"  # a second pivot would be rejected
        user.click("Try the spin again")
        user.wait_for_text("Spin passed")
        assert module.logic.calibrations("Rig C") == {}
        user.click("Accept")
        user.click("Disconnect")
    tip_to_tool = module.logic.calibrations("Rig C")["cystotome"].tip_to_tool
    assert tip_to_tool[:3, 3] == pytest.approx(TIP_OFFSET_MM, abs=0.05)
    assert tip_to_tool[:3, 2] == pytest.approx([0, 0, 1], abs=0.01)
    user.wait_for_text("Cystotome | ○ not seen | ±0.00 mm | ✔")


def test_connect_shows_the_cause_until_plus_starts_and_again_when_it_stops(module, user):
    with socket.socket() as bound_socket:  # reserves the port, and refuses connections
        bound_socket.bind(("127.0.0.1", 0))
        port = bound_socket.getsockname()[1]
        user.enter_text(module.panel.tips_tab.addresses_edit, f"127.0.0.1:{port}")
        user.click("Connect")
        user.wait_for_text(f"127.0.0.1:{port}: could not connect (Connection refused); is PLUS running")
    with ReplayServer(ToolPlayback(), port=port):
        user.wait_for_text("Cystotome | ● in view")
        user.wait_until(lambda: "could not connect" not in user.get_visible_text())
    user.wait_for_text("The connection to PLUS was lost")
    user.click("Disconnect")
    user.wait_until(lambda: "was lost" not in user.get_visible_text())


def test_default_host_is_ipv4_and_a_stored_address_is_unchanged(application, tmp_path):
    from CataractAISlicer.settings import UserSettings

    path = tmp_path / "settings.json"
    assert UserSettings.read(path).addresses == "127.0.0.1:18944, 127.0.0.1:18945"
    UserSettings(addresses="localhost:18944, localhost:18945").write(path)
    assert UserSettings.read(path).addresses == "localhost:18944, localhost:18945"


def test_hidden_tool_gives_no_poses(module):
    import slicer

    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTransformNode", "Marker3ToTracker")
    node.SetAttribute("TransformStatus", "OUT_OF_VIEW")
    task = module.logic.calibrate("cystotome", node, countdown_s=0, duration_s=0.2)
    for pose in ToolPlayback().iter_samples():
        slicer.util.updateTransformMatrixFromArray(node, pose.matrix)
        task.poll()
        if task.done:
            break
    assert task.result.pivot.reason.startswith("Only 0 poses")


def test_without_slicer_igt_the_panel_says_how_to_install_it(open_module, user, monkeypatch):
    monkeypatch.delattr("slicer.vtkSlicerPivotCalibrationLogic")
    open_module("CataractCalibration")
    assert "Extensions Manager, install SlicerIGT" in user.get_visible_text()


def test_check_my_setup_saves_corrections_and_reports_how_often_the_tools_were_right(
    trial, module, user, red_slice_view
):
    user.select_item("Rig A")
    user.open_tab("Check my setup")
    user.click("Pick frames")
    user.wait_for_text("0 of 30 confirmed")
    check = module.panel.setup_check_tab.frame_check
    assert red_slice_view.read_pixels()[250:450, 400:700].mean() > 40
    user.click("Add something")
    user.select_item("Main-incision knife")
    last = check.handles.node.GetNumberOfControlPoints() - 1
    check.handles.node.SetNthControlPointPosition(last, 30, -20, 0)  # dragged past the other corner and off the frame
    user.click("This frame is right")
    first, second, *_ = json.loads(
        (module.logic.store.setups.find_frames_directory("Rig A") / "labels.json").read_bytes()
    )["frames"]
    assert (first["checked"], second["checked"]) == (True, False)
    assert first["objects"][-1] == {"name": "keratome_angled", "box": [0, 20, 192, 108]}
    user.click("How often was it right?")
    user.wait_for_text("do not count as checked")
    assert not module.logic.store.folder(trial).summary()["names_checked"]

    user.click("Back")
    user.select_row("Main-incision knife")
    user.click("Not there")
    for _ in range(30):
        user.click("This frame is right")
    user.wait_for_text("Tool names are now checked")
    assert module.logic.store.folder(trial).summary()["names_checked"]


def write_degraded_model(directory):
    """Copy the pretrained detector with its ONNX kernels zeroed. Training starts from its intact weights file."""
    pretrained_model = find_model("perception")
    shutil.copytree(pretrained_model.directory, directory)
    network = onnx.load(directory / "model.onnx")
    for tensor in network.graph.initializer:
        if len(tensor.dims) == 4:
            zeros = np.zeros_like(onnx.numpy_helper.to_array(tensor))
            tensor.CopyFrom(onnx.numpy_helper.from_array(zeros, tensor.name))
    onnx.save(network, directory / "model.onnx")
    manifest = pretrained_model.manifest
    details = {key: value for key, value in manifest.items() if key not in ("setups", "checksums")}
    save_model(directory, "perception", manifest["kind"], list(manifest["checksums"]), [], details)
    return directory


def test_fine_tuning_installs_a_better_model_and_reanalyzes_the_trials(module, tutor, make_clip, tmp_path):
    logic = module.logic
    for start in (20, 24):
        tutor.import_videos(make_clip(start, start + 2, setup=None), None, "Rig A").wait()
    frame_check = logic.pick_frames("Rig A", count=4).wait()
    for _ in frame_check.frames:
        frame_check.confirm()
    degraded_model = logic.store.setups.install_model("Rig A", write_degraded_model(tmp_path / "degraded"))

    result = logic.fine_tune("Rig A", steps=2).wait()

    assert result["after"]["map50"] > result["before"]["map50"]
    assert result["improved"]
    model = logic.store.setups.find_model("Rig A", "perception")
    assert model.id not in (degraded_model.id, find_model("perception").id)
    assert [tutor.summary(trial.id)["models"]["perception"] for trial in logic.store.trials()] == [model.id] * 2
