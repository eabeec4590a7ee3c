"""The commands that adapt a detector to a setup: `pick`, `confirm`, `fine-tune` and `curve`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from CataractAILib.cli.encoding_option import EncodingOption
from CataractAILib.cli.json_output import JsonOption, emit_result
from CataractAILib.cli.terminal import open_progress_bar, print_status
from CataractAILib.inference.models import require_model
from CataractAITraining.cli.commands.detector import options

app = typer.Typer()

Setup = Annotated[str, typer.Option(help="Name the setup (the rig) that these frames come from.")]
Steps = Annotated[int, typer.Option(min=1, help="Train for this many steps.")]
_DEFAULT_STEP_COUNT = 600


@app.command()
def pick(
    videos: Annotated[
        list[Path], typer.Argument(help="Pick from these videos, directories of images, or trials tables.")
    ],
    output_directory: options.OutputDirectory,
    frame_count: Annotated[int, typer.Option("--frames", min=1, help="Pick this many frames.")] = 80,
    models: options.Models = None,
    encoding: EncodingOption = None,
) -> None:
    """Pick the frames that are most useful to label.

    The frames are masked, and come with the model's predictions for you to correct in Slicer or CVAT.
    """
    from CataractAILib.core.tables import TABLE_SUFFIXES
    from CataractAILib.formats.trials_table import TrialRow, derive_trial_name, read_trials
    from CataractAILib.perception.detector import open_detector
    from CataractAITraining.detection.site.frame_selection import pick_frames

    trials = []
    for path in videos:
        is_table = path.suffix.lower() in TABLE_SUFFIXES
        trials += read_trials(path, encoding) if is_table else [TrialRow(derive_trial_name(path), video=path)]
    detector = open_detector(require_model("perception", models))
    frames = pick_frames(detector, trials, frame_count, output_directory, progress=lambda _, text: print_status(text))
    typer.echo(f"{len(frames)} frames to correct are in {output_directory}")


@app.command()
def confirm(
    labels: options.Labels,
    setup: Setup,
    output_directory: options.OutputDirectory,
    models: options.Models = None,
    images: options.Images = None,
    classes: options.Classes = None,
    interval_s: options.Interval = options.DEFAULT_INTERVAL_S,
    as_json: JsonOption = False,
    encoding: EncodingOption = None,
) -> None:
    """If a model already names your tools correctly, write a copy that is marked as checked on your setup."""
    from CataractAITraining.cli.commands.detector.tables import print_evaluations
    from CataractAITraining.detection.site.name_validation import confirm_names

    model = require_model("perception", models)
    with options.open_labeled_frames(
        labels, images=images, classes=classes, interval_s=interval_s, encoding=encoding
    ) as frames:
        result = confirm_names(model, frames, setup, output_directory)
    name_check = _format_name_check(setup, result.rejection_reason)
    summary = {
        "names_checked": result.rejection_reason is None,
        "reason": None if result.rejection_reason is None else name_check,
        "model": None if result.model is None else str(output_directory),
        "evaluation": asdict(result.evaluation),
    }
    emit_result(summary)
    if as_json:
        typer.echo(json.dumps(summary))
        return
    print_evaluations({model.id: result.evaluation})
    next_step = "Nothing was written." if result.model is None else f"Use it with --models {output_directory}"
    typer.echo(f"\n{name_check} {next_step}")


@app.command("fine-tune")
def fine_tune(
    labels: options.Labels,
    setup: Setup,
    output_directory: options.RunDirectory,
    models: options.Models = None,
    images: options.Images = None,
    classes: options.Classes = None,
    interval_s: options.Interval = options.DEFAULT_INTERVAL_S,
    steps: Steps = _DEFAULT_STEP_COUNT,
    seed: options.Seed = 0,
    as_json: JsonOption = False,
    encoding: EncodingOption = None,
) -> None:
    """Fine-tune the starter model on your labeled frames.

    The model is evaluated on held-out videos before and after. Run the command again to resume.
    """
    from CataractAITraining.cli.commands.detector.tables import print_evaluations
    from CataractAITraining.detection.site.fine_tuning import fine_tune_for_setup

    with (
        options.open_labeled_frames(
            labels, images=images, classes=classes, interval_s=interval_s, encoding=encoding
        ) as frames,
        open_progress_bar() as progress,
    ):
        model = require_model("perception", models)
        result = fine_tune_for_setup(model, frames, setup, output_directory, seed=seed, steps=steps, progress=progress)
    name_check = _format_name_check(setup, result.rejection_reason)
    summary = {
        "names_checked": result.rejection_reason is None,
        "reason": None if result.rejection_reason is None else name_check,
        "model": str(output_directory),
        "improved": result.improved,
        "held_out": result.held_out_videos,
        "before": asdict(result.before),
        "after": asdict(result.after),
    }
    emit_result(summary)
    if as_json:
        typer.echo(json.dumps(summary))
        return
    print_evaluations({"before": result.before, "after": result.after})
    if result.improved:
        next_step = f"Use it with --models {output_directory}"
    else:
        next_step = "Its mAP50 is no better: keep the earlier model."
    typer.echo(f"\nMeasured on {', '.join(result.held_out_videos)}. {name_check} {next_step}")


@app.command()
def curve(
    labels: options.Labels,
    output_directory: options.RunDirectory,
    frame_counts: Annotated[
        list[int], typer.Option("--count", min=1, help="Fine-tune on this many frames. Repeat this for each point.")
    ],
    models: options.Models = None,
    images: options.Images = None,
    classes: options.Classes = None,
    interval_s: options.Interval = options.DEFAULT_INTERVAL_S,
    steps: Steps = _DEFAULT_STEP_COUNT,
    seed: options.Seed = 0,
    boxes_only: Annotated[
        bool, typer.Option("--boxes-only", help="Train on the boxes, without outlines and tips.")
    ] = False,
    encoding: EncodingOption = None,
) -> None:
    """Measure accuracy against the number of labeled frames, to show whether more labels would help."""
    from CataractAITraining.cli.commands.detector.tables import print_evaluations
    from CataractAITraining.detection.site.fine_tuning import compute_label_curve

    model = require_model("perception", models)
    with (
        options.open_labeled_frames(
            labels, images=images, classes=classes, interval_s=interval_s, encoding=encoding
        ) as frames,
        open_progress_bar() as progress,
    ):
        evaluations = compute_label_curve(
            model,
            frames,
            frame_counts,
            output_directory,
            seed=seed,
            steps=steps,
            boxes_only=boxes_only,
            progress=progress,
        )
    print_evaluations({f"{frame_count} labelled": evaluation for frame_count, evaluation in evaluations.items()})


def _format_name_check(setup: str, rejection_reason: str | None) -> str:
    if rejection_reason is None:
        return f"The model's tool names are checked on {setup}."
    return f"The model's tool names do not count as checked on {setup}: {rejection_reason}."
