"""Writes the copy of a stored trial that goes into an archive: masked, and without its source file's name."""

import json
import shutil
from bisect import bisect_left
from collections.abc import Callable
from pathlib import Path

from CataractAILib.core.files import write_text
from CataractAILib.domain.trial_directory import TrialDirectory
from CataractAILib.errors import InputError
from CataractAILib.formats.video.reader import VideoReader
from CataractAILib.formats.video.writer import VideoWriter
from CataractAILib.masking.masker import mask_video
from CataractAILib.report.figures import read_figures

_TIME_TOLERANCE_S = 1e-4
_PROGRESS_INTERVAL_FRAMES = 10


def write_shareable_trial(source: TrialDirectory, target: TrialDirectory, progress: Callable[[float], None]) -> None:
    """Write the data files of `source` into the empty `target`. `progress` receives the fraction that is done."""
    summary = source.summary()
    for path in (source.records_path, source.poses_path, source.calibrations_path):
        if path.is_file():
            shutil.copyfile(path, target.path / path.name)
    if figure_data := read_figures(source.figures_path):
        write_text(target.figures_path, json.dumps(figure_data, separators=(",", ":")))
    if source.video_path is not None and summary.get("video_masked"):
        shutil.copyfile(source.video_path, target.path / source.video_path.name)
    elif source.video_path is not None:
        _write_masked_video(source, VideoReader(source.video_path), target.path / "video.mp4", progress)
    target.write_summary({**summary, "name": source.name, "video_masked": True})


def _write_masked_video(
    source: TrialDirectory, video: VideoReader, path: Path, progress: Callable[[float], None]
) -> None:
    """Write `video` to `path`, masked. Frames keep their size and times, so the stored records remain valid."""
    if not source.records_path.is_file() or not (records := list(source.read_records())):
        raise InputError(f"Trial {source.name} has no frame records, so its video cannot be masked. Analyse it again.")
    times = [record.time for record in records]
    frames = (
        (frame, records[index])
        for frame in video.read_frames()
        if (index := bisect_left(times, frame.time - _TIME_TOLERANCE_S)) < len(records)
    )
    with VideoWriter(path, video.size, video.setup, video.fps or 30.0, crf=18, threads=3) as writer:
        for frame, _ in mask_video(frames):
            if frame.index % _PROGRESS_INTERVAL_FRAMES == 0:
                progress(min(frame.index / len(records), 1.0))
            writer.write(frame.rgb, frame.time)
