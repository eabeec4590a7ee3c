"""The Reload and Test self-test: its checks, its report, and its isolation from the user's state."""

import getpass
import importlib
import platform
import socket
import tomllib
from pathlib import Path

import numpy as np
import pytest

from CataractAILib import __version__
from CataractAILib.errors import InputError

HEADER_LINE_COUNT = 4
PRIVATE_TEXT = r"Ada Okafor: /home/aokafor/eye.mp4, C:\Users\aokafor\eye.mp4 on lab-pc-7"


@pytest.fixture
def slicer(workspace):
    module = importlib.import_module("slicer")
    module.mrmlScene.Clear(0)
    yield module
    module.mrmlScene.Clear(0)


@pytest.fixture
def run_self_test(slicer, capsys):
    """A function that runs a module's self-test, and returns the report's lines for the checks."""

    def run_self_test(module_name):
        getattr(importlib.import_module(module_name), f"{module_name}Test")().runTest()
        return capsys.readouterr().out.splitlines()[HEADER_LINE_COUNT:]

    return run_self_test


@pytest.fixture
def missing_engine(monkeypatch):
    monkeypatch.setattr("CataractAILib.ipc.installation.Installation.is_ready", False)


@pytest.fixture
def read_user_state(application, slicer, workspace, red_slice_view):
    """A function that returns the state of a scene, settings and a store that are in use."""
    application.layout_manager.setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)
    slicer.mrmlScene.GetSubjectHierarchyNode()  # created on first use here, and at startup in the application
    application.load_volume(np.zeros((10, 20, 30), np.int16)).SetName("Ada Okafor")
    slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTransformNode", "CystotomeTipToCystotome")
    workspace.result_nodes.update_table("CataractAI metrics", {"MetricValue": [1.0]})
    workspace.update_settings(setup="Rig A", show_3d=True)
    workspace.store.add_trainee("Ada Okafor")
    slice_logic = red_slice_view.sliceLogic()
    slice_logic.GetSliceNode().SetOrientation("Coronal")
    slice_logic.GetSliceNode().SetSliceOffset(7)

    def read_user_state():
        application.processEvents()
        paths = [*workspace.home_directory.rglob("*"), *workspace.store.root.rglob("*")]
        return {
            "nodes": {
                node.GetID(): (node.GetName(), node.GetHideFromEditors()) for node in slicer.mrmlScene.GetNodes()
            },
            "layout": application.layout_manager.layoutLogic().GetLayoutNode().GetViewArrangement(),
            "background": slice_logic.GetSliceCompositeNode().GetBackgroundVolumeID(),
            "geometry": slicer.util.arrayFromVTKMatrix(slice_logic.GetSliceNode().GetXYToRAS()).round(6).tolist(),
            "settings": workspace.settings,
            "store": workspace.store,
            "files": {path: path.is_file() and path.read_bytes() for path in paths},
        }

    return read_user_state


@pytest.mark.slow
def test_checks_that_use_the_engine_pass_and_preserve_the_users_state(run_self_test, read_user_state):
    """test_packaging.py runs the checks of all three modules."""
    expected_state = read_user_state()
    assert [line.split()[0] for line in run_self_test("CataractCalibration")] == ["passed"] * 5
    assert read_user_state() == expected_state


def test_checks_are_skipped_without_slicer_igt_and_the_engine(run_self_test, slicer, missing_engine, monkeypatch):
    monkeypatch.delattr(slicer, "vtkSlicerPivotCalibrationLogic")
    assert run_self_test("CataractCalibration") == [
        "passed  Widget with no parent",
        "skipped Pivot and spin calibration (SlicerIGT is not installed)",
        "skipped Spin with marker flips (SlicerIGT is not installed)",
        "skipped Connect with no server (the engine is not installed; Try the demo installs it)",
        "skipped Crop (the engine is not installed; Try the demo installs it)",
    ]


@pytest.mark.parametrize("error_type", [AssertionError, InputError, OSError, KeyError])
def test_failure_report_has_versions_and_no_names_or_paths(
    run_self_test, read_user_state, missing_engine, monkeypatch, capsys, error_type
):
    def raise_error(*_):
        raise error_type(PRIVATE_TEXT) from ValueError(PRIVATE_TEXT)

    monkeypatch.setattr("CataractAISlicer.scene.video_view.VideoView._fit_frame", raise_error)
    expected_state = read_user_state()
    with pytest.raises(AssertionError) as failure:
        run_self_test("CataractAI")
    report = capsys.readouterr().out.strip()
    assert str(failure.value) == report
    assert failure.value.__context__ is None
    assert f"CataractAI {__version__}, Slicer 5.12." in report
    assert f"Python {platform.python_version()}" in report
    assert f"video view ({error_type.__name__} in CataractAISlicer.scene.video_view, line " in report
    statuses = [line.split()[0] for line in report.splitlines()[HEADER_LINE_COUNT:]]
    assert statuses == ["passed", "passed", "passed", "failed", "failed", "skipped"]
    for private_text in ("/", "\\", "kafor", "eye.mp4", "lab-pc-7", "Rig A", "Zürich"):
        assert private_text not in report
    assert not {getpass.getuser(), socket.gethostname()} & set(report.split())
    assert read_user_state() == expected_state


@pytest.mark.parametrize(
    ("check_name", "target", "replacement"),
    [
        ("scene_checks.check_generic_transform", "scene.recordings.list_linear_transforms", list),
        ("scene_checks.check_streaming_volume", "scene.recordings._decode_frame", lambda _: False),
        ("scene_checks.check_volume_under_video", "scene.video_view.VideoView._on_slice_changed", lambda *_: None),
        ("scene_checks.check_unsaved_nodes", "scene.nodes.OwnedNodes.__iter__", lambda _: iter(())),
        ("tracking_checks.check_spin_with_flips", "logic.tool_calibration.MIN_POSE_COUNT", 1000),  # no filtering
    ],
)
def test_check_detects_a_regression(slicer, workspace, monkeypatch, check_name, target, replacement):
    from CataractAISlicer.selftest.support import open_temporary_workspace

    module_name, function_name = check_name.split(".")
    check = getattr(importlib.import_module(f"CataractAISlicer.selftest.{module_name}"), function_name)
    monkeypatch.setattr(f"CataractAISlicer.{target}", replacement)
    monkeypatch.setattr("CataractAISlicer.selftest.support._TIMEOUT_S", 0.1)
    with (
        open_temporary_workspace(workspace.home_directory / "check", workspace.engine) as temporary_workspace,
        pytest.raises((AssertionError, InputError, TimeoutError)),
    ):
        check(temporary_workspace)


def test_open_video_view_is_restored(run_self_test, read_user_state, workspace, missing_engine):
    from CataractAISlicer.overlay.state import OverlayState

    (view,) = workspace.open_views("video")
    view.show(OverlayState(), np.zeros((90, 160, 3), np.uint8))
    expected_state = read_user_state()
    run_self_test("CataractAI")
    assert read_user_state() == expected_state


def test_self_test_is_refused_during_a_trial(run_self_test, workspace, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(type(workspace), "has_active_session", True)
        with pytest.raises(InputError, match="Wait until the trial is saved"):
            run_self_test("CataractAI")


def test_reported_version_is_the_package_version():
    pyproject = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text(encoding="utf-8"))
    assert __version__ == pyproject["project"]["version"]
