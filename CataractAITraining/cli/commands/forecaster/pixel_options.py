"""The options that the pixel-based forecaster's commands share, and their conversion to library arguments."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from CataractAILib.errors import InputError

if TYPE_CHECKING:
    from CataractAILib.inference.models import Model
    from CataractAITraining.forecasting.pixels.settings import PixelSettings
    from CataractAITraining.forecasting.pixels.workspace import TrainingWorkspace

LabeledTrials = Annotated[
    Path, typer.Argument(help="Read this trials table or directory of videos. Each video needs an errors.csv file.")
]
OutputDirectory = Annotated[
    Path, typer.Option("--out", help="Write the results to this directory. Use it again to resume an interrupted run.")
]
CacheDirectory = Annotated[
    Path | None, typer.Option("--cache", help="Cache the cropped frames in this directory. The default is OUT/cache.")
]
ModelDirectory = Annotated[
    Path | None,
    typer.Option("--model", help="Use the pixel-based model in this directory. The default is the starter model."),
]
Preset = Annotated[
    Literal["full", "small"], typer.Option(help="Use the paper's sizes (full), or sizes that suit a CPU (small).")
]
Protocol = Annotated[
    Literal["sound", "paper"],
    typer.Option(
        help="The sound protocol splits the trials by participant. The paper protocol splits them by video, "
        "uses the paper's shifts and batch sizes, and keeps the best of five runs."
    ),
]
Weights = Annotated[
    str,
    typer.Option(
        help="Choose the encoder's initial weights: cached, download, random, a safetensors file, "
        "or a directory of files named ENCODER.safetensors. Only download uses the network."
    ),
]
AlreadyCut = Annotated[bool, typer.Option("--already-cut", help="Treat every video as showing only the capsulorhexis.")]
Jobs = Annotated[int, typer.Option(min=1, help="Use this many local processes.")]
Estimate = Annotated[
    Literal["first", "only", "skip"],
    typer.Option(help="Estimate disk use and duration before the run (first), instead of it (only), or not at all."),
]
Epochs = Annotated[int | None, typer.Option(min=1, help="Train each stage for at most this many epochs.")]
SnippetsPerEpoch = Annotated[int | None, typer.Option(min=1, help="Train on at most this many snippets in an epoch.")]
BatchSize = Annotated[int | None, typer.Option(min=1, help="Use this many snippets in each optimizer step.")]
Seed = Annotated[int, typer.Option(min=0, help="Seed the random number generators with this value.")]


def override_settings(settings: "PixelSettings", **values: Any) -> "PixelSettings":
    """Return `settings` with each of `values` that is not None, which means that its option was omitted."""
    return replace(settings, **{name: value for name, value in values.items() if value is not None})


def open_workspace(
    output_directory: Path,
    cache_directory: Path | None,
    *,
    weights: str = "cached",
    already_cut: bool,
    jobs: int,
    scheduler: str | None = None,
    encoding: str | None,
) -> "TrainingWorkspace":
    """Return a workspace whose paths are absolute, so that remote workers can resolve them."""
    from CataractAITraining.forecasting.pixels.workspace import TrainingWorkspace

    cache_directory = cache_directory or output_directory / "cache"
    return TrainingWorkspace(
        output_directory.absolute(),
        cache_directory.absolute(),
        weights,
        already_cut=already_cut,
        jobs=jobs,
        scheduler=scheduler,
        encoding=encoding,
    )


def load_pixel_model(directory: Path | None) -> "Model":
    """Return the pixel-based model in `directory`, or the pretrained one if `directory` is None."""
    from CataractAILib.inference.models import require_model

    model = require_model("pixel_forecaster", directory)
    if directory is not None and not model.directory.is_relative_to(directory):
        raise InputError(f"{directory}: no pixel-based forecaster here")
    return model
