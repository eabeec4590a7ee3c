import contextlib
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from CataractAILib.domain.samples import ImageSample, PoseSample, TextSample
from CataractAILib.errors import InputError
from CataractAILib.formats.sequence.sequence_file import read_poses
from CataractAILib.formats.video.reader import VideoReader
from CataractAILib.recording.acquisition import Acquisition
from CataractAILib.recording.files import RecordingFiles
from CataractAILib.recording.recorder import Recorder
from CataractAILib.recording.recovery import needs_recovery, recover_recording
from CataractAILib.streaming.igtl.receiver import IgtlSource
from CataractAILib.tracking.calibration_store import CalibrationStore
from CataractAILib.tracking.calibrations import TipCalibration, read_calibrations
from CataractAILib.tracking.markers.layout import read_layout
from CataractAILib.tracking.pivot import build_tip_to_tool
from CataractAILib.tracking.tips import load_tips

UTC = 1_800_000_000.0
RECORD_AND_WAIT = """
import sys, time
from pathlib import Path
from CataractAILib.recording.acquisition import Acquisition
from CataractAILib.streaming.igtl.receiver import IgtlSource
acquisition = Acquisition(IgtlSource([sys.argv[1]], idle_timeout_s=600), Path(sys.argv[2]))
time.sleep(600)
"""


def make_gray_image(level, width=32, height=24):
    return np.full((height, width, 3), level, np.uint8)


def encode_stream(wire, count):
    """Each frame's brightness equals its index, and each pose's x is its index plus 1."""
    return b"".join(
        wire.image(UTC + index / 30, make_gray_image(index)) + wire.transform(UTC + index / 30, x=index + 1)
        for index in range(count)
    )


def read_recorded_frames(directory):
    return list(VideoReader(directory / "video.mkv").read_frames())


def iter_frames(acquisition):
    while not acquisition.ended:
        if frame := acquisition.read_frame(0.1):
            yield frame


def read_summary(directory):
    path = directory / "recording.json"
    return json.loads(path.read_text()) if path.exists() else {"frames": {"recorded": 0}, "ended": None}


@pytest.mark.slow
def test_frames_reach_analysis_with_the_index_and_time_that_they_have_in_the_recording(server, wire, tmp_path):
    times = [0, 0.033, 0.1, 0.5, 0.517]
    server.play(
        *(wire.image(UTC + time, make_gray_image(40 * index)) for index, time in enumerate(times)),
        wire.transform(UTC + 0.25),
    )
    with Acquisition(IgtlSource([server.address], once=True), tmp_path, max_backlog=10) as acquisition:
        live = [(frame.index, frame.time, frame.rgb[0, 0, 0]) for frame in iter_frames(acquisition)]
    assert live == [(index, time, 40 * index) for index, time in enumerate(times)]
    stored = [(frame.index, frame.time, frame.rgb[0, 0, 0]) for frame in read_recorded_frames(tmp_path)]
    assert np.array(stored) == pytest.approx(np.array(live), rel=0.03)
    assert read_poses(tmp_path / "poses.igs.mha")["CystotomeToTracker"].times.tolist() == [UTC + 0.25]
    assert acquisition.get_status() == read_summary(tmp_path)
    assert acquisition.get_status()["ended"] == "source_ended"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["poses.igs.mha", "recording.json", "video.mkv"]


@pytest.mark.slow
def test_slow_analysis_gets_the_latest_frame_and_the_recording_is_complete(server, wire, tmp_path, wait_until):
    with Acquisition(IgtlSource([server.address], idle_timeout_s=600), tmp_path) as acquisition:
        server.accept().sendall(encode_stream(wire, 200))
        wait_until(lambda: acquisition.get_status()["poses"]["received"] == 200)
        assert acquisition.read_frame(60).index == 199
        acquisition.add_event("flap lifted")
        wait_until(lambda: acquisition.poses["CystotomeToTracker"][1] is None)  # The pose times out.
    expected_counts = {"received": 200, "recorded": 200, "dropped": 0}
    assert [acquisition.get_status()[key] for key in ("frames", "poses", "ended")] == [
        expected_counts,
        expected_counts,
        "stopped",
    ]
    assert [frame.rgb[0, 0, 0] for frame in read_recorded_frames(tmp_path)] == pytest.approx(range(200), abs=3)
    (event,) = acquisition.get_status()["events"]
    assert (event["text"], event["time"] >= 199 / 30) == ("flap lifted", True)


