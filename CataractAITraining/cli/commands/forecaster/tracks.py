"""`cataractai-train forecaster tracks`."""

from pathlib import Path
from typing import Annotated

import typer

from CataractAILib.cli.encoding_option import EncodingOption
from CataractAILib.cli.json_output import emit_result
from CataractAILib.cli.terminal import open_progress_bar
from CataractAITraining.cli.commands.forecaster.output import print_forecast_metrics

app = typer.Typer(
    name="tracks",
    help="Calibrate and evaluate the default forecaster, which reads tool and eye tracks.",
    no_args_is_help=True,
)

Jobs = Annotated[int | None, typer.Option(min=1, help="Use this many processes. The default is one for each core.")]
ModelsDirectory = Annotated[
    Path | None,
    typer.Option("--models", help="Use the perception model or forecaster in this directory instead of the starter."),
]


@app.command("calibrate")
def calibrate_model(
    *,
    trials: Annotated[
        Path, typer.Option(help="Read this trials table. Its videos need participants and error labels.")
    ],
    setup: Annotated[str, typer.Option(help="Name the setup that the videos were recorded on.")],
    output_directory: Annotated[
        Path, typer.Option("--out", help="Write the results and the calibrated model to this directory.")
    ],
    models_directory: ModelsDirectory = None,
    jobs: Jobs = None,
    encoding: EncodingOption = None,
) -> None:
    """Evaluate the forecaster on your labeled videos, and calibrate it for your setup."""
    from CataractAILib.core.jobs import get_cpu_count
    from CataractAITraining.forecasting.tracks.setup_calibration import RESULTS_FILE, calibrate_setup

    with open_progress_bar() as progress:
        report = calibrate_setup(
            trials,
            setup,
            output_directory,
            models_directory=models_directory,
            jobs=jobs or get_cpu_count(),
            encoding=encoding,
            progress=progress,
        )
    emit_result(report)
    print_forecast_metrics(report["after"] or report["before"])
    if report["not_calibrated"]:
        typer.echo(f"Not calibrated: {report['not_calibrated']}.")
    else:
        typer.echo(f"Calibrated. Analyze with: --models {output_directory} --setup {report['setup']}")
    typer.echo(output_directory / RESULTS_FILE)


@app.command("study")
def run_track_study(
    *,
    output_directory: Annotated[
        Path, typer.Option("--out", help="Write the results to this directory. A rerun reuses the finished trials.")
    ],
    trial_count: Annotated[
        int, typer.Option("--trials", min=2, help="Simulate this many held-out participants, with one trial each.")
    ] = 60,
    render_styles: Annotated[
        list[str] | None,
        typer.Option("--look", help="Render in this look only. Repeat the option for several. The default is all."),
    ] = None,
    models_directory: ModelsDirectory = None,
    baselines: Annotated[bool, typer.Option(help="Also train the baseline models, which requires torch.")] = True,
    jobs: Jobs = None,
    scheduler: Annotated[
        str | None, typer.Option(help="Run on the Dask scheduler at this address. Its workers must see the same paths.")
    ] = None,
) -> None:
    """Evaluate forecasts, alerts and the capsulorhexis geometry on held-out simulated participants."""
    from CataractAILib.core.jobs import get_cpu_count
    from CataractAITraining.forecasting.tracks.study import run_study

    with open_progress_bar() as progress:
        results_path = run_study(
            output_directory,
            trial_count,
            render_styles=render_styles or (),
            models_directory=models_directory,
            include_baselines=baselines,
            jobs=jobs or get_cpu_count(),
            scheduler=scheduler,
            progress=progress,
        )
    typer.echo(results_path)
