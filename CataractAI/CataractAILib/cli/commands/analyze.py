"""`cataractai analyze` and `cataractai rescore`."""

from pathlib import Path
from typing import Annotated

import typer

from CataractAILib.cli import analysis_options
from CataractAILib.cli.encoding_option import EncodingOption
from CataractAILib.cli.runner import INPUT_ERROR_STATUS, print_error
from CataractAILib.core.constants import DEFAULT_FALSE_ALERTS_PER_MINUTE, LIMBUS_DIAMETER_MM
from CataractAILib.domain.summary import TrialSummary
from CataractAILib.errors import InputError

app = typer.Typer()


@app.command("analyze")
def analyze_trials(
    *,
    output_directory: Annotated[
        Path, typer.Option("--out", help="Write metrics.csv and a subdirectory for each trial to this directory.")
    ],
    inputs: Annotated[
        list[Path] | None,
        typer.Argument(help="Each input is a video, a sequence file, a directory of images or a directory of videos."),
    ] = None,
    trials_table: Annotated[
        Path | None,
        typer.Option("--trials", help="Read this trials table. If there are no inputs, all of its rows are analyzed."),
    ] = None,
    overlay: analysis_options.OverlayOption = False,
    job_count: Annotated[
        int, typer.Option("--jobs", min=1, help="Analyze this many videos at once, each in its own process.")
    ] = 1,
    scheduler: Annotated[
        str | None,
        typer.Option(help="Run on the Dask scheduler at this address. Its workers must see the same files."),
    ] = None,
    models: analysis_options.ModelsOption = None,
    setup: analysis_options.SetupOption = None,
    participant: analysis_options.ParticipantOption = None,
    fps: Annotated[
        float | None, typer.Option(min=0.1, max=1000, help="Assume this frame rate for an input that states none.")
    ] = None,
    pixel_forecast: analysis_options.PixelForecastOption = False,
    limbus_diameter_mm: analysis_options.LimbusDiameterOption = LIMBUS_DIAMETER_MM,
    false_alerts_per_minute: analysis_options.FalseAlertsOption = DEFAULT_FALSE_ALERTS_PER_MINUTE,
    crop: analysis_options.CropOption = None,
    target_diameter_mm: analysis_options.TargetDiameterOption = None,
    encoding: EncodingOption = None,
) -> None:
    """Track, forecast, measure and score recorded trials."""
    if not inputs and trials_table is None:
        raise InputError("nothing to analyse: give a video, a directory, or --trials")
    if job_count > 1 and scheduler is not None:
        raise InputError("give --jobs or --scheduler, not both")
    from CataractAILib import batch
    from CataractAILib.cli.terminal import open_progress_bar, print_trial
    from CataractAILib.pipeline import AnalysisOptions

    options = AnalysisOptions(
        models=models,
        setup=setup,
        participant=participant,
        overlay=overlay,
        pixel_forecast=pixel_forecast,
        fps=fps,
        limbus_diameter_mm=limbus_diameter_mm,
        false_alerts_per_minute=false_alerts_per_minute,
        crop=analysis_options.parse_crop(crop),
        target_diameter_mm=target_diameter_mm,
    )
    with open_progress_bar() as progress:
        results = batch.analyze(
            inputs or [],
            output_directory,
            options,
            progress=progress,
            jobs=job_count,
            scheduler=scheduler,
            trials=trials_table,
            encoding=encoding,
        )
    for result in results:
        if result.folder is None:
            print_error(result.error)
        else:
            print_trial(result.folder, result.status, show_scores=len(results) == 1)
            for note in result.notes:
                typer.echo(f"  {note}")
    if any(result.folder is None for result in results):
        raise typer.Exit(INPUT_ERROR_STATUS)


@app.command("rescore")
def rescore_trials(
    directories: Annotated[
        list[Path], typer.Argument(help="Each directory is an analyzed trial, or contains analyzed trials.")
    ],
    models: analysis_options.ModelsOption = None,
) -> None:
    """Score analyzed trials with another score model. The videos are not needed."""
    from CataractAILib.analysis.history import update_history_reports
    from CataractAILib.analysis.rescoring import rescore
    from CataractAILib.domain.trial_directory import TrialDirectory, list_trial_directories, read_summaries
    from CataractAILib.inference.models import find_model

    find_model("score", models)  # Report an invalid model once, instead of once per trial.
    trials = dict.fromkeys(
        trial for directory in directories for trial in list_trial_directories(directory) or [TrialDirectory(directory)]
    )
    rescored_trials = []
    for trial in trials:
        try:
            summary = rescore(trial, models)
        except InputError as error:
            print_error(error)
        else:
            rescored_trials.append(trial)
            typer.echo(f"{trial.name}: {_format_scores(summary)}")
    for parent in {trial.path.parent for trial in rescored_trials}:
        update_history_reports(read_summaries(parent), rescored_trials)
    if len(rescored_trials) < len(trials):
        raise typer.Exit(INPUT_ERROR_STATUS)


def _format_scores(summary: TrialSummary) -> str:
    scores = {criterion: estimate["score"] for criterion, estimate in summary["scores"].items()}
    return " ".join(f"{criterion}={'-' if score is None else score}" for criterion, score in scores.items())
