"""`cataractai-train ranges`."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command("ranges")
def write_reference_ranges(
    output_path: Annotated[Path, typer.Option("--out", dir_okay=False, help="Write the ranges to this JSON file.")],
    data_directory: Annotated[
        Path,
        typer.Option(
            "--data", envvar="CATARACTAI_DATA", help="Read cataract1k/phases and cataract1k/coco from this directory."
        ),
    ] = Path("../shared/data"),
) -> None:
    """Compute the ranges of routine surgery from Cataract-1K, and test each limit on operations left out."""
    from CataractAILib.core.files import write_json
    from CataractAITraining.scoring.routine_ranges import compute_reference_ranges

    ranges = compute_reference_ranges(data_directory / "cataract1k")
    output_path.parent.mkdir(parents=True, exist_ok=True)
    write_json(output_path, ranges)
    for name, reference in ranges["metrics"].items():
        typer.echo(
            f"{name}: quartiles {reference['quartiles']}, limit {reference['limit']}; "
            f"{reference['left_out_above_limit']} of {reference['operation_count']} operations exceed it when left out"
        )
