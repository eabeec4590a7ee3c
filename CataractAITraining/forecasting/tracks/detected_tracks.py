"""Tracks that the engine's detector and tracker produce from a video or from rendered frames."""

from collections.abc import Iterable, Iterator

import numpy as np

from CataractAILib.domain.trial_directory import TrialDirectory
from CataractAILib.formats.trials_table import TrialRow
from CataractAILib.formats.video.reader import VideoReader
from CataractAILib.inference.models import Model
from CataractAILib.perception.detector import Detector, open_detector
from CataractAILib.perception.tracker import Tracker
from CataractAILib.records import FrameRecord
from CataractAITraining.forecasting.pixels.data.collection import read_labels
from CataractAITraining.forecasting.tracks.auxiliary_targets import compute_auxiliary_targets
from CataractAITraining.forecasting.tracks.track import LabeledTrack, extract_observations
from CataractAITraining.forecasting.video_records import track_video
from CataractAITraining.simulator.cohort import plan_cohort
from CataractAITraining.simulator.trial import SimulatedTrial, View

RENDERED_SIZE = (384, 216)  # slightly above the pretrained detector's working size
_RENDER_STYLES = ("real", "real", "clean")  # wet_lab is held out for evaluation
_FRAME_RATES = (10, 5, 10, 10, 15)


def load_video_track(row: TrialRow, perception: Model, encoding: str | None = None) -> LabeledTrack:
    """Return a labeled video's track, reusing the records of an analyzed trial if the same detector made them."""
    errors = read_labels(row, encoding)
    directory = TrialDirectory(row.required_video.parent)
    is_whole_trial = (
        directory.is_finished and directory.video_path == row.video and row.start is None and row.end is None
    )
    is_current = is_whole_trial and directory.summary()["models"]["perception"] == perception.id
    observations = extract_observations(directory.read_records() if is_current else _track_trial_video(row, perception))
    trial_errors = [
        error for error in errors if error.end >= (row.start or 0) and (row.end is None or error.start < row.end)
    ]
    return LabeledTrack(row.trial, str(row.participant), observations, trial_errors)


def plan_rendered_trials(seed: int, trial_count: int) -> list[SimulatedTrial]:
    return [
        SimulatedTrial(
            plan,
            View(_RENDER_STYLES[index % len(_RENDER_STYLES)], RENDERED_SIZE, _FRAME_RATES[index % len(_FRAME_RATES)]),
        )
        for index, plan in enumerate(plan_cohort(trial_count, seed, trial_count, "capsulorhexis"))
    ]


def track_rendered_trial(trial: SimulatedTrial, perception: Model) -> list[FrameRecord]:
    return list(_track_frames(open_detector(perception), trial.frames(), trial.view.size))


def build_track(trial: SimulatedTrial, records: Iterable[FrameRecord]) -> LabeledTrack:
    return LabeledTrack(
        trial.plan.name,
        trial.plan.participant,
        extract_observations(records),
        trial.operation.errors,
        compute_auxiliary_targets(trial.operation),
    )


def render_track(trial: SimulatedTrial, perception: Model) -> LabeledTrack:
    return build_track(trial, track_rendered_trial(trial, perception))


def _track_trial_video(row: TrialRow, perception: Model) -> Iterator[FrameRecord]:
    return track_video(VideoReader(row.required_video), open_detector(perception), row.start, row.end)


def _track_frames(
    detector: Detector, frames: Iterable[tuple[float, np.ndarray]], size: tuple[int, int]
) -> Iterator[FrameRecord]:
    tracker = Tracker()
    for index, (time, rgb) in enumerate(frames):
        yield tracker.update(index, time, size, detector.detect(rgb, size))
