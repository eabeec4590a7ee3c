"""Converts simulated trials to labeled frames: images from their videos, labels from their ground truth."""

import math
from collections.abc import Sequence
from pathlib import Path

from CataractAILib.errors import InputError
from CataractAILib.formats.trials_table import TrialRow, read_trials
from CataractAILib.formats.video.reader import VideoReader
from CataractAILib.records import read_records
from CataractAITraining.datasets.image_resolver import write_image
from CataractAITraining.datasets.labels import LabeledFrame, convert_record_to_labels
from CataractAITraining.simulator.collection import TRIALS_FILE
from CataractAITraining.simulator.trial import TRUTH_FILE


def find_simulated_trials(source: Path) -> list[TrialRow]:
    """Return the trials of a directory or trials table that `simulate` wrote. Any other `source` has none."""
    table_path = source / TRIALS_FILE if source.is_dir() else source
    if (
        table_path.suffix.lower() != ".csv"
        or not table_path.is_file()
        or not any(table_path.parent.glob(f"*/{TRUTH_FILE}"))
    ):
        return []
    return read_trials(table_path)


def extract_simulated_frames(
    trials: Sequence[TrialRow], interval_s: float, output_directory: Path
) -> list[LabeledFrame]:
    """Return one frame per `interval_s` seconds, and write its image into `output_directory`."""
    frames = []
    for trial_index, trial in enumerate(trials):
        if trial.video is None:
            raise InputError(f"trial {trial.trial}: has no video; simulate it without --no-render")
        next_time = 0.0
        video_frames = VideoReader(trial.video).read_frames()
        truth_records = read_records(trial.video.with_name(TRUTH_FILE))
        for frame, truth in zip(video_frames, truth_records, strict=False):
            if truth.time >= next_time or math.isclose(truth.time, next_time):
                next_time += interval_s
                image_path = output_directory / f"{trial_index}_{frame.index:06d}.jpg"
                write_image(image_path, frame.rgb)
                frames.append(convert_record_to_labels(truth, image_path, trial.trial, trial.participant))
    return frames
