"""Commands for the YOLOv8 detector of Hisey et al."""

from ast import literal_eval
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from CataractAILib.cli.encoding_option import EncodingOption
from CataractAILib.cli.runner import INPUT_ERROR_STATUS, print_error
from CataractAILib.cli.terminal import open_progress_bar, print_status
from CataractAILib.core.files import ensure_empty_directory
from CataractAILib.errors import InputError
from CataractAILib.inference.manifest import YoloManifest
from CataractAITraining.cli.commands.detector import options
from CataractAITraining.detection.yolo.settings import YoloSettings

app = typer.Typer()


class Scale(StrEnum):
    NANO = "n"
    SMALL = "s"
    MEDIUM = "m"
    LARGE = "l"
    EXTRA_LARGE = "x"


Weights = Annotated[str, typer.Option(help="Start from a .pt file, from `coco` (downloaded once), or from `random`.")]
NetworkScale = Annotated[Scale, typer.Option(help="Set the size of the network. A .pt file has its own size.")]
Size = Annotated[int, typer.Option(min=64, help="Resize the images to this long side, in pixels.")]
Epochs = Annotated[int, typer.Option(min=1, help="Train for this many epochs.")]
BatchSize = Annotated[int, typer.Option(min=1, help="Train on this many images per batch.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", help="Override an ultralytics setting, as in mosaic=0. You can repeat this."),
]


@app.command()
def train(
    labels: options.Labels,
    output_directory: options.RunDirectory,
    images: options.Images = None,
    classes: options.Classes = None,
    interval_s: options.Interval = options.DEFAULT_INTERVAL_S,
    weights: Weights = YoloSettings.weights,
    scale: NetworkScale = Scale.SMALL,
    size: Size = YoloSettings.size,
    epochs: Epochs = YoloSettings.epochs,
    batch: BatchSize = YoloSettings.batch,
    seed: options.Seed = 0,
    overrides: Overrides = None,
    encoding: EncodingOption = None,
) -> None:
    """Train one YOLOv8 detector and export it for the engine. Run the command again to resume."""
    from CataractAITraining.detection.yolo.training import train_yolo

    settings = YoloSettings(
        weights=weights,
        scale=scale.value,
        size=size,
        epochs=epochs,
        batch=batch,
        seed=seed,
        overrides=_parse_overrides(overrides),
    )
    with (
        options.open_labeled_frames(
            labels, images=images, classes=classes, interval_s=interval_s, encoding=encoding
        ) as frames,
        open_progress_bar() as progress,
    ):
        model = train_yolo(frames, output_directory, settings, progress=progress, log=print_status)
    initial_weights = model.get_manifest(YoloManifest)["training"]["weights"]
    typer.echo(f"Trained {model.id} from {initial_weights} weights. Use it with --models {output_directory}")


@app.command("cross-validate")
def cross_validate(
    labels: options.Labels,
    output_directory: options.RunDirectory,
    trials: options.Trials = None,
    images: options.Images = None,
    classes: options.Classes = None,
    interval_s: options.Interval = options.DEFAULT_INTERVAL_S,
    weights: Weights = YoloSettings.weights,
    scale: NetworkScale = Scale.SMALL,
    size: Size = YoloSettings.size,
    epochs: Epochs = YoloSettings.epochs,
    batch: BatchSize = YoloSettings.batch,
    seed: options.Seed = 0,
    overrides: Overrides = None,
    fps: Annotated[
        float | None, typer.Option(min=0.1, help="Set the frame rate of trials whose video is a directory of images.")
    ] = None,
    jobs: Annotated[int, typer.Option(min=1, help="Run this many folds in parallel.")] = 1,
    scheduler: Annotated[
        str | None, typer.Option(help="Run the folds on the Dask cluster whose scheduler has this address.")
    ] = None,
    encoding: EncodingOption = None,
) -> None:
    """Cross-validate YOLOv8, leaving out one participant at a time.

    This writes the mAP50 table, and out-of-fold detections for the skill study. Run the command again to resume.
    """
    from CataractAILib.formats.trials_table import read_trials
    from CataractAITraining.cli.commands.detector.tables import print_table
    from CataractAITraining.datasets.simulated import find_simulated_trials
    from CataractAITraining.detection.yolo import cross_validation

    settings = YoloSettings(
        weights=weights,
        scale=scale.value,
        size=size,
        epochs=epochs,
        batch=batch,
        seed=seed,
        overrides=_parse_overrides(overrides),
    )
    rows = (
        read_trials(trials, encoding) if trials else [row for source in labels for row in find_simulated_trials(source)]
    )
    video_trials = cross_validation.select_video_trials(rows)
    with options.open_labeled_frames(
        labels, images=images, classes=classes, interval_s=interval_s, encoding=encoding, trials=trials
    ) as frames:
        folds = cross_validation.cross_validate(
            frames, output_directory, settings, jobs=jobs, scheduler=scheduler, log=print_status
        )
    typer.echo(f"mAP50 in percent, from {settings.to_json()['weights']} weights")
    print_table(cross_validation.build_map50_table(folds))
    if not video_trials:
        typer.echo("No out-of-fold detections were written: the --trials table names no videos.", err=True)
    errors = cross_validation.detect_out_of_fold(
        folds, video_trials, output_directory / "trials", fps=fps, jobs=jobs, scheduler=scheduler
    )
    for error in errors:
        print_error(error)
    if errors:
        raise typer.Exit(INPUT_ERROR_STATUS)


@app.command()
def export(
    weights: Annotated[Path, typer.Argument(help="Export the YOLOv8 detector in this .pt file.")],
    output_directory: options.OutputDirectory,
    classes: options.Classes = None,
    encoding: EncodingOption = None,
) -> None:
    """Convert a YOLOv8 detector that you trained elsewhere to a model directory."""
    from CataractAITraining.datasets.class_names import read_class_table
    from CataractAITraining.detection.yolo.export import export_yolo

    ensure_empty_directory(output_directory, ignore_hidden=True)
    details = {"training": {"exported_from": weights.name}}
    class_names = None if classes is None else read_class_table(classes, encoding)
    model = export_yolo(weights, output_directory, details, class_names)
    typer.echo(f"Exported {model.id}. Use it with --models {output_directory}")


def _parse_overrides(overrides: list[str] | None) -> dict[str, Any]:
    parsed = {}
    for override in overrides or ():
        name, is_pair, text = override.partition("=")
        if not is_pair:
            raise InputError(f"--set {override}: write it as name=value")
        try:
            parsed[name] = literal_eval(text.capitalize())  # true and false as ultralytics spells them
        except (ValueError, SyntaxError):
            parsed[name] = text
    return parsed
