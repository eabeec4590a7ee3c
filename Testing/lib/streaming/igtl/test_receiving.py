import struct

import numpy as np
import pyigtl
import pytest
from scipy.spatial.transform import Rotation

from CataractAILib.errors import InputError
from CataractAILib.streaming.igtl.receiver import IgtlSource

RGB = np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8)
UTC = 1_800_000_000.25


@pytest.mark.parametrize("version", [1, 2])
def test_a_color_image_arrives_unchanged_with_the_senders_time(receive, wire, version):
    (image,) = receive(wire.image(UTC, RGB, version=version)).images
    assert np.array_equal(image.rgb, RGB)
    assert image.timestamp == pytest.approx(UTC, abs=1e-6)


@pytest.mark.parametrize(
    ("pixels", "expected"),
    [
        (RGB[..., 0], RGB[..., [0, 0, 0]]),
        (RGB[..., [0, 1, 2, 0]], RGB),
        (RGB[..., 0].astype(np.uint16) * 257, RGB[..., [0, 0, 0]]),
    ],
    ids=["gray", "alpha", "16-bit"],
)
def test_other_pixel_formats_become_rgb(receive, wire, pixels, expected):
    assert np.array_equal(receive(wire.image(1, pixels)).images[0].rgb, expected)


@pytest.mark.parametrize("pixels", [RGB, RGB[..., 0]], ids=["color", "gray"])
def test_an_array_given_to_pyigtl_without_its_leading_axis_is_still_a_image(receive, pixels):
    (image,) = receive(pyigtl.ImageMessage(pixels, device_name="Image").pack()).images
    assert np.array_equal(image.rgb[..., 0], RGB[..., 0])


def test_every_pose_of_a_burst_is_kept_in_order(receive, wire):
    poses = receive(*(wire.transform(UTC + index / 60, x=index + 1) for index in range(180))).poses
    assert [pose.matrix[0, 3] for pose in poses] == list(range(1, 181))
    assert [pose.timestamp for pose in poses] == pytest.approx([UTC + index / 60 for index in range(180)], abs=1e-6)


@pytest.mark.parametrize("component_count", [4, 3, 0])
def test_position_messages_of_each_length_are_poses(receive, wire, component_count):
    rotation = Rotation.from_euler("xyz", [20, -30, 40] if component_count else [0, 0, 0], degrees=True)
    body = struct.pack(f">{3 + component_count}f", 1, 2, 3, *rotation.as_quat()[:component_count])
    (pose,) = receive(wire.raw("POSITION", body, device="Forceps")).poses
    assert pose.device == "ForcepsToTracker"
    assert pose.matrix[:3] == pytest.approx(np.column_stack([rotation.as_matrix(), [1, 2, 3]]), abs=1e-6)


def test_each_element_of_tracking_data_is_a_pose(receive, wire):
    element = struct.Struct(">20sBx12f")
    rotated = (0, 1, 0, -1, 0, 0, 0, 0, 1, 4, 5, 6)
    hidden = (1, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0)
    body = element.pack(b"ForcepsToTracker", 2, *rotated) + element.pack(b"Reference", 2, *hidden)
    forceps, reference = receive(wire.raw("TDATA", body)).poses
    assert forceps.matrix[:3].tolist() == [[0, -1, 0, 4], [1, 0, 0, 5], [0, 0, 1, 6]]
    assert (reference.device, reference.matrix) == ("ReferenceToTracker", None)


def test_strings_and_error_statuses_are_text_and_keep_alives_are_not(receive, wire):
    ok, error = (struct.pack(">Hq20s", code, 0, b"Camera") + b"unplugged\0" for code in (1, 18))
    received = receive(wire.string("Note", "start"), wire.raw("STATUS", ok), wire.raw("STATUS", error))
    assert [text.text for text in received.texts] == ["start", "status 18: Camera unplugged"]
    assert not received.faults


def test_a_long_device_name_is_taken_from_the_metadata(receive, wire):
    name = "CapsulorhexisForcepsToReference"
    assert receive(wire.transform(1, device=name, IGTL_DEVICE_NAME=name)).poses[0].device == name


def test_a_hidden_tool_is_a_gap_however_it_is_sent(receive, wire):
    received = receive(
        wire.transform(1, x=0),
        wire.transform(2, x=5, TransformStatus="OUT_OF_VIEW"),
        wire.transform(3, x=np.nan),
        wire.raw("TRANSFORM", bytes(48), timestamp=4),
        wire.transform(5, x=5, TransformStatus="OK"),
    )
    assert [pose.matrix is None for pose in received.poses] == [True, True, True, True, False]


def test_the_handshake_uses_version_2_and_requests_tracking_data(receive, server, wire):
    assert not receive(wire.raw("RTS_TDATA", bytes(1))).faults
    assert [(header["header_version"], header["message_type"]) for header in server.greeting] == [
        (2, "STATUS"),
        (1, "STT_TDATA"),
    ]


def test_pyigtls_position_layout_is_decoded(receive):
    message = pyigtl.PositionMessage([[1, 2, 3]], quaternions=[[0.5**0.5, 0, 0, 0.5**0.5]], device_name="Forceps")
    matrix = receive(message.pack()).poses[0].matrix
    assert matrix[:3] == pytest.approx(np.array([[0, -1, 0, 1], [1, 0, 0, 2], [0, 0, 1, 3]]), abs=1e-6)


def test_video_and_poses_may_come_from_different_servers(new_server, listen, wire):
    video = new_server()
    poses = new_server()
    video.play(wire.image(UTC), wire.image(UTC + 0.1))
    poses.play(wire.transform(UTC + 0.05))
    received = listen(video.address, poses.address, once=True).wait_for_end()
    assert (len(received.images), len(received.poses)) == (2, 1)


def test_a_second_image_stream_is_excluded_from_the_video(receive, wire):
    messages = [wire.image(time, device=device) for time in (1, 2) for device in ("Markers_Image", "Scope_Image")]
    first = receive(*messages)
    assert [image.device for image in first.images] == ["Markers_Image"] * 2
    assert "--video-device" in first.error_messages
    assert [image.device for image in receive(*messages, video_device="Scope_Image").images] == ["Scope_Image"] * 2


@pytest.mark.slow
def test_images_are_received_from_a_pyigtl_server(listen, wait_until, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)  # it would replace the SIGINT handler permanently
    peer = pyigtl.OpenIGTLinkServer(port=0, local_server=True)
    try:
        received = listen(f"127.0.0.1:{peer.server_address[1]}")
        wait_until(peer.is_connected)
        peer.send_message(pyigtl.ImageMessage(RGB[None], device_name="Image"), wait=False)
        wait_until(lambda: received.images)
        received.stop.set()
    finally:
        peer.stop()
    assert np.array_equal(received.images[0].rgb, RGB)


@pytest.mark.parametrize("address", ["localhost", "localhost:port", "localhost:70000", "igtl://localhost:18944"])
def test_a_bad_address_is_rejected_at_once(address):
    with pytest.raises(InputError, match="HOST:PORT"):
        IgtlSource([address])
