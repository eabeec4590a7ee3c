import shutil
from types import SimpleNamespace

import pytest

from CataractAILib.core.resources import get_resource_path
from CataractAILib.rig.computer_checks import check_disk, check_models
from CataractAILib.rig.device_checks import check_devices, collect_stream_statistics
from CataractAILib.streaming.igtl.receiver import IgtlSource
from CataractAILib.tracking.calibrations import TipCalibration
from CataractAILib.tracking.pivot import build_tip_to_tool


def run_device_checks(server, *messages, calibrations=()):
    server.play(*messages)
    statistics = collect_stream_statistics(IgtlSource([server.address], once=True), 60)
    results = check_devices(statistics, {item.tool: item for item in calibrations})
    return {result.subject: f"{result.status}: {result.detail}" for result in results}


def test_checks_report_stream_rates_and_missing_devices(server, wire):
    messages = [wire.image(1 + index / 25) for index in range(10)]
    for index in range(10):
        time = 1 + index / 60
        messages += [wire.transform(time, index), wire.transform(time, 0, "ForcepsToTracker")]
        messages += [wire.transform(time, 7, "RhexisToTracker")]
    old_calibration = TipCalibration("cystotome", build_tip_to_tool((0, 0, 90)), date="2020-01-01T00:00:00+00:00")
    details = run_device_checks(server, *messages, calibrations=[old_calibration])
    assert details["Image_Reference"] == "ok: 32×24 at 25.0 frames/s"
    assert details["CystotomeToTracker"] == "ok: 60.0 poses/s, in view 90% of the time"
    expected = {
        "ForcepsToTracker": "never in view",
        "RhexisToTracker": "frozen",
        "Reference": "missing",
        "Side-port knife": "missing",
        "Toothed forceps": "no tip calibration",
        "Cystotome": "days ago",
    }
    assert {subject: text for subject, text in expected.items() if text in details[subject]} == expected


def test_video_and_poses_on_different_clocks_are_noticed(server, wire):
    assert "s apart" in run_device_checks(server, wire.image(5000), wire.transform(1000))["clocks"]


def test_compressed_video_fails_with_the_setting_to_change(server, wire):
    details = run_device_checks(server, wire.raw("VIDEO", bytes(99)))
    assert details["video"].startswith("failed")
    assert "<ImageNames>" in details["connection"]


def test_a_damaged_model_is_named(tmp_path):
    model = shutil.copytree(get_resource_path("Models", "forecaster"), tmp_path / "forecaster")
    damaged = next(path for path in model.iterdir() if path.name != "manifest.json")
    damaged.write_bytes(b"")
    (failure,) = [result for result in check_models(tmp_path, None) if result.status == "failed"]
    assert str(damaged) in failure.detail


def test_a_nearly_full_disk_fails(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=200e6))
    assert check_disk(tmp_path / "not yet made").status == "failed"


@pytest.mark.slow
def test_doctor_is_ready_without_a_rig_and_not_with_an_idle_server(command_json, server, tmp_path):
    report = command_json("doctor", "--out", tmp_path)
    assert report["ready"]
    assert {"perception model", "analysis speed", "recording speed", "disk"} <= {
        item["subject"] for item in report["findings"]
    }
    assert not command_json("doctor", "--out", tmp_path, "--igtl", server.address, "--seconds", 0.2)["ready"]
