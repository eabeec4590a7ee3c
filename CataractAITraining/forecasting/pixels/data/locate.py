"""Localization of the eye in a video's frames, and of the capsulorhexis in its timeline."""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from CataractAILib.core.constants import CAPSULORHEXIS
from CataractAILib.errors import InputError
from CataractAILib.forecasting.windows import SampleClock
from CataractAILib.formats.trials_table import TrialRow
from CataractAILib.formats.video.reader import VideoReader
from CataractAILib.inference.models import require_model
from CataractAILib.perception.detector import Detector, open_detector
from CataractAILib.records import FrameRecord, read_records
from CataractAITraining.forecasting.pixels.data.collection import find_sidecar_file
from CataractAITraining.forecasting.video_records import track_video

_RATE_HZ = 5


def find_stored_records(trial: TrialRow) -> Path | None:
    """Return the path of a live trial's records or of a simulated trial's ground truth, if either exists."""
    return find_sidecar_file(trial, "frames.jsonl") or find_sidecar_file(trial, "truth.jsonl")


def load_eye_records(trial: TrialRow) -> list[FrameRecord]:
    """Return records at `_RATE_HZ` with only the eye and the step, so that no error label can leak through them."""
    records_path = find_stored_records(trial)
    clock = SampleClock(_RATE_HZ)
    return [
        FrameRecord(record.index, record.time, record.width, record.height, eye=record.eye, step=record.step)
        for record in (read_records(records_path) if records_path else _track_trial(trial))
        if clock.advance(record.time)
    ]


def find_capsulorhexis_span(trial: TrialRow, records: Sequence[FrameRecord]) -> tuple[float, float]:
    """Return the start and end of the capsulorhexis. The end is infinite if it lasts to the last record."""
    step_indices = [index for index, record in enumerate(records) if record.step == CAPSULORHEXIS]
    if not step_indices:
        raise InputError(
            f"{trial.video}: no capsulorhexis was found in it; give its start and end in a trials table, "
            "or pass --already-cut if the videos show nothing else"
        )
    next_index = step_indices[-1] + 1
    return records[step_indices[0]].time, records[next_index].time if next_index < len(records) else math.inf


def _track_trial(trial: TrialRow) -> Iterator[FrameRecord]:
    return track_video(VideoReader(trial.required_video), _load_detector(), trial.start, trial.end, _RATE_HZ)


@cache
def _load_detector() -> Detector:
    return open_detector(require_model("perception"))
