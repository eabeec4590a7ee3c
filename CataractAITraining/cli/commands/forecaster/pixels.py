"""The commands that train, adapt and evaluate the pixel-based forecaster."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer

from CataractAILib.cli.encoding_option import EncodingOption
from CataractAILib.core.files import ensure_absent
from CataractAILib.errors import InputError
from CataractAITraining.cli.commands.forecaster.output import print_aucs, print_progress_line
from CataractAITraining.cli.commands.forecaster.pixel_options import (
    AlreadyCut,
    BatchSize,
    CacheDirectory,
    Epochs,
    Estimate,
    Jobs,
    LabeledTrials,
    ModelDirectory,
    OutputDirectory,
    Preset,
    Protocol,
    Seed,
    SnippetsPerEpoch,
    Weights,
    load_pixel_model,
    open_workspace,
    override_settings,
)

app = typer.Typer()


@app.command("train")
def train_model(
    *,
    trials: LabeledTrials,
    output_directory: OutputDirectory,
    setup: Annotated[str | None, typer.Option(help="Use this setup name for the trials that do not name one.")] = None,
    preset: Preset = "full",
    protocol: Protocol = "sound",
    encoder: Annotated[str | None, typer.Option(help="Encode frames with this timm model, or with x3d_m.")] = None,
    weights: Weights = "cached",
    temporal: Annotated[
        Literal["lstm", "cnn", "transformer"] | None, typer.Option(help="Use this temporal encoder.")
    ] = None,
    image_size: Annotated[
        int | None, typer.Option(min=16, max=2048, help="Resize frames to a square with this side, in pixels.")
    ] = None,
    length: Annotated[
        int | None, typer.Option(min=1, max=300, help="Put this many frames in a snippet. The paper calls it L.")
    ] = None,
    stride: Annotated[
        int | None,
        typer.Option(
            min=1, max=60, help="Space a snippet's frames this many frames apart at 30 Hz. The paper calls it S."
        ),
    ] = None,
    horizons: Annotated[
        list[int] | None,
        typer.Option(
            "--horizon",
            help="Forecast this many seconds ahead, from 1 to 5. Repeat the option for several horizons. "
            "The default is all five, or 1 under the paper protocol without --strategy.",
        ),
    ] = None,
    strategy: Annotated[
        Literal["joint", "sequential", "sequential_blind"] | None,
        typer.Option(
            help="Train the horizons together (joint), in turn (sequential), "
            "or in turn without giving the network the horizon (sequential_blind)."
        ),
    ] = None,
    epochs: Epochs = None,
    patience: Annotated[
        int | None, typer.Option(min=1, help="Stop a stage after this many epochs without a better validation AUC.")
    ] = None,
    snippets_per_epoch: SnippetsPerEpoch = None,
    batch_size: BatchSize = None,
    micro_batch: Annotated[
        int | None,
        typer.Option(min=1, help="Hold at most this many snippets in memory, and accumulate their gradients."),
    ] = None,
    encoder_rate: Annotated[
        float | None, typer.Option(min=0, help="Use this learning rate for the frame encoder.")
    ] = None,
    head_rate: Annotated[
        float | None, typer.Option(min=0, help="Use this learning rate for the rest of the network.")
    ] = None,
    augment: Annotated[bool, typer.Option("--augment", help="Rotate, flip and recolor the training snippets.")] = False,
    seed: Seed = 0,
    already_cut: AlreadyCut = False,
    cache_directory: CacheDirectory = None,
    jobs: Jobs = 1,
    estimate: Estimate = "first",
    encoding: EncodingOption = None,
) -> None:
    """Train the pixel-based forecaster of Faure et al., and export it to OUT/model.

    An omitted training option keeps the preset's value.
    """
    from CataractAITraining.forecasting.pixels.data.collection import read_collection
    from CataractAITraining.forecasting.pixels.settings import PRESETS
    from CataractAITraining.forecasting.pixels.train import train_forecaster

    settings = PRESETS[preset].apply_protocol(protocol)
    if encoder not in (None, settings.encoder):
        settings = replace(settings, encoder_stage=None)
    if not horizons and protocol == "paper" and strategy is None:
        horizons = [1]
    settings = override_settings(
        settings,
        encoder=encoder,
        temporal=temporal,
        image_size=image_size,
        length=length,
        stride=stride,
        horizons=tuple(sorted(set(horizons))) if horizons else None,
        strategy=strategy,
        epochs=epochs,
        patience=patience,
        snippets_per_epoch=snippets_per_epoch,
        batch_size=batch_size,
        micro_batch=micro_batch,
        encoder_rate=encoder_rate,
        head_rate=head_rate,
        augment=augment,
        seed=seed,
    )
    workspace = open_workspace(
        output_directory, cache_directory, weights=weights, already_cut=already_cut, jobs=jobs, encoding=encoding
    )
    collection = read_collection(trials, encoding)
    result = train_forecaster(
        collection, settings, workspace, setup=setup, estimate=estimate, progress=print_progress_line
    )
    if result is not None:
        if not result.model.manifest["setups"]:
            typer.echo("No setup is named, so the engine will not use this model on any trial; see --setup.", err=True)
        print_aucs(result.auc_rows)
        typer.echo(result.model.directory)


@app.command("adapt")
def adapt_model(
    *,
    videos: Annotated[
        Path, typer.Argument(help="Adapt to this directory of videos or trials table. Labels are not read.")
    ],
    setup: Annotated[str, typer.Option(help="Name your setup. The adapted model is used on trials of that setup.")],
    output_directory: OutputDirectory,
    model_directory: ModelDirectory = None,
    source: Annotated[
        Path | None,
        typer.Option(
            help="Keep training on these labeled videos. By default, the starter model's trials are simulated."
        ),
    ] = None,
    alignment: Annotated[
        Literal["coral", "mmd", "mse", "batch_norm", "none"],
        typer.Option(help="Align the features of your videos with those of the labeled videos by this method."),
    ] = "coral",
    alignment_weight: Annotated[
        float | None, typer.Option(min=0, help="Multiply the alignment loss by this weight.")
    ] = None,
    pretext: Annotated[
        Literal["frame_order", "reconstruction"] | None,
        typer.Option(help="Pretrain on this self-supervised task first. By default, there is no pretraining."),
    ] = None,
    crop: Annotated[
        Literal["eye", "central"], typer.Option(help="Crop your videos around the eye, or to their central square.")
    ] = "eye",
    mask: Annotated[bool, typer.Option(help="Black out everything outside the circle inscribed in the crop.")] = True,
    match_histogram: Annotated[
        bool, typer.Option("--match-histogram", help="Match the color histogram of your videos to the labeled videos.")
    ] = False,
    epochs: Epochs = None,
    snippets_per_epoch: SnippetsPerEpoch = None,
    batch_size: BatchSize = None,
    seed: Seed = 0,
    already_cut: AlreadyCut = False,
    cache_directory: CacheDirectory = None,
    jobs: Jobs = 1,
    estimate: Estimate = "first",
    encoding: EncodingOption = None,
) -> None:
    """Adapt a pixel-based forecaster to your unlabeled videos, and export it to OUT/model.

    An omitted training option keeps the value that the model was trained with.
    """
    from CataractAITraining.forecasting.pixels.adapt import adapt_forecaster
    from CataractAITraining.forecasting.pixels.data.collection import read_collection
    from CataractAITraining.forecasting.pixels.model.onnx_files import read_settings

    model = load_pixel_model(model_directory)
    settings = replace(read_settings(model), alignment=None if alignment == "none" else alignment, pretext=pretext)
    settings = override_settings(
        settings.apply_protocol(settings.protocol),
        alignment_weight=alignment_weight,
        target_crop=crop,
        epochs=epochs,
        snippets_per_epoch=snippets_per_epoch,
        batch_size=batch_size,
        seed=seed,
    )
    workspace = open_workspace(output_directory, cache_directory, already_cut=already_cut, jobs=jobs, encoding=encoding)
    result = adapt_forecaster(
        model,
        read_collection(videos, encoding),
        settings,
        workspace,
        setup=setup,
        source_path=source,
        mask=mask,
        match_histogram=match_histogram,
        estimate=estimate,
        progress=print_progress_line,
    )
    if result is not None:
        typer.echo("Its accuracy on your videos is unknown until `forecaster evaluate` has measured it.", err=True)
        typer.echo(result.model.directory)


@app.command("evaluate")
def evaluate_model(
    *,
    trials: LabeledTrials,
    output_directory: Annotated[
        Path, typer.Option("--out", help="Write auc.csv and predictions.csv to this directory.")
    ],
    model_directory: ModelDirectory = None,
    baseline_directory: Annotated[
        Path | None,
        typer.Option("--against", help="Test the difference from this second model, and write comparison.csv."),
    ] = None,
    already_cut: AlreadyCut = False,
    cache_directory: CacheDirectory = None,
    jobs: Jobs = 1,
    encoding: EncodingOption = None,
) -> None:
    """Measure a pixel-based forecaster's AUC on labeled videos, by horizon and class, with confidence intervals."""
    from CataractAITraining.forecasting.pixels.data.collection import read_collection
    from CataractAITraining.forecasting.pixels.evaluate import evaluate_forecaster

    workspace = open_workspace(output_directory, cache_directory, already_cut=already_cut, jobs=jobs, encoding=encoding)
    baseline = load_pixel_model(baseline_directory) if baseline_directory else None
    model = load_pixel_model(model_directory)
    collection = read_collection(trials, encoding)
    print_aucs(evaluate_forecaster(model, collection, workspace, baseline=baseline, progress=print_progress_line))


