"""Training of one YOLOv8 detector, resumable from its last completed epoch."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from CataractAILib.core.jobs import get_cpu_count
from CataractAILib.core.progress import ProgressCallback
from CataractAILib.errors import InputError
from CataractAILib.inference.models import MANIFEST_FILE, Model, open_model
from CataractAITraining.datasets.labels import CLASS_NAMES, LabeledFrame
from CataractAITraining.datasets.splits import FrameSplit, hold_out_videos, list_videos
from CataractAITraining.detection.runs import CHECKPOINT_DIRECTORY, prepare_run_directory
from CataractAITraining.detection.video_digests import digest_video_names
from CataractAITraining.detection.yolo.export import export_yolo, load_detector
from CataractAITraining.detection.yolo.offline import get_cfg, strip_optimizer
from CataractAITraining.detection.yolo.settings import RANDOM, YoloSettings
from CataractAITraining.detection.yolo.trainer import BEST_CHECKPOINT, RESUME_CHECKPOINT, FrameTrainer
from CataractAITraining.precision import has_bfloat16

WEIGHTS_FILE = "weights.pt"
_VALIDATION_FRACTION = 0.15
_RESERVED_ARGUMENTS = {"model", "data", "pretrained", "resume", "imgsz", "epochs", "batch", "seed", "plots", "save"}


def validate_settings(settings: YoloSettings) -> None:
    """Raise `InputError` for overrides or initial weights that would make the training fail later."""
    if reserved_names := sorted(_RESERVED_ARGUMENTS & settings.overrides.keys()):
        raise InputError(f"--set {reserved_names[0]}: this command sets that itself; see --help")
    if "," in str(settings.overrides.get("device")):
        raise InputError("--set device: a detector trains on one GPU; spread the folds with --jobs or --scheduler")
    try:
        get_cfg(overrides=dict(settings.overrides))
    except (SyntaxError, TypeError, ValueError) as error:
        raise InputError(f"--set {', '.join(settings.overrides)}: not among ultralytics' settings or values") from error
    if settings.weights != RANDOM:
        load_detector(Path(settings.resolve_initial_weights()))


def train_yolo(
    frames: Sequence[LabeledFrame],
    output_directory: Path,
    settings: YoloSettings,
    *,
    progress: ProgressCallback | None = None,
    log: Callable[[str], None] | None = None,
) -> Model:
    """Train and export a detector, or return the finished one in `output_directory`. `log` gets a line per epoch."""
    validate_settings(settings)
    training_frames, validation_frames = _split_for_validation(frames, settings.seed)
    prepare_run_directory(output_directory, frames, settings.to_json())
    if (output_directory / MANIFEST_FILE).exists():
        return open_model(output_directory)

    checkpoint_directory = output_directory / CHECKPOINT_DIRECTORY
    names = [name for name in CLASS_NAMES if any(frame.find_object(name) for frame in frames)]
    if (checkpoint_directory / RESUME_CHECKPOINT).exists() or not (checkpoint_directory / BEST_CHECKPOINT).exists():
        data = {
            "train": training_frames,
            "val": validation_frames,
            "names": dict(enumerate(names)),
            "nc": len(names),
            "channels": 3,
        }
        arguments = _build_trainer_arguments(settings, checkpoint_directory / RESUME_CHECKPOINT)
        FrameTrainer(
            arguments, data, checkpoint_directory, title=output_directory.name, progress=progress, log=log
        ).train()
    strip_optimizer(checkpoint_directory / BEST_CHECKPOINT, str(output_directory / WEIGHTS_FILE))
    training = settings.to_json() | {"frames": len(training_frames), "validation_frames": len(validation_frames)}
    details = {"training": training, "training_videos": digest_video_names(list_videos(frames))}
    model = export_yolo(output_directory / WEIGHTS_FILE, output_directory, details)
    shutil.rmtree(checkpoint_directory)
    return model


def _split_for_validation(frames: Sequence[LabeledFrame], seed: int) -> FrameSplit:
    """Hold out videos, or the end of a single video, which suffices because validation only selects the epoch."""
    if len(list_videos(frames)) > 1:
        return hold_out_videos(frames, _VALIDATION_FRACTION, seed)
    if len(frames) < 3:
        raise InputError(f"{len(frames)} labeled frames are too few to train on; at least 3 are required")
    validation_count = max(round(len(frames) * _VALIDATION_FRACTION), 1)
    return list(frames[:-validation_count]), list(frames[-validation_count:])


def _build_trainer_arguments(settings: YoloSettings, checkpoint: Path) -> dict[str, Any]:
    has_bf16 = torch.cuda.is_available() and has_bfloat16(torch.device("cuda"))
    return {
        "device": "mps" if torch.backends.mps.is_available() else None,  # None selects CUDA if available
        "amp": "bf16" if has_bf16 else False,  # ultralytics' check of float16 downloads a model
        "workers": min(get_cpu_count(), 8),
        **settings.overrides,
        "model": settings.resolve_initial_weights(),
        "imgsz": settings.size,
        "epochs": settings.epochs,
        "batch": settings.batch,
        "seed": settings.seed,
        "plots": False,  # they download a font
        "resume": str(checkpoint) if checkpoint.exists() else False,
    }
