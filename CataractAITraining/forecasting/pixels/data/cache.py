"""The clip cache: each capsulorhexis, cropped and sampled at a fixed rate, as JPEG images with random access.

A clip is two files: the concatenated images, and an index, which is written last and so marks the clip as complete.
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from CataractAILib.core.files import read_versioned_json, write_atomically, write_json
from CataractAILib.core.jobs import map_jobs
from CataractAILib.errors import InputError
from CataractAILib.forecasting.pixel_view import CropMode, Cropper
from CataractAILib.forecasting.windows import BASE_RATE_HZ, SampleClock
from CataractAILib.formats.trials_table import TrialRow
from CataractAILib.formats.video.reader import VideoReader
from CataractAILib.records import FrameRecord
from CataractAITraining.forecasting.pixels.data.collection import compute_content_digest
from CataractAITraining.forecasting.pixels.data.locate import (
    find_capsulorhexis_span,
    find_stored_records,
    load_eye_records,
)
from CataractAITraining.forecasting.pixels.fingerprints import NamedValues, compute_fingerprint

_FORMAT = 1
_JPEG_QUALITY = 92


@dataclass(frozen=True)
class SamplingConfig:
    """How a video is cropped and sampled into a clip."""

    crop: CropMode
    size: int
    stride: int  # frames at 30 Hz between samples
    already_cut: bool = False  # the videos show the capsulorhexis alone


@dataclass(frozen=True, eq=False)
class Clip:
    """One trial's cached samples."""

    trial: TrialRow
    sampling: SamplingConfig
    images_path: Path
    first_tick: int
    times: np.ndarray  # the timestamp of each sample's source frame
    byte_ranges: np.ndarray  # (samples, 2)

    def read_image(self, sample_index: int) -> np.ndarray:
        start, stop = self.byte_ranges[sample_index]
        with self.images_path.open("rb") as file:
            file.seek(start)
            return np.asarray(cv2.imdecode(np.frombuffer(file.read(stop - start), np.uint8), cv2.IMREAD_COLOR_RGB))


def load_or_build_clips(
    trials: Sequence[TrialRow],
    sampling: SamplingConfig,
    cache_directory: Path,
    jobs: int = 1,
    scheduler: str | None = None,
) -> list[Clip]:
    """Return the clip of each trial, first building those that `cache_directory` lacks."""
    paths = [compute_index_path(trial, sampling, cache_directory) for trial in trials]
    missing_trials = [trial for trial, path in zip(trials, paths, strict=True) if not path.exists()]
    if missing_trials:
        map_jobs(
            partial(_build_clip, sampling=sampling, cache_directory=cache_directory), missing_trials, jobs, scheduler
        )
    return [_open_clip(trial, sampling, path) for trial, path in zip(trials, paths, strict=True)]


def compute_index_path(trial: TrialRow, sampling: SamplingConfig, cache_directory: Path) -> Path:
    """Return the path of a clip's index. It depends on the video's content and not on its location."""
    input_paths = (trial.required_video, find_stored_records(trial))
    content_digests = [compute_content_digest(path) for path in input_paths if path is not None]
    sampling_values = {
        "crop": sampling.crop,
        "size": sampling.size,
        "stride": sampling.stride,
        "already_cut": sampling.already_cut,
    }
    values = (_FORMAT, NamedValues("Sampling", sampling_values), trial.start, trial.end, content_digests)
    return cache_directory / f"{compute_fingerprint(values, 24)}.json"


def iter_encoded_samples(
    trial: TrialRow, sampling: SamplingConfig, records: Sequence[FrameRecord], span: tuple[float, float]
) -> Iterator[tuple[int, int, float, bytes]]:
    """Yield for each sampled frame its last tick, the number of ticks that it fills, its time and its JPEG bytes."""
    video = VideoReader(trial.required_video)
    width, height = (records[0].width, records[0].height) if records else video.size  # differ for squeezed stereo
    scale = min(1.0, 3 * sampling.size / min(video.size))  # keeps the detail of an eye a third of the frame high
    cropper = Cropper(sampling.crop, sampling.size)
    clock = SampleClock(BASE_RATE_HZ / sampling.stride)
    pending_records = deque(records)
    for frame in video.read_frames((round(width * scale), round(height * scale)), *span):
        while pending_records and pending_records[0].time <= frame.time + 1e-3:
            cropper.update(pending_records.popleft())
        if tick_count := clock.advance(frame.time):
            bgr = cv2.cvtColor(cropper.crop_frame(frame.rgb, height / width), cv2.COLOR_RGB2BGR)
            jpeg = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1]
            yield clock.tick or 0, tick_count, frame.time, jpeg.tobytes()


def _build_clip(trial: TrialRow, sampling: SamplingConfig, cache_directory: Path) -> None:
    is_cut = sampling.already_cut or trial.start is not None or trial.end is not None
    records = [] if is_cut and sampling.crop == "central" else load_eye_records(trial)
    span = (trial.start or 0.0, trial.end or math.inf) if is_cut else find_capsulorhexis_span(trial, records)
    index_path = compute_index_path(trial, sampling, cache_directory)
    times: list[float] = []
    byte_ranges: list[tuple[int, int]] = []
    with write_atomically(index_path.with_suffix(".mjpeg")) as temporary_path, temporary_path.open("wb") as file:
        for tick, tick_count, time, jpeg in iter_encoded_samples(trial, sampling, records, span):
            byte_ranges += [(file.tell(), file.tell() + len(jpeg))] * tick_count
            times += [time] * tick_count
            first_tick = tick + 1 - len(times)
            file.write(jpeg)
        if not times:
            raise InputError(f"{trial.video}: it has no frame from {span[0]:g} s on")
    write_json(index_path, {"format": _FORMAT, "first_tick": first_tick, "times": times, "byte_ranges": byte_ranges})


def _open_clip(trial: TrialRow, sampling: SamplingConfig, path: Path) -> Clip:
    index = read_versioned_json(path, _FORMAT)
    images_path = path.with_suffix(".mjpeg")
    if not images_path.is_file() or images_path.stat().st_size != index["byte_ranges"][-1][1]:
        raise InputError(f"{images_path}: missing or damaged; delete {path.name} to have it cached again")
    return Clip(
        trial, sampling, images_path, index["first_tick"], np.array(index["times"]), np.array(index["byte_ranges"])
    )
