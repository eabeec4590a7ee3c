import socket
import struct
import time
import tracemalloc

import numpy as np
import pytest

from CataractAILib.domain.samples import StreamError

UTC = 1_800_000_000.0


def _flip_last_bit(message):
    return message[:-1] + bytes([message[-1] ^ 1])


BAD_MESSAGES = {
    "bad_checksum": lambda wire: _flip_last_bit(wire.image(2)),
    "empty_image": lambda wire: wire.image(2, np.zeros((0, 0, 3), np.uint8)),
    "corrupt_image": lambda wire: wire.raw("IMAGE", wire.image(2)[58:-100]),
    "volume_image": lambda wire: wire.raw("IMAGE", _pack_volume()),
    "corrupt_message": lambda wire: wire.raw("TRANSFORM", struct.pack(">HHII", 12, 999, 999, 0), version=2),
    "unknown_type": lambda wire: wire.raw("POLYDATA", bytes(5000)),
    "compressed_video": lambda wire: wire.raw("VIDEO", bytes(300)),
}


def _pack_volume():
    return struct.pack(">HBBBB3H12f6H", 1, 1, 3, 2, 1, 8, 8, 8, *[0] * 12, 0, 0, 0, 8, 8, 8) + bytes(512)


@pytest.mark.parametrize("kind", BAD_MESSAGES)
def test_a_bad_message_is_counted_and_skipped(receive, wire, kind):
    received = receive(wire.image(1), BAD_MESSAGES[kind](wire), wire.image(3))
    assert [image.timestamp for image in received.images] == [1, 3]
    assert received.faults == {kind: 1}


def test_compressed_video_is_rejected_with_the_setting_to_change(receive, wire):
    assert '<Message Type="IMAGE" />' in receive(wire.raw("VIDEO", bytes(300))).error_messages


@pytest.mark.parametrize("cut", [20, 500], ids=["header", "body"])
@pytest.mark.slow
def test_a_stall_inside_a_message_loses_nothing(server, listen, wire, cut):
    received = listen(server.address, once=True, idle_timeout_s=60)
    message = wire.image(1)
    with server.accept() as connection:
        connection.sendall(message[:cut])
        time.sleep(0.8)
        connection.sendall(message[cut:] + wire.image(2))
    assert len(received.wait_for_end().images) == 2
    assert received.faults == {"stall": 1}


def test_an_oversized_message_is_rejected_before_anything_is_allocated(server, listen, wire, wait_until):
    tracemalloc.start()
    try:
        received = listen(server.address)
        server.accept().sendall(wire.raw("IMAGE", b"", size=1 << 30))
        server.accept().sendall(wire.image(1))
        wait_until(lambda: received.images)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()
    assert received.faults == {"oversized_message": 1, "reconnection": 1}
    assert "128 MB" in received.error_messages


def test_a_stream_that_is_not_openigtlink_is_dropped_and_tried_again(server, listen, wire, wait_until):
    received = listen(server.address)
    server.accept().sendall(b"HTTP/1.1 400 Bad Request\r\n" * 5)
    server.accept().sendall(wire.image(1))
    wait_until(lambda: received.images)
    assert received.faults == {"garbled_stream": 1, "reconnection": 1}


@pytest.mark.slow
def test_an_idle_connection_times_out_and_reconnects(server, listen, wire, wait_until):
    received = listen(server.address, idle_timeout_s=1)
    server.accept().sendall(wire.image(1))
    server.accept().sendall(wire.image(2))
    wait_until(lambda: len(received.images) == 2)
    assert received.faults["dead_peer"] >= 1


@pytest.mark.slow
def test_timestamps_are_continuous_across_a_restart_in_mid_message(server, listen, wire, wait_until):
    received = listen(server.address)
    server.accept().sendall(wire.image(UTC) + wire.image(UTC + 0.1)[:500])
    server.close()
    wait_until(lambda: received.faults["cut_message"])
    time.sleep(0.5)  # so that connections are refused for a while
    server.listener = socket.create_server(("127.0.0.1", server.port))
    server.accept().sendall(wire.image(0.5) + wire.image(0.6))
    wait_until(lambda: len(received.images) == 3)
    before, after, later = received.images
    assert after.timestamp - before.timestamp == pytest.approx(after.arrival_time - before.arrival_time, abs=1e-3)
    assert later.timestamp - after.timestamp == pytest.approx(0.1, abs=1e-3)
    assert received.faults == {"cut_message": 1, "reconnection": 1, "clock_step": 1}


def test_a_server_that_is_not_up_yet_is_waited_for(listen, wire, wait_until):
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        received = listen(f"127.0.0.1:{listener.getsockname()[1]}")
        wait_until(lambda: "is PLUS running" in received.error_messages)
        listener.listen()
        with listener.accept()[0] as connection:
            connection.sendall(wire.image(1))
            wait_until(lambda: received.images)
    assert [error.is_resolved for error in received.get_samples(StreamError) if error.kind == "no_server"] == [
        False,
        True,
    ]


@pytest.mark.parametrize("step", [3600, -3600, -2])
def test_a_clock_step_keeps_time_increasing_and_poses_synchronized(receive, wire, step):
    timestamps = [UTC + index / 10 + (step if index >= 5 else 0) for index in range(10)]
    received = receive(*(wire.image(timestamp) + wire.transform(timestamp) for timestamp in timestamps))
    times = np.array([image.timestamp for image in received.images])
    assert times[:5] == pytest.approx(timestamps[:5], abs=1e-6)
    assert np.diff(times[5:]) == pytest.approx(0.1, abs=2e-3)
    assert 0 < times[5] - times[4] < 10
    assert [pose.timestamp for pose in received.poses] == pytest.approx(times, abs=2e-3)
    assert received.faults == {"clock_step": 1}


def test_two_servers_stay_synchronized_across_a_clock_step(new_server, listen, wire):
    video = new_server()
    poses = new_server()
    timestamps = [UTC, UTC + 0.1, UTC - 3600, UTC - 3599.9]
    video.play(*map(wire.image, timestamps))
    poses.play(*map(wire.transform, timestamps))
    received = listen(video.address, poses.address, once=True).wait_for_end()
    assert received.images[-1].timestamp == received.poses[-1].timestamp > UTC


def test_a_tool_that_returns_after_a_long_gap_is_not_a_clock_step(receive, wire):
    frames = [wire.image(UTC + second) for second in range(30)]
    received = receive(wire.transform(UTC), *frames, wire.transform(UTC + 29))
    assert [pose.timestamp for pose in received.poses] == [UTC, UTC + 29]
    assert not received.faults


def test_a_sender_without_timestamps_is_timed_by_arrival(server, listen, wire, wait_until):
    received = listen(server.address, once=True)
    with server.accept() as connection:
        for count in range(1, 4):
            connection.sendall(wire.image(0))
            wait_until(lambda count=count: len(received.images) == count)
            time.sleep(0.05)
    first, _, last = received.images
    assert last.timestamp - first.timestamp == pytest.approx(last.arrival_time - first.arrival_time)
