"""The detector study of Hisey et al.: leave-one-participant-out cross-validation of YOLOv8."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean

from CataractAILib.batch import analyze
from CataractAILib.core.jobs import map_jobs
from CataractAILib.core.tables import write_table
from CataractAILib.errors import InputError
from CataractAILib.formats.trials_table import TrialRow
from CataractAILib.perception.yolo_detector import YoloDetector
from CataractAILib.pipeline import AnalysisOptions
from CataractAITraining.datasets.labels import LabeledFrame
from CataractAITraining.datasets.splits import FrameSplit, leave_one_participant_out
from CataractAITraining.detection.evaluation import PAPER_CLASSES, DetectionEvaluation, evaluate_detector
from CataractAITraining.detection.runs import prepare_run_directory
from CataractAITraining.detection.yolo.settings import YoloSettings
from CataractAITraining.detection.yolo.training import train_yolo, validate_settings

MAP50_FILE = "map50.csv"
_CURVE_CONFIDENCE = 0.001  # the precision-recall curve requires low-confidence boxes


@dataclass(frozen=True)
class DetectorFold:
    """One held-out participant, and the evaluation on their frames."""

    participant: str
    model_directory: Path  # the model that was trained without this participant
    evaluation: DetectionEvaluation


def cross_validate(
    frames: Sequence[LabeledFrame],
    output_directory: Path,
    settings: YoloSettings,
    *,
    jobs: int = 1,
    scheduler: str | None = None,
    log: Callable[[str], None] | None = None,
) -> list[DetectorFold]:
    """Train and evaluate one model per held-out participant, resuming if possible, and write `MAP50_FILE`.

    `log` receives a line per epoch. It must be picklable, because the folds may run in other processes.
    """
    splits = leave_one_participant_out(frames)
    validate_settings(settings)
    prepare_run_directory(output_directory, frames, settings.to_json())
    folds_directory = output_directory.absolute() / "folds"
    fold_inputs = [
        (participant, folds_directory / re.sub(r"\W+", "_", f"{index}_{participant}"), split)
        for index, (participant, split) in enumerate(splits.items(), start=1)
    ]
    folds = map_jobs(partial(_run_fold, settings=settings, log=log), fold_inputs, jobs, scheduler)
    write_table(output_directory / MAP50_FILE, build_map50_table(folds))
    return folds


def build_map50_table(folds: Sequence[DetectorFold]) -> list[dict[str, object]]:
    """Return AP50 in percent: a row per class and one for all, with the mean and a column per fold."""
    headings = ["mean", *(f"held out: {fold.participant}" for fold in folds)]

    def build_row(name: str, values: list[float | None]) -> dict[str, object]:
        defined_values = [value for value in values if value is not None]
        mean = fmean(defined_values) if defined_values else None
        percentages = [None if value is None else round(100 * value, 1) for value in (mean, *values)]
        return {"class": name, **dict(zip(headings, percentages, strict=True))}

    rows = [build_row(name, [fold.evaluation.ap50.get(name) for fold in folds]) for name in PAPER_CLASSES]
    return [*rows, build_row("all", [fold.evaluation.map50 for fold in folds])]


def select_video_trials(trials: Sequence[TrialRow]) -> list[TrialRow]:
    """Return the trials that have a video, validated now so that an error does not follow hours of training."""
    video_trials = [trial for trial in trials if trial.video is not None]
    for trial in video_trials:
        if trial.participant is None:
            raise InputError(f"trial {trial.trial}: its participant is not known, so it belongs to no fold")
        if trial.video is not None and not trial.video.exists():
            raise InputError(f"{trial.video}: no such file (trial {trial.trial})")
    return video_trials


def detect_out_of_fold(
    folds: Sequence[DetectorFold],
    trials: Sequence[TrialRow],
    output_directory: Path,
    *,
    fps: float | None,
    jobs: int,
    scheduler: str | None,
) -> list[str]:
    """Analyze each trial with the model that held out its participant, and return the errors of failed trials.

    A participant without labeled frames is in no fold's training data, and gets the first fold's model.
    """
    model_by_participant = {fold.participant: fold.model_directory for fold in folds}
    trials_by_model = defaultdict(list)
    for trial in trials:
        trials_by_model[model_by_participant.get(str(trial.participant), folds[0].model_directory)].append(trial)
    errors = []
    for model_directory, model_trials in trials_by_model.items():
        options = AnalysisOptions(models=model_directory, fps=fps)
        results = analyze(model_trials, output_directory, options, jobs=jobs, scheduler=scheduler)
        errors += [str(result.error) for result in results if result.error]
    return errors


def _run_fold(
    fold: tuple[str, Path, FrameSplit], *, settings: YoloSettings, log: Callable[[str], None] | None
) -> DetectorFold:
    participant, model_directory, (training_frames, held_out_frames) = fold
    model = train_yolo(training_frames, model_directory, settings, log=log)
    evaluation = evaluate_detector(YoloDetector(model, _CURVE_CONFIDENCE), held_out_frames)
    return DetectorFold(participant, model_directory, evaluation)
