import sys
import threading
import time

import cv2
import numpy as np
import pytest

from CataractAILib.rig import device_checks
from CataractAILib.rig.device_checks import check_devices, collect_stream_statistics
from CataractAILib.streaming.camera import CameraSource
from CataractAILib.streaming.live_source import CombinedSource
from CataractAILib.streaming.stream_statistics import StreamStatistics


@pytest.fixture
def install_cameras(monkeypatch):
    """Replace OpenCV's capture. As upstream, its constructor blocks, and a denied permission raises nothing."""

    def install(open_delays_s=(0,), failure_count=0):
        class FakeCapture:
            attempt_count = 0

            def __init__(self, index):
                time.sleep(open_delays_s[index])
                FakeCapture.attempt_count += 1
                self.is_open = FakeCapture.attempt_count > failure_count
                self.width = 32 * (index + 1)

            def isOpened(self):  # noqa: N802
                return self.is_open

            def set(self, *_):
                return True

            def grab(self):
                time.sleep(1 / 30)
                return self.is_open

            def retrieve(self):
                return True, np.full((24, self.width, 3), 90, np.uint8)

            def release(self):
                self.is_open = False

        monkeypatch.setattr(cv2, "VideoCapture", FakeCapture)

    return install


def get_failures(statistics):
    return " ".join(result.detail for result in check_devices(statistics, {}) if result.status == "failed")


@pytest.mark.slow
@pytest.mark.parametrize("open_delays_s", [[0.6], [0, 0.6]])
def test_doctor_waits_for_the_first_frame_of_each_camera(install_cameras, open_delays_s):
    install_cameras(open_delays_s)
    source = CombinedSource([CameraSource(str(index)) for index in range(len(open_delays_s))])
    frame_widths = set()

    class ObservedSource:
        def run(self, emit, stop):
            def on_sample(sample):
                if hasattr(sample, "rgb"):
                    frame_widths.add(sample.rgb.shape[1])
                emit(sample)

            source.run(on_sample, stop)

    statistics = collect_stream_statistics(ObservedSource(), 0.3)
    assert len(frame_widths) == len(open_delays_s)
    assert get_failures(statistics) == ""
    assert "opening_camera" not in statistics.get_fault_counts()


@pytest.mark.slow
def test_doctor_reports_a_camera_that_exceeds_the_open_timeout(install_cameras, monkeypatch):
    install_cameras([1])
    monkeypatch.setattr(device_checks, "_CAMERA_OPEN_TIMEOUT_S", 0.1)
    assert "waiting for the first frame" in get_failures(collect_stream_statistics(CameraSource("0"), 0.2))


@pytest.mark.parametrize(
    ("platform", "expected_texts"),
    [
        ("darwin", ["permission", "Slicer", "`cataractai live --camera 0` in Terminal"]),
        ("win32", ["plugged in", "desktop apps"]),
        ("linux", ["plugged in"]),
    ],
)
def test_a_camera_that_does_not_open_gets_the_advice_for_its_platform(
    install_cameras, monkeypatch, platform, expected_texts
):
    install_cameras(failure_count=1000)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", platform)
        failures = get_failures(collect_stream_statistics(CameraSource("0"), 0.2))
    assert [text for text in expected_texts if text not in failures] == []
    assert "PLUS" not in failures


@pytest.mark.slow
def test_the_error_is_withdrawn_when_the_camera_opens_on_a_retry(install_cameras):
    install_cameras(failure_count=1)
    statistics = StreamStatistics()
    stop = threading.Event()

    def on_sample(sample):
        statistics.add_sample(sample)
        if statistics.get_devices():
            stop.set()

    CameraSource("0").run(on_sample, stop)
    assert (statistics.get_problems(), statistics.get_fault_counts()) == ({}, {"no_camera": 1})
