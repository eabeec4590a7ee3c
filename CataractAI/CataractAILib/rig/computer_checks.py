"""Checks of this computer's models, speed and disk space."""

import itertools
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import get_args

import numpy as np

from CataractAILib.core.resources import get_resource_path
from CataractAILib.errors import InputError
from CataractAILib.formats.video.reader import VideoReader
from CataractAILib.formats.video.writer import VideoWriter
from CataractAILib.inference.manifest import Role
from CataractAILib.inference.models import Model, find_model
from CataractAILib.perception.detector import open_detector
from CataractAILib.rig.check_result import CheckResult, CheckStatus

_CAMERA_FPS = 30
_TEST_FRAME_SIZE = (1280, 720)
_TEST_FRAME_COUNT = 15
_BYTES_PER_MINUTE = 150e6  # an upper estimate for noisy 720p30 video with seven tools
_MIN_RECORDING_MINUTES = 5
_RECOMMENDED_RECORDING_MINUTES = 30
_UNFITTED_MODEL_EFFECTS: dict[Role, str] = {
    "perception": "advice will not name tools",
    "forecaster": "risk is shown as low, raised or high, without percentages or sound",
    "pixel_forecaster": "it will not be used",
    "score": "scores will be withheld",
}


def check_models(models_directory: Path | None, setup: str | None) -> Iterator[CheckResult]:
    """Check, for each role, that the model is installed, matches its checksums and covers `setup`."""
    for role in get_args(Role.__value__):
        subject = f"{role.replace('_', ' ')} model"
        try:
            model = find_model(role, models_directory)
            if model is not None:
                for file_name in model.manifest["checksums"]:
                    model.read_file(file_name)
        except InputError as error:
            yield CheckResult("failed", subject, str(error))
        else:
            yield _check_model_coverage(role, model, setup, subject)


def check_speed(models_directory: Path | None) -> Iterator[CheckResult]:
    """Time encoding and detection separately, since each has its own core during a trial."""
    frames = VideoReader(get_resource_path("Sample", "video.mp4")).read_frames(_TEST_FRAME_SIZE)
    images = [frame.rgb for frame in itertools.islice(frames, _TEST_FRAME_COUNT)]
    with (
        tempfile.TemporaryDirectory() as directory,
        VideoWriter(Path(directory, "test.mkv"), _TEST_FRAME_SIZE) as writer,
    ):
        fps = _measure_fps(lambda rgb: writer.write(rgb, 0), images)
    yield _check_fps("recording speed", fps, "at 720p", "close other programs, or lower the frame size")
    try:
        model = find_model("perception", models_directory)
        if model is None:
            return
        detector = open_detector(model)
    except InputError:
        return  # `check_models` reports the cause.
    fps = _measure_fps(lambda rgb: detector.detect(rgb, _TEST_FRAME_SIZE), images)
    warning = "live guidance will skip frames, the final results will not"
    yield _check_fps("analysis speed", fps, f"on {detector.device}", warning)


def check_disk(output_directory: Path) -> CheckResult:
    """Check that `output_directory`, or its nearest existing ancestor, is writable and has enough free space."""
    absolute_path = output_directory.absolute()
    directory = next(path for path in (absolute_path, *absolute_path.parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        return CheckResult("failed", "disk", f"cannot write to {output_directory} ({error.strerror})")
    free_bytes = shutil.disk_usage(directory).free
    minutes = free_bytes / _BYTES_PER_MINUTE
    detail = f"{free_bytes / 1e9:.1f} GB free in {directory}, for about {minutes:.0f} minutes of 720p"
    if minutes < _MIN_RECORDING_MINUTES:
        return CheckResult("failed", "disk", detail)
    return CheckResult("warning" if minutes < _RECOMMENDED_RECORDING_MINUTES else "ok", "disk", detail)


def _check_model_coverage(role: Role, model: Model | None, setup: str | None, subject: str) -> CheckResult:
    status: CheckStatus = "ok" if role == "pixel_forecaster" else "warning"  # The pixel forecaster is optional.
    if model is None:
        return CheckResult("failed" if role == "perception" else status, subject, "not installed")
    if model.covers_setup(setup):
        return CheckResult("ok", subject, f"{model.id}, fitted to {setup}")
    detail = f"{model.id} is not fitted to {setup or 'an unnamed setup'}: {_UNFITTED_MODEL_EFFECTS[role]}"
    return CheckResult(status, subject, detail)


def _check_fps(subject: str, fps: float, condition: str, warning: str) -> CheckResult:
    detail = f"{fps:.0f} frames/s {condition}"
    if fps >= _CAMERA_FPS:
        return CheckResult("ok", subject, detail)
    return CheckResult("warning", subject, f"{detail}; {warning}")


def _measure_fps(process_image: Callable[[np.ndarray], object], images: list[np.ndarray]) -> float:
    durations_s = []
    for rgb in images:
        start_time = time.perf_counter()
        process_image(rgb)
        durations_s.append(time.perf_counter() - start_time)
    return float(1 / np.median(durations_s))
