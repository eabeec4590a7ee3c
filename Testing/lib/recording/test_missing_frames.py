import json

import numpy as np
import pytest

from CataractAILib.domain.samples import ImageSample
from CataractAILib.recording.recorder import Recorder
from CataractAILib.recording.recovery import recover_recording
from CataractAILib.streaming.missing_frames import MissingFrameCounter

UTC = 1_800_000_000.0
IMAGE = np.full((24, 32, 3), 90, np.uint8)


def count_missing_frames(times):
    counter = MissingFrameCounter()
    for time in times:
        counter.add_timestamp(UTC + time)
    return counter.compute_count()


def record_frames(directory, times):
    recorder = Recorder(directory)
    for time in times:
        recorder.add_sample(ImageSample("Image", UTC + time, IMAGE))
    return recorder


def test_a_four_second_gap_is_counted_during_and_after_recording_and_after_recovery(tmp_path):
    recorder = record_frames(tmp_path, np.r_[0:30, 150:180] / 30)
    assert recorder.build_summary()["frames"]["dropped"] == 120
    summary = recorder.close()
    assert summary["frames"] == {"received": 60, "recorded": 60, "dropped": 120}
    assert summary["faults"] == {"missing_frame": 120}
    (tmp_path / "recording.json").write_text(json.dumps(summary | {"ended": None}))
    assert recover_recording(tmp_path)["frames"] == summary["frames"]


@pytest.mark.parametrize("rate_hz", [1, 5, 12.5, 29.97, 60, 240])
@pytest.mark.parametrize("jitter", [0, 0.2])
def test_a_steady_source_has_no_missing_frames(rate_hz, jitter):
    offsets = np.random.default_rng(0).uniform(-jitter, jitter, 2000)
    assert count_missing_frames(np.round((np.arange(2000) + offsets) / rate_hz, 3)) == 0


@pytest.mark.parametrize(("rate_hz", "clock_hz"), [(30, 64), (25, 64), (60, 125)])
def test_timestamps_from_a_coarse_clock_are_not_gaps(rate_hz, clock_hz):
    assert count_missing_frames(np.ceil(np.arange(2000) / rate_hz * clock_hz) / clock_hz) == 0


@pytest.mark.parametrize("first_index", range(40, 80, 3))
def test_frames_that_a_driver_buffered_and_delivered_late_are_not_missing(first_index):
    times = np.arange(200) / 30
    times[first_index : first_index + 4] = times[first_index + 3] + np.arange(4) * 0.003
    assert count_missing_frames(times) == 0


@pytest.mark.parametrize(
    "missing_indices",
    [np.r_[1:121], np.r_[50], np.r_[590:599], np.r_[3:598:4], np.r_[300:450:3, 301:450:3], np.r_[31:40, 60:65, 66:90]],
    ids=["after_first_frame", "single", "before_last_frame", "periodic", "reduced_rate", "adjacent_gaps"],
)
def test_each_missing_frame_is_counted_once(missing_indices):
    times = np.round(np.delete(np.arange(600), missing_indices) / 30, 3)
    assert count_missing_frames(times) == len(missing_indices)