@app.command("study")
def run_study(
    *,
    source: Annotated[Path, typer.Option(help="Train on this trials table or directory of labeled videos.")],
    target: Annotated[
        Path, typer.Option(help="Adapt to these videos of another domain. Only the held-out ones need labels.")
    ],
    output_directory: OutputDirectory,
    preset: Preset = "small",
    protocol: Protocol = "sound",
    seed_count: Annotated[
        int,
        typer.Option("--seeds", min=1, help="Repeat each run with this many seeds. The paper protocol ignores this."),
    ] = 3,
    tables: Annotated[
        list[str] | None,
        typer.Option(
            "--table", help="Run only this table: table3 to table7, or figure7. Repeat the option for several."
        ),
    ] = None,
    report_only: Annotated[
        bool, typer.Option("--report-only", help="Train nothing, and report the runs that have finished.")
    ] = False,
    weights: Weights = "cached",
    already_cut: AlreadyCut = False,
    cache_directory: CacheDirectory = None,
    jobs: Jobs = 1,
    scheduler: Annotated[
        str | None, typer.Option(help="Run on the Dask scheduler at this address. Its workers must see the same paths.")
    ] = None,
    estimate: Estimate = "first",
    encoding: EncodingOption = None,
) -> None:
    """Reproduce Tables 1 to 7 and Figures 3 and 7 of Faure et al."""
    from CataractAITraining.forecasting.pixels.data.collection import read_collection
    from CataractAITraining.forecasting.pixels.study.plan import STUDY_PRESETS, TABLES, plan_study
    from CataractAITraining.forecasting.pixels.study.study import Study

    if unknown_tables := set(tables or ()) - set(TABLES):
        raise InputError(f"--table {min(unknown_tables)}: choose from {', '.join(TABLES)}")
    workspace = open_workspace(
        output_directory,
        cache_directory,
        weights=weights,
        already_cut=already_cut,
        jobs=jobs,
        scheduler=scheduler,
        encoding=encoding,
    )
    source_trials = read_collection(source.absolute(), encoding)
    target_trials = read_collection(target.absolute(), encoding)
    study = Study(plan_study(STUDY_PRESETS[preset], protocol), source_trials, target_trials, workspace)
    report_path = study.run_tables(
        tables or list(TABLES), seed_count, estimate=estimate, report_only=report_only, progress=print_progress_line
    )
    if report_path is not None:
        typer.echo(report_path)


