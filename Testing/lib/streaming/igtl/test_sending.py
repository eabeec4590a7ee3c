import json
import os
import re
import select
import shutil
import socket
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pyigtl
import pytest

from CataractAILib.domain.poses import PoseTrack
from CataractAILib.errors import InputError
from CataractAILib.formats.sequence.sequence_file import write_poses
from CataractAILib.formats.video.writer import VideoWriter
from CataractAILib.records import Alert, FrameRecord
from CataractAILib.streaming.igtl.publisher import ResultPublisher
from CataractAILib.streaming.igtl.replay import ReplayServer
from CataractAILib.tracking.calibrations import TipCalibration, write_calibrations

CPP_CLIENT = Path("/usr/share/doc/openigtlink-examples/examples/Receiver/ReceiveClient.cxx")
ORANGE = (200, 100, 20)


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    """Ten frames, and twenty poses that start half a second before them; the fourth pose is hidden."""
    directory = tmp_path_factory.mktemp("trial")
    with VideoWriter(directory / "video.mkv", (32, 24), "simulator") as writer:
        for index in range(10):
            writer.write(np.full((24, 32, 3), ORANGE, np.uint8), index / 10)
    matrices = np.tile(np.eye(4), (20, 1, 1))
    matrices[:, 0, 3] = np.arange(1, 21)
    track = PoseTrack(500 + np.arange(20) / 20, matrices, np.arange(20) != 3)
    write_poses(directory / "poses.igs.mha", {"CystotomeToTracker": track}, video_start=500.5)
    write_calibrations(directory / "calibrations.json", {"cystotome": TipCalibration("cystotome", matrices[0])})
    return directory


def get_port(server):
    return int(server.address.rpartition(":")[2])


def test_a_trial_is_replayed_with_its_timing_setup_and_calibrations(trial, listen):
    start_time = time.time()
    with ReplayServer(trial, speed=100) as server:
        received = listen(server.address, once=True).wait_for_end()
    assert server.address.startswith("127.0.0.1:")
    first = received.images[0].timestamp
    assert start_time < first < time.time() + 1
    assert [image.timestamp - first for image in received.images] == pytest.approx(np.arange(10) / 10, abs=1e-3)
    assert [pose.timestamp - first for pose in received.poses] == pytest.approx(np.arange(20) / 20 - 0.5, abs=1e-3)
    assert [index for index, pose in enumerate(received.poses) if pose.matrix is None] == [3]
    assert received.texts[0].text == "simulator"
    assert json.loads(received.texts[1].text)["tools"][0]["tool"] == "cystotome"


@pytest.mark.slow
def test_replay_is_no_faster_than_the_requested_speed(trial, listen):
    start_time = time.perf_counter()
    with ReplayServer(trial, speed=2) as server:
        assert listen(server.address, once=True).wait_for_end().images[-1].arrival_time - start_time >= 0.7


def test_a_loop_keeps_time_moving_forward(trial, listen, wait_until):
    with ReplayServer(trial, speed=100, loop=True) as server:
        received = listen(server.address)
        wait_until(lambda: len(received.images) > 25)
        assert not received.faults


def test_a_port_probe_does_not_consume_the_trial(trial, listen):
    with ReplayServer(trial, speed=1000) as server:
        socket.create_connection(("127.0.0.1", get_port(server))).close()
        assert len(listen(server.address, once=True).wait_for_end().images) == 10


def test_a_recording_of_poses_alone_is_served(real_data, listen):
    with ReplayServer(real_data / "tracking/pivot.igs.mha", speed=1e6) as server:
        assert len(listen(server.address, once=True).wait_for_end().poses) == 1151


def test_a_port_in_use_is_named(trial, server):
    with pytest.raises(InputError, match=server.address):
        ReplayServer(trial, port=server.port)


@pytest.mark.slow
def test_the_serve_command_plays_once_and_ends(trial, listen):
    command = [sys.executable, "-m", "CataractAILib", "serve", trial, "--port", "0", "--speed", "100"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        received = listen(process.stderr.readline().split()[-1], once=True).wait_for_end()
        assert process.wait(60) == 0
    assert (len(received.images), len(received.poses)) == (10, 20)


@pytest.mark.slow
def test_pyigtls_client_reads_the_replay(trial):
    with ReplayServer(trial, speed=5, loop=True) as server:
        client = pyigtl.OpenIGTLinkClient("127.0.0.1", get_port(server))
        try:
            image, pose = (client.wait_for_message(name, 60) for name in ("Image_Reference", "CystotomeToTracker"))
        finally:
            client.stop()
    assert image.image[0].mean(axis=(0, 1)) == pytest.approx(ORANGE, abs=4)
    assert pose.matrix[0, 3] in range(1, 21)


@pytest.mark.slow
def test_the_reference_cpp_client_reads_the_replay(trial, tmp_path):
    if not (CPP_CLIENT.exists() and shutil.which("g++")):
        stop = pytest.record_failure if os.environ.get("CATARACTAI_REQUIRE_DATA") else pytest.skip
        stop("needs g++, libopenigtlink-dev and openigtlink-examples")
    client = tmp_path / "client"
    subprocess.run(["g++", "-I/usr/include/openigtlink", CPP_CLIENT, "-lOpenIGTLink", "-o", client], check=True)
    with ReplayServer(trial, speed=100) as server:
        command = [client, "127.0.0.1", str(get_port(server))]
        output = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=60).stdout
    # It prints a message's contents only if the checksum is right.
    assert output.count("Dimensions            : (32, 24, 1)") == 10
    assert re.findall(r"^1, 0, 0, (\d+)", output, re.MULTILINE) == [str(x) for x in range(1, 21) if x != 4]


def test_a_mentor_receives_results_active_alerts_and_video(listen, wait_until):
    record = FrameRecord(7, 0.25, 32, 24, step="capsulorhexis")
    alerts = [Alert("tear", 0, 0.1, "over"), Alert("red_reflex", 0.2, None, "tilted 16°")]
    with ResultPublisher(0) as publisher:
        assert publisher.address.startswith("127.0.0.1:")
        received = listen(publisher.address)
        wait_until(
            lambda: publisher.publish(record, alerts, np.zeros((24, 32, 3), np.uint8)) or len(received.texts) > 1
        )
    assert FrameRecord.from_dict(json.loads(received.texts[0].text)) == record
    assert [alert["cause"] for alert in json.loads(received.texts[1].text)] == ["tilted 16°"]
    assert received.images[0].rgb.shape == (24, 32, 3)


@pytest.mark.slow
def test_a_client_that_stops_reading_never_blocks_the_publisher(wait_until):
    record = FrameRecord(0, 0, 1280, 720)
    rgb = np.zeros((720, 1280, 3), np.uint8)
    with (
        ResultPublisher(0) as publisher,
        closing(socket.create_connection(("127.0.0.1", get_port(publisher)))) as mentor,
    ):
        wait_until(lambda: publisher.publish(record) or select.select([mentor], [], [], 0)[0])
        start_time = time.monotonic()
        for _ in range(200):
            publisher.publish(record, rgb=rgb)
        assert time.monotonic() - start_time < 10  # half of what a blocked send would wait