@pytest.mark.slow
def test_a_restart_at_another_frame_size_goes_into_the_same_video_with_its_proportions(
    server, wire, tmp_path, wait_until
):
    with Acquisition(IgtlSource([server.address]), tmp_path) as acquisition:
        with server.accept() as connection:
            connection.sendall(wire.image(UTC, make_gray_image(200, 64, 32)))
        server.accept().sendall(wire.image(5, make_gray_image(200, 16, 16)))
        wait_until(lambda: acquisition.get_status()["frames"]["recorded"] == 2)
    assert {"disconnection", "reconnection", "clock_step", "size_change"} <= acquisition.get_status()["faults"].keys()
    second = read_recorded_frames(tmp_path)[1]
    assert np.flatnonzero(second.rgb[16, :, 0] > 100).tolist() == list(range(16, 48))
    assert 0 < second.time < 60


@pytest.fixture
def recording(server, wire, tmp_path, wait_until):
    """A parent process that has recorded three seconds."""
    command = [sys.executable, "-c", RECORD_AND_WAIT, server.address, tmp_path]
    with subprocess.Popen(command, start_new_session=True) as parent_process:
        try:
            server.accept().sendall(encode_stream(wire, 90))
            wait_until(lambda: read_summary(tmp_path)["frames"]["recorded"] == 90)
            yield parent_process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(parent_process.pid, signal.SIGKILL)


@pytest.mark.slow
def test_sigkill_of_both_processes_loses_under_a_second(recording, tmp_path, wait_until):
    assert recover_recording(tmp_path) is None  # it is still running
    os.killpg(recording.pid, signal.SIGKILL)
    wait_until(lambda: recover_recording(tmp_path))
    summary = read_summary(tmp_path)
    frames = read_recorded_frames(tmp_path)
    assert 60 <= len(frames) == summary["frames"]["recorded"] == 90 - summary["frames"]["dropped"]
    assert read_poses(tmp_path / "poses.igs.mha")["CystotomeToTracker"].positions[:, 0].tolist() == list(range(1, 91))
    assert (summary["ended"], needs_recovery(tmp_path)) == ("interrupted", False)


@pytest.mark.slow
def test_recording_is_finalized_when_its_parent_is_killed(recording, tmp_path, wait_until):
    recording.kill()
    wait_until(lambda: read_summary(tmp_path)["ended"] == "interrupted")
    assert (
        len(read_recorded_frames(tmp_path)) == len(read_poses(tmp_path / "poses.igs.mha")["CystotomeToTracker"]) == 90
    )


@pytest.mark.slow
def test_recording_is_recovered_when_its_process_is_killed(server, wire, tmp_path, wait_until):
    with Acquisition(IgtlSource([server.address], idle_timeout_s=600), tmp_path) as acquisition:
        server.accept().sendall(encode_stream(wire, 90))
        wait_until(lambda: read_summary(tmp_path)["frames"]["recorded"] == 90)
        os.kill(acquisition.pid, signal.SIGKILL)
        list(iter_frames(acquisition))
    assert (acquisition.get_status()["ended"], acquisition.get_status()["poses"]["recorded"]) == ("interrupted", 90)


