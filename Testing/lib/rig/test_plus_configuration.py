"""The generated configurations, read as PLUS reads them."""

from xml.etree import ElementTree

import numpy as np
import pytest

from CataractAILib.domain.frame_size import find_frame_size_warning
from CataractAILib.errors import InputError
from CataractAILib.rig.device_checks import check_devices, collect_stream_statistics
from CataractAILib.rig.plus_configuration import PlusCamera, render_plus_configuration
from CataractAILib.streaming.igtl.receiver import IgtlSource
from CataractAILib.tracking.markers.layout import create_default_markers

UTC = 1_800_000_000.0


def parse_configuration(microscope_size=(1280, 720), marker_camera_index=1, **options):
    return ElementTree.fromstring(
        render_plus_configuration(
            microscope=PlusCamera(0, microscope_size),
            marker_camera=PlusCamera(marker_camera_index, (1920, 1080)),
            calibration_file="camera.yml",
            markers=create_default_markers(20, 50),
            **options,
        )
    )


def get_image_device_name(root):
    """PLUS sends no image whose embedded transform is undefined, and truncates names to 20 bytes."""
    image = root.find(".//Image")
    frames = (image.get("Name"), image.get("EmbeddedTransformToFrame"))
    defined_frames = [(item.get("From"), item.get("To")) for item in root.iterfind("CoordinateDefinitions/Transform")]
    assert frames[0] == frames[1] or frames in defined_frames
    return "_".join(frames)[:20]


def simulate_sent_frames(server_element, blocked_s, frame_count=300):
    """Return the indices of the 30 Hz frames that PLUS's sender loop delivers if sending frame 60 blocks."""
    max_time_ms = int(server_element.get("MaxTimeSpentWithProcessingMs", 50))
    max_count = int(server_element.get("MaxNumberOfIgtlMessagesToSend", 100))
    sent_indices = [0]
    now_ms = 0
    time_per_frame_ms = 1
    while sent_indices[-1] < frame_count - 1:
        now_ms += 5
        new_indices = range(sent_indices[-1] + 1, min(frame_count, now_ms * 30 // 1000 + 1))
        if batch := new_indices[-min(max(max_time_ms // time_per_frame_ms, 1), max_count) :]:
            elapsed_ms = 3 * len(batch) + 1000 * blocked_s * (60 in batch)
            now_ms += elapsed_ms
            time_per_frame_ms = elapsed_ms // len(batch)
            sent_indices += batch
    return sent_indices


def receive_messages(server, messages, **settings):
    server.play(*messages)
    return collect_stream_statistics(IgtlSource([server.address], once=True, **settings), 60)


def test_frames_that_plus_skips_with_its_default_limits_are_counted(server, wire):
    indices = simulate_sent_frames({}, blocked_s=4)
    assert len(indices) < 200
    statistics = receive_messages(server, [wire.image(UTC + index / 30) for index in indices])
    assert statistics.get_fault_counts() == {"missing_frame": 300 - len(indices)}


def test_our_limits_lose_no_frames_while_the_receiver_is_blocked_for_four_seconds():
    for server_element in parse_configuration().iter("PlusOpenIGTLinkServer"):
        assert simulate_sent_frames(server_element, blocked_s=4) == list(range(300))
        assert float(server_element.get("DefaultClientSendTimeoutSec", 0.5)) > 4


@pytest.mark.parametrize(
    ("requested_size", "actual_size", "expected_warning"),
    [
        ((1920, 1080), (640, 480), "Video is 640×480, not 1920×1080: check the camera"),
        ((1280, 720), (320, 240), "Video is 320×240, not 1280×720: check the camera"),
        ((640, 480), (640, 480), None),
    ],
)
def test_doctor_fails_if_plus_sends_another_size(server, wire, requested_size, actual_size, expected_warning):
    device = get_image_device_name(parse_configuration(requested_size))
    pixels = np.full((actual_size[1], actual_size[0], 3), 90, np.uint8)
    statistics = receive_messages(server, [wire.image(UTC + index / 30, pixels, device) for index in range(2)])
    assert find_frame_size_warning(statistics.get_problems()) == expected_warning
    assert statistics.get_fault_counts() == ({"wrong_size": 1} if expected_warning else {})
    assert any(result.status == "failed" for result in check_devices(statistics, {})) == bool(expected_warning)


@pytest.mark.parametrize("is_replay", [False, True])
def test_the_fallback_size_is_a_warning_in_other_configurations_but_not_in_a_replay(server, wire, is_replay):
    message = wire.image(UTC, np.full((480, 640, 3), 90, np.uint8), "Image_Image")
    results = list(check_devices(receive_messages(server, [message], is_replay=is_replay), {}))
    assert [result.status for result in results if "640×480, PLUS" in result.detail] == ["warning"] * (not is_replay)


def test_linux_cameras_use_opencv_with_v4l2():
    cameras = parse_configuration(platform="linux").findall(".//Device[@Type='OpenCVVideo']")
    assert [[camera.get(name) for name in ("DeviceIndex", "CaptureAPI", "FrameSize")] for camera in cameras] == [
        ["0", "CAP_V4L2", "1280 720"],
        ["1", "CAP_V4L2", "1920 1080"],
    ]


@pytest.mark.parametrize(("platform", "microscope_type"), [("windows", "MmfVideo"), ("linux", "OpenCVVideo")])
def test_a_realsense_feeds_the_tracker_and_needs_no_index(platform, microscope_type):
    root = parse_configuration(marker_camera_index=0, platform=platform, uses_realsense=True)
    microscope, realsense, tracker = root.iter("Device")
    assert (microscope.get("Type"), realsense.get("Type")) == (microscope_type, "IntelRealSense")
    source = realsense.find(".//DataSource")
    assert (source.get("FrameType"), source.get("FrameSize"), source.get("FrameRate")) == ("RGB", "1920 1080", "30")
    assert realsense.find(".//OutputChannel").get("Id") == tracker.find(".//InputChannel").get("Id")
    with pytest.raises(InputError, match="cannot be both"):
        parse_configuration(marker_camera_index=0, platform=platform)
