"""Fine-tuning of the heatmap detector on a setup's frames, with evaluation on held-out videos before and after."""

import random
import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain, zip_longest
from pathlib import Path

from CataractAILib.core.files import write_json
from CataractAILib.core.progress import ProgressCallback
from CataractAILib.errors import InputError
from CataractAILib.inference.manifest import PerceptionManifest
from CataractAILib.inference.models import MANIFEST_FILE, Model, ensure_no_model, open_model
from CataractAILib.perception.detector import open_detector
from CataractAITraining.datasets.labels import LENS, LabeledFrame, LabeledObject
from CataractAITraining.datasets.splits import FrameSplit, hold_out_videos, list_videos
from CataractAITraining.detection.evaluation import DetectionEvaluation, evaluate_detector
from CataractAITraining.detection.heatmap.fine_tuning import fine_tune_model
from CataractAITraining.detection.runs import CHECKPOINT_DIRECTORY, prepare_run_directory
from CataractAITraining.detection.site.name_validation import (
    copy_model,
    get_rejection_reason,
    select_held_out_frames,
    validate_setup_option,
)
from CataractAITraining.detection.video_digests import digest_video_names

CURVE_FILE = "curve.json"
_HELD_OUT_FRACTION = 0.3


@dataclass(frozen=True)
class FineTuningResult:
    """The result of `fine_tune_for_setup`."""

    model: Model
    held_out_videos: list[str]
    before: DetectionEvaluation
    after: DetectionEvaluation
    rejection_reason: str | None  # None if the fine-tuned model's tool names are validated

    @property
    def improved(self) -> bool:
        return (self.after.map50 or 0) > (self.before.map50 or 0)


def fine_tune_for_setup(
    model: Model,
    frames: Sequence[LabeledFrame],
    setup: str,
    output_directory: Path,
    *,
    seed: int,
    steps: int,
    progress: ProgressCallback | None = None,
) -> FineTuningResult:
    """Fine-tune `model` on part of `frames`, resuming from a checkpoint in `output_directory` if there is one.

    The model that is written is the one that was evaluated. It covers `setup` only if its tool names pass validation
    on the held-out videos.
    """
    validate_setup_option(setup)
    ensure_no_model(output_directory)
    training_frames, held_out_frames = _split_frames(model, frames, seed)
    prepare_run_directory(output_directory, frames, {"model": model.id, "setup": setup, "seed": seed, "steps": steps})
    checkpoint_directory = output_directory / CHECKPOINT_DIRECTORY
    before = evaluate_detector(open_detector(model), held_out_frames)
    tuned_model = _load_or_fine_tune(
        model, training_frames, checkpoint_directory / "model", seed=seed, steps=steps, progress=progress
    )
    after = evaluate_detector(open_detector(tuned_model), held_out_frames)

    rejection_reason = get_rejection_reason(after)
    setups = [setup] if rejection_reason is None else []
    held_out_videos = list_videos(held_out_frames)
    previous_videos = model.get_manifest(PerceptionManifest).get("training_videos", ())
    details = {
        "training_videos": digest_video_names([*previous_videos, *list_videos(training_frames)]),
        "name_checks": {name: asdict(after) for name in setups},
        "results": {"held_out": digest_video_names(held_out_videos), "before": asdict(before), "after": asdict(after)},
    }
    final_model = copy_model(tuned_model, output_directory, setups, details)
    shutil.rmtree(checkpoint_directory)
    return FineTuningResult(final_model, held_out_videos, before, after, rejection_reason)


def compute_label_curve(
    model: Model,
    frames: Sequence[LabeledFrame],
    frame_counts: Sequence[int],
    output_directory: Path,
    *,
    seed: int,
    steps: int,
    boxes_only: bool,
    progress: ProgressCallback | None = None,
) -> dict[int, DetectionEvaluation]:
    """Evaluate `model` as it is, and after fine-tuning on each of `frame_counts`, on the same held-out videos.

    Returns:
        The evaluations by number of labeled frames. `CURVE_FILE` is rewritten after each one.
    """
    training_frames, held_out_frames = _split_frames(model, frames, seed)
    if max(frame_counts) > len(training_frames):
        raise InputError(
            f"--count {max(frame_counts)}: only {len(training_frames)} frames remain once videos are held out"
        )
    settings = {"model": model.id, "seed": seed, "steps": steps, "boxes_only": boxes_only}
    prepare_run_directory(output_directory, frames, settings)
    if boxes_only:
        training_frames = [_strip_to_boxes(frame) for frame in training_frames]
    random.Random(seed).shuffle(training_frames)
    training_frames = _interleave_videos(training_frames)

    checkpoint_directory = output_directory / CHECKPOINT_DIRECTORY
    evaluations = {}
    for frame_count in sorted({0, *frame_counts}):
        tuned_model = model
        if frame_count:
            model_directory = checkpoint_directory / str(frame_count)
            tuned_model = _load_or_fine_tune(
                model, training_frames[:frame_count], model_directory, seed=seed, steps=steps, progress=progress
            )
        evaluations[frame_count] = evaluate_detector(open_detector(tuned_model), held_out_frames)
        points = [{"labelled": count} | asdict(evaluation) for count, evaluation in evaluations.items()]
        write_json(output_directory / CURVE_FILE, points)
    shutil.rmtree(checkpoint_directory)
    return evaluations


def _strip_to_boxes(frame: LabeledFrame) -> LabeledFrame:
    return replace(frame, objects=tuple(LabeledObject(label.name, label.box) for label in frame.objects))


def _interleave_videos(frames: Sequence[LabeledFrame]) -> list[LabeledFrame]:
    """Order `frames` round-robin by video, so that every prefix is balanced across the videos."""
    frames_by_video = [[frame for frame in frames if frame.video == video] for video in list_videos(frames)]
    return list(filter(None, chain(*zip_longest(*frames_by_video))))


def _split_frames(model: Model, frames: Sequence[LabeledFrame], seed: int) -> FrameSplit:
    """Return the training and held-out frames. Videos that `model` was already trained on are never held out."""
    if model.get_manifest(PerceptionManifest)["kind"] != "starter":
        raise InputError(
            f"{model.directory}: is a YOLO model; continue from its weights.pt with `detector train --weights`"
        )
    lens_count = sum(frame.find_object(LENS) is not None for frame in frames)
    if 2 * lens_count < len(frames):
        raise InputError(
            f"only {lens_count} of {len(frames)} frames have a lens label, which would teach the model to miss the "
            "lens; label it in at least half"
        )
    new_frames = select_held_out_frames(model, frames)
    new_videos = list_videos(new_frames)
    reused_frames = [frame for frame in frames if frame.video not in new_videos]
    if reused_frames and len(new_videos) == 1:
        return reused_frames, new_frames
    training_frames, held_out_frames = hold_out_videos(new_frames, _HELD_OUT_FRACTION, seed)
    return reused_frames + training_frames, held_out_frames


def _load_or_fine_tune(
    model: Model,
    frames: Sequence[LabeledFrame],
    directory: Path,
    *,
    seed: int,
    steps: int,
    progress: ProgressCallback | None,
) -> Model:
    if (directory / MANIFEST_FILE).exists():
        return open_model(directory)
    return fine_tune_model(model, frames, directory, seed=seed, steps=steps, progress=progress)
