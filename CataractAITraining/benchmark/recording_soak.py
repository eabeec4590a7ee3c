"""A soak test: stream video and seven poses to `live` over loopback, and count what its files contain."""

import signal
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from CataractAILib.core.resources import get_resource_path
from CataractAILib.domain.frame import Size
from CataractAILib.domain.samples import ImageSample, PoseSample
from CataractAILib.domain.trial_directory import TrialDirectory
from CataractAILib.formats.sequence.sequence_file import read_poses
from CataractAILib.formats.video.reader import VideoReader
from CataractAILib.recording.files import RecordingFiles
from CataractAILib.recording.video_recorder import count_frames
from CataractAILib.streaming.igtl.replay import ReplayServer
from CataractAILib.streaming.igtl.trial_playback import VIDEO_DEVICE, TrialPlayback
from CataractAITraining.benchmark.context import FPS
from CataractAITraining.benchmark.report import MeasurementRow
from CataractAITraining.benchmark.timing import CATARACTAI, MEMORY_POLL_INTERVAL_S, measure_resident_mb

_POSES_PER_FRAME = 2
_IMAGE_COUNT = 30
_SENSOR_NOISE = 3  # gray levels; a noise-free image would be unrealistically cheap to encode
_MAX_LAG_S = 1.0
_MAX_MEMORY_GROWTH_MB = 30


class FullRigPlayback:
    """Loops one second of the sample's capsulorhexis forward and backward, so that the sender uses little CPU."""

    def __init__(self, size: Size, duration_s: float) -> None:
        sample = TrialDirectory(get_resource_path("Sample"))
        rng = np.random.default_rng(0)
        assert sample.video_path is not None
        video = VideoReader(sample.video_path)
        frames = video.read_frames(size, start=0.75 * (video.duration or 0))
        images = [_add_noise(next(frames).rgb, rng) for _ in range(_IMAGE_COUNT)]
        self._images = images + images[-2:0:-1]
        self._matrices = {name: track.select_valid().matrices for name, track in read_poses(sample.poses_path).items()}
        self._tick_count = round(duration_s * FPS) * _POSES_PER_FRAME
        self.metadata_messages = TrialPlayback(sample.path).metadata_messages
        self.max_lag_s = 0.0  # the longest delay that the receiver imposed on the sender

    def iter_samples(self) -> Iterator[ImageSample | PoseSample]:
        start_time = None
        for tick in range(self._tick_count):
            timestamp = tick / FPS / _POSES_PER_FRAME
            frame_index, pose_index = divmod(tick, _POSES_PER_FRAME)
            if pose_index == 0:
                yield ImageSample(VIDEO_DEVICE, timestamp, self._images[frame_index % len(self._images)])
            for name, matrices in self._matrices.items():
                yield PoseSample(name, timestamp, matrices[tick % len(matrices)])
            start_time = start_time or time.perf_counter()
            self.max_lag_s = max(self.max_lag_s, time.perf_counter() - start_time - timestamp)


def run_soak_tests(durations_s: dict[Size, float], parent_directory: Path | None) -> Iterator[MeasurementRow]:
    """Record each frame size for its duration, in a temporary directory under `parent_directory`."""
    for size, duration_s in durations_s.items():
        if duration_s:
            with TemporaryDirectory(dir=parent_directory) as temporary_directory:
                yield from _run_soak_test(size, duration_s, Path(temporary_directory))


def _run_soak_test(size: Size, duration_s: float, output_directory: Path) -> Iterator[MeasurementRow]:
    title = f"{size[1]}p30 and seven 60 Hz poses for {duration_s:g} s"
    rig = FullRigPlayback(size, duration_s)
    with ReplayServer(rig) as server, (output_directory / "log.txt").open("w") as log:
        live = psutil.Popen(
            [*CATARACTAI, "live", "--igtl", server.address, "--out", output_directory], stdout=log, stderr=log
        )
        try:
            _sample_memory(live, until=lambda: server.frames_sent > 0)
            recording_mb = _sample_memory(live, until=lambda: server.finished)
            if live.poll() is not None:
                raise RuntimeError(Path(log.name).read_text())
            files = RecordingFiles(next(output_directory.glob("*/recording.json")).parent)
            _sample_memory(live, until=lambda: "disconnection" in files.read_summary()["faults"])
            live.send_signal(signal.SIGINT)
            closing_mb = _sample_memory(live, until=lambda: files.read_summary()["ended"] is not None)
            yield _check_completeness(title, files, server, rig.max_lag_s)
            yield _check_memory_growth(recording_mb)
            closing_mb += _sample_memory(live, until=lambda: False)
        finally:
            with suppress(psutil.NoSuchProcess):
                live.kill()
        if live.wait():
            raise RuntimeError(Path(log.name).read_text())
    live_summary = TrialDirectory(files.directory).summary()["live"]
    yield MeasurementRow(
        "Analysis meanwhile", f"{live_summary['analysed']} frames live, {live_summary['skipped']} afterwards"
    )
    yield MeasurementRow("Finishing the trial", f"at most {max(closing_mb, default=0):.0f} MB")


def _check_completeness(title: str, files: RecordingFiles, server: ReplayServer, max_lag_s: float) -> MeasurementRow:
    frame_count = count_frames(files.video)[0]
    pose_count = sum(map(len, read_poses(files.poses).values()))
    measured = (
        f"{frame_count} of {server.frames_sent} frames ({files.video.stat().st_size / 1e6:.0f} MB) and "
        f"{pose_count} of {server.poses_sent} poses in the files; sender at most {max_lag_s:.2f} s late"
    )
    is_complete = (frame_count, pose_count) == (server.frames_sent, server.poses_sent)
    return MeasurementRow(
        title, measured, f"nothing lost, under {_MAX_LAG_S:g} s late", is_complete and max_lag_s < _MAX_LAG_S
    )


def _check_memory_growth(samples_mb: list[float]) -> MeasurementRow:
    tenth = max(1, len(samples_mb) // 10)
    early_mb = statistics.median(samples_mb[tenth : 2 * tenth])
    late_mb = statistics.median(samples_mb[-tenth:])
    measured = f"{early_mb:.0f} MB in the second tenth, {late_mb:.0f} MB in the last, {max(samples_mb):.0f} MB at most"
    return MeasurementRow(
        "Memory of all its processes",
        measured,
        f"grows under {_MAX_MEMORY_GROWTH_MB} MB",
        late_mb - early_mb < _MAX_MEMORY_GROWTH_MB,
    )


def _sample_memory(process: psutil.Popen, until: Callable[[], bool]) -> list[float]:
    """Sample the resident megabytes of `process` until it exits or `until` returns true."""
    samples_mb = []
    while process.poll() is None and not until():
        with suppress(psutil.NoSuchProcess):
            samples_mb.append(measure_resident_mb(process.pid))
        time.sleep(MEMORY_POLL_INTERVAL_S)
    return samples_mb


def _add_noise(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return (rgb + _SENSOR_NOISE * rng.standard_normal(rgb.shape, np.float32)).clip(0, 255).astype(np.uint8)