@app.command("describe")
def describe_trials(
    *,
    trials: LabeledTrials,
    output_directory: Annotated[Path, typer.Option("--out", help="Write the tables and the figure to this directory.")],
    already_cut: AlreadyCut = False,
    jobs: Jobs = 1,
    encoding: EncodingOption = None,
) -> None:
    """Count a collection's errors and snippets, and how often errors occur together."""
    from tempfile import TemporaryDirectory

    from CataractAITraining.forecasting.pixels.data.collection import read_collection
    from CataractAITraining.forecasting.pixels.describe import describe_collection

    with TemporaryDirectory() as cache_directory:
        workspace = open_workspace(
            output_directory, Path(cache_directory), already_cut=already_cut, jobs=jobs, encoding=encoding
        )
        describe_collection(read_collection(trials, encoding), workspace)
    typer.echo(output_directory)


@app.command("label-reflex")
def label_reflex(
    *,
    angles: Annotated[Path, typer.Argument(help="Read the columns time, theta_x and theta_y from this table.")],
    output_path: Annotated[Path, typer.Option("--out", help="Write the error labels to this new table.")],
    errors_path: Annotated[
        Path | None, typer.Option("--errors", help="Copy the labels of the other errors from this table.")
    ] = None,
    unit: Annotated[
        Literal["degrees", "radians"] | None,
        typer.Option(help="Read the angles in this unit. It is required if neither headings nor values determine it."),
    ] = None,
    encoding: EncodingOption = None,
) -> None:
    """Label a loss of red reflex wherever the eye's Euler angles give a tilt of more than 15°."""
    from CataractAILib.formats.error_labels import read_errors, write_errors
    from CataractAITraining.forecasting.pixels.data.reflex import read_reflex_intervals

    ensure_absent(output_path)
    existing_errors = read_errors(errors_path, encoding=encoding) if errors_path else []
    other_errors = [error for error in existing_errors if error.name != "red_reflex"]
    write_errors(output_path, [*other_errors, *read_reflex_intervals(angles, unit, encoding)])
    typer.echo(output_path)
