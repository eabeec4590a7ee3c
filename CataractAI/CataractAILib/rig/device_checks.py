"""Checks of a rig's devices: which streams arrive, at what rate, and which are missing."""

import threading
import time
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime

from CataractAILib.core.constants import SIX_TOOLS, TITLES
from CataractAILib.domain.samples import ImageSample
from CataractAILib.domain.transform_names import REFERENCE, TIP, find_tool_for_frame, split_transform_name
from CataractAILib.rig.check_result import CheckResult
from CataractAILib.streaming.live_source import LiveSource
from CataractAILib.streaming.stream_statistics import OPENING_CAMERA, DeviceStatistics, StreamStatistics
from CataractAILib.tracking.calibrations import TipCalibration
from CataractAILib.tracking.tips import find_tip_calibration

_MIN_VIDEO_HZ = 10
_MAX_CALIBRATION_AGE_DAYS = 30
_MIN_PEAK_BRIGHTNESS = 16
_MAX_CLOCK_SKEW_S = 1.0
_CAMERA_OPEN_TIMEOUT_S = 30.0  # Opening a camera can take 12 s on Windows.
_POLL_INTERVAL_S = 0.02
_CAMERA_ERROR_KINDS = ("no_camera", OPENING_CAMERA)
_FATAL_ERROR_KINDS = (
    *_CAMERA_ERROR_KINDS,
    "no_server",
    "wrong_camera",
    "wrong_size",
    "compressed_video",
    "garbled_stream",
    "oversized_message",
)


def collect_stream_statistics(source: LiveSource, duration_s: float) -> StreamStatistics:
    """Run `source` for up to `duration_s` after its cameras have opened, and return the statistics of its samples."""
    statistics = StreamStatistics()
    stop = threading.Event()
    timer = threading.Thread(target=_stop_after_duration, args=(statistics, duration_s, stop))
    timer.start()
    try:
        source.run(statistics.add_sample, stop)
    finally:
        stop.set()
        timer.join()
    return statistics


def _stop_after_duration(statistics: StreamStatistics, duration_s: float, stop: threading.Event) -> None:
    start_time = time.monotonic()
    open_deadline = start_time + _CAMERA_OPEN_TIMEOUT_S
    while not stop.wait(_POLL_INTERVAL_S):
        now = time.monotonic()
        if now < open_deadline and OPENING_CAMERA in statistics.get_problems().values():
            start_time = now
        elif now - start_time >= duration_s:
            stop.set()


def check_devices(statistics: StreamStatistics, calibrations: Mapping[str, TipCalibration]) -> Iterator[CheckResult]:
    """Check the connection, the video, each transform, the senders' clocks and each tool's calibration."""
    problems = statistics.get_problems()
    for message, kind in problems.items():
        yield CheckResult("failed" if kind in _FATAL_ERROR_KINDS else "warning", "connection", message)
    if fault_counts := statistics.get_fault_counts():
        yield CheckResult("warning", "faults", ", ".join(f"{kind} × {count}" for kind, count in fault_counts.items()))

    devices = statistics.get_devices()
    videos = {name: device for name, device in devices.items() if isinstance(device.latest_sample, ImageSample)}
    transforms = {name: device for name, device in devices.items() if name not in videos}
    yield from (_check_video(name, device) for name, device in videos.items())
    if not videos and not any(kind in _CAMERA_ERROR_KINDS for kind in problems.values()):
        yield CheckResult("failed", "video", "none arrives; PLUS often sends it on a second port, such as 18945")
    yield from (_check_transform(name, device) for name, device in transforms.items())

    clock_offsets = [device.latest_sample.timestamp - device.arrival_time for device in devices.values()]
    if clock_offsets and (skew_s := max(clock_offsets) - min(clock_offsets)) > _MAX_CLOCK_SKEW_S:
        detail = f"{skew_s:.0f} s apart; synchronise the computers that send video and poses"
        yield CheckResult("warning", "clocks", detail)

    if transforms:
        yield from _check_tools({frame for name in transforms for frame in split_transform_name(name)}, calibrations)
    else:
        yield CheckResult("warning", "poses", "none arrive; trials will be measured from the video alone")


def _check_video(name: str, device: DeviceStatistics) -> CheckResult:
    assert isinstance(device.latest_sample, ImageSample)
    rgb = device.latest_sample.rgb
    detail = f"{rgb.shape[1]}×{rgb.shape[0]} at {device.rate_hz:.1f} frames/s"
    if rgb.max() < _MIN_PEAK_BRIGHTNESS:
        return CheckResult("warning", name, f"{detail}, but black; is the microscope on?")
    if device.rate_hz < _MIN_VIDEO_HZ:
        return CheckResult("warning", name, f"{detail}; forecasts are less sure below {_MIN_VIDEO_HZ}")
    return CheckResult("ok", name, detail)


def _check_transform(name: str, device: DeviceStatistics) -> CheckResult:
    detail = f"{device.rate_hz:.1f} poses/s"
    visible_count = device.sample_count - device.hidden_count
    if visible_count == 0:
        return CheckResult("warning", name, f"{detail}, but never in view")
    if visible_count > 1 and device.repeated_count == visible_count - 1:
        return CheckResult("warning", name, f"{detail}, but always the same: a fixed transform, or a frozen tracker")
    return CheckResult("ok", name, f"{detail}, in view {visible_count / device.sample_count:.0%} of the time")


def _check_tools(frames: set[str], calibrations: Mapping[str, TipCalibration]) -> Iterator[CheckResult]:
    """Check the reference and each tool, given the coordinate frames that the received transforms name."""
    if REFERENCE not in frames:
        yield CheckResult("warning", REFERENCE, "missing; a bumped camera would count as tool motion")
    received_tools = {find_tool_for_frame(frame.removesuffix(TIP)) for frame in frames}
    sender_calibrated_tools = {find_tool_for_frame(frame.removesuffix(TIP)) for frame in frames if frame.endswith(TIP)}
    active_calibrations = {
        calibration.tool: calibration for frame in frames if (calibration := find_tip_calibration(frame, calibrations))
    }
    for tool in SIX_TOOLS:
        title = TITLES[tool]
        if tool in active_calibrations:
            yield _check_calibration(active_calibrations[tool])
        elif tool in sender_calibrated_tools:
            yield CheckResult("ok", title, "its tip is calibrated in PLUS")
        elif tool in received_tools:
            yield CheckResult("warning", title, "no tip calibration on this setup, so its poses give no metrics")
        else:
            yield CheckResult("warning", title, "missing; is its marker in view, and in the configuration?")


def _check_calibration(calibration: TipCalibration) -> CheckResult:
    title = TITLES[calibration.tool]
    if calibration.date is None:
        return CheckResult("ok", title, "tip calibrated")
    age_days = (datetime.now(UTC) - datetime.fromisoformat(calibration.date).astimezone(UTC)).days
    if age_days > _MAX_CALIBRATION_AGE_DAYS:
        return CheckResult("warning", title, f"tip calibrated {age_days} days ago; check that its marker has not moved")
    return CheckResult("ok", title, f"tip calibrated on {calibration.date[:10]}")
