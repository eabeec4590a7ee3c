"""`cataractai-train starter`."""

from pathlib import Path
from typing import Annotated

import typer

from CataractAILib.cli.terminal import open_progress_bar

app = typer.Typer()


@app.command("starter")
def build_starter_models(
    output_directory: Annotated[
        Path,
        typer.Option(
            "--out",
            help="Write Models/ and Sample/ to this directory, in the layout of Resources. Existing ones are kept.",
        ),
    ],
    data_directory: Annotated[
        Path,
        typer.Option(
            "--data", envvar="CATARACTAI_DATA", help="Read cataract1k/coco and cataract1k/frames from this directory."
        ),
    ] = Path("../shared/data"),
    jobs: Annotated[int, typer.Option(min=1, help="Simulate trials in this many processes.")] = 1,
) -> None:
    """Build the starter models that are missing from OUT, and evaluate the perception model there."""
    from CataractAITraining.cli.commands.detector.tables import print_evaluations
    from CataractAITraining.pretrained import build_pretrained_models

    with open_progress_bar() as progress:
        evaluations = build_pretrained_models(output_directory, data_directory, jobs=jobs, progress=progress)
    print_evaluations(evaluations)
