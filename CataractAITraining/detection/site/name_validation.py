"""Validation that a model classifies a setup's tools accurately enough for feedback to name them."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from CataractAILib.core.files import ensure_empty_directory
from CataractAILib.core.setup_name import validate_setup_name
from CataractAILib.errors import InputError
from CataractAILib.inference.manifest import PerceptionManifest
from CataractAILib.inference.models import Model, ensure_no_model, save_model
from CataractAILib.perception.detector import open_detector
from CataractAITraining.datasets.labels import LabeledFrame
from CataractAITraining.datasets.splits import list_videos
from CataractAITraining.detection.evaluation import DetectionEvaluation, evaluate_detector
from CataractAITraining.detection.video_digests import digest_video_name, digest_video_names

MIN_TOOL_COUNT = 15
MIN_RECALL = 0.75
MIN_PRECISION = 0.75
MIN_NAME_ACCURACY = 0.8


@dataclass(frozen=True)
class ConfirmationResult:
    """The result of `confirm_names`."""

    evaluation: DetectionEvaluation
    rejection_reason: str | None  # None if the names are validated
    model: Model | None  # the copy that covers the setup; None if the names are rejected


def get_rejection_reason(evaluation: DetectionEvaluation) -> str | None:
    """Return the first threshold that `evaluation` fails, as text for the user, or None if it passes all."""
    recall = evaluation.tool_recall
    precision = evaluation.tool_precision
    named = evaluation.tools_named
    if recall.total and recall.count < MIN_RECALL * recall.total:
        return f"it finds {recall} of the tools, and {MIN_RECALL:.0%} is needed"
    if precision.count < MIN_PRECISION * precision.total:
        return f"{precision} of the tools that it reports are there, and {MIN_PRECISION:.0%} is needed"
    if named.count < MIN_NAME_ACCURACY * named.total:
        return f"it names {named} of the tools rightly, and {MIN_NAME_ACCURACY:.0%} is needed"
    if named.total < MIN_TOOL_COUNT:
        return f"only {named.total} named tools were there to judge it by, and {MIN_TOOL_COUNT} are needed"
    return None


def confirm_names(
    model: Model, frames: Sequence[LabeledFrame], setup: str, output_directory: Path
) -> ConfirmationResult:
    """Evaluate `model` on `frames` and, if its tool names pass, write a copy that covers `setup`.

    The copy has the same id, so score models that were fitted on the original remain valid.
    """
    validate_setup_option(setup)
    ensure_no_model(output_directory)
    ensure_empty_directory(output_directory, ignore_hidden=True)
    evaluation = evaluate_on_held_out(model, frames)
    if rejection_reason := get_rejection_reason(evaluation):
        return ConfirmationResult(evaluation, rejection_reason, model=None)
    manifest = model.get_manifest(PerceptionManifest)
    name_checks = manifest.get("name_checks", {}) | {setup: asdict(evaluation)}
    setups = sorted({*manifest["setups"], setup})
    copy = copy_model(model, output_directory, setups, {"name_checks": name_checks})
    return ConfirmationResult(evaluation, rejection_reason=None, model=copy)


def validate_setup_option(setup: str) -> None:
    """Raise `InputError` if `setup` is blank or reserved."""
    if not setup.strip():
        raise InputError(f"--setup {setup!r}: the setup name is blank; give your rig a name")
    validate_setup_name(setup, source="--setup")


def evaluate_on_held_out(model: Model, frames: Sequence[LabeledFrame]) -> DetectionEvaluation:
    """Evaluate `model` on those of `frames` whose videos it was not trained on."""
    return evaluate_detector(open_detector(model), select_held_out_frames(model, frames))


def select_held_out_frames(model: Model, frames: Sequence[LabeledFrame]) -> list[LabeledFrame]:
    """Return the frames whose videos `model` was not trained on, or raise `InputError` if there are none."""
    training_digests = digest_video_names(model.get_manifest(PerceptionManifest).get("training_videos", ()))
    held_out_frames = [frame for frame in frames if digest_video_name(frame.video or "") not in training_digests]
    if not held_out_frames:
        raise InputError(f"{model.directory}: was trained on {', '.join(list_videos(frames)[:5])}; label another video")
    return held_out_frames


def copy_model(model: Model, output_directory: Path, setups: Sequence[str], details: Mapping[str, object]) -> Model:
    """Copy `model` to `output_directory`, replacing its setups and updating its manifest with `details`."""
    files = list(model.manifest["checksums"])
    output_directory.mkdir(parents=True, exist_ok=True)
    for file in files:
        if Path(file).name != file:
            raise InputError(f"{model.directory}: its manifest names {file!r}, which is outside the model's directory")
        model.read_file(file)  # verifies the checksum, so that a damaged file does not get a new one
        shutil.copyfile(model.directory / file, output_directory / file)
    manifest = {**model.manifest, **details, "setups": list(setups)}
    return save_model(output_directory, "perception", model.manifest["name"], files, setups, manifest)