@pytest.mark.slow
def test_a_full_disk_ends_the_trial_cleanly(server, wire, tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (120, 96, 128, 3), np.uint8)
    with Acquisition(IgtlSource([server.address], idle_timeout_s=600), tmp_path) as acquisition:
        resource.prlimit(acquisition.pid, resource.RLIMIT_FSIZE, (400_000, 400_000))
        server.play(
            *(wire.image(UTC + index / 30, rgb) + wire.transform(UTC + index / 30) for index, rgb in enumerate(noise))
        )
        list(iter_frames(acquisition))
    summary = read_summary(tmp_path)
    assert (summary["ended"], "disk is full" in summary["problems"][0]) == ("disk_full", True)
    assert 15 <= len(read_recorded_frames(tmp_path)) == summary["frames"]["recorded"] < summary["frames"]["received"]
    assert len(read_poses(tmp_path / "poses.igs.mha")["CystotomeToTracker"]) == summary["poses"]["recorded"] >= 15


def test_recording_stops_while_disk_space_suffices_to_finalize(tmp_path, monkeypatch):
    recorder = Recorder(tmp_path)
    recorder.add_sample(ImageSample("Image", 1, make_gray_image(9)))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1_000_000))
    recorder.write_checkpoint()
    recorder.add_sample(ImageSample("Image", 2, make_gray_image(9)))
    summary = recorder.close()
    assert (summary["ended"], summary["frames"]) == ("disk_full", {"received": 2, "recorded": 1, "dropped": 1})


def test_a_recording_is_never_overwritten(tmp_path):
    Recorder(tmp_path).close()
    with pytest.raises(InputError, match="already holds a recording"):
        Acquisition(IgtlSource([]), tmp_path)


@pytest.mark.parametrize(("claimed", "setup"), [("simulator", "simulator"), ("theatre", "lab")])
def test_only_the_simulator_may_name_the_setup_and_calibrations_follow_it(tmp_path, claimed, setup):
    CalibrationStore().save("lab", TipCalibration("forceps", build_tip_to_tool((0, 0, 90))))
    recorder = Recorder(tmp_path, "lab")
    recorder.add_sample(TextSample("Setup", 0, claimed))
    recorder.add_sample(ImageSample("Image", 1, make_gray_image(9)))
    assert recorder.close()["setup"] == VideoReader(tmp_path / "video.mkv").setup == setup
    copied = tmp_path / "calibrations.json"
    assert (list(read_calibrations(copied)) if copied.exists() else []) == (["forceps"] if setup == "lab" else [])


def test_text_that_a_server_repeats_is_one_event(tmp_path):
    recorder = Recorder(tmp_path)
    for text in "up", "up", "down":
        recorder.add_sample(TextSample("Pedal", 0, text))
    assert [event["text"] for event in recorder.close()["events"]] == ["up", "down"]


def test_a_truncated_journal_keeps_its_complete_entries(tmp_path):
    recorder = Recorder(tmp_path / "running")
    for index in range(3):
        recorder.add_sample(PoseSample("AToB", index, build_tip_to_tool((0, 0, 1 + index))))
    killed = RecordingFiles(shutil.copytree(tmp_path / "running", tmp_path / "killed"))
    recorder.close()
    (journal,) = killed.journal.iterdir()
    journal.write_bytes(journal.read_bytes()[:-5])
    assert recover_recording(killed.directory)["poses"]["recorded"] == 2
    assert read_poses(killed.poses)["AToB"].positions[:, 2].tolist() == [1, 2]


def test_a_killed_recording_and_a_marker_layout_of_format_1_still_open(tmp_path):
    directory = shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "trial")
    summary = recover_recording(directory)
    assert (summary["setup"], summary["poses"]["recorded"], summary["events"][0]["text"]) == ("lab", 3, "start")
    tip = load_tips(directory / "poses.igs.mha")["cystotome"].select_valid()
    assert tip.positions.tolist() == [[0, 0, 101], [0, 0, 103]]
    assert read_layout(directory / "markers.json").bodies["Reference"][0].max() == 25
