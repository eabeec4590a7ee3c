"""`cataractai motion`."""

from pathlib import Path
from typing import Annotated

import typer

from CataractAILib.cli.json_output import JsonOption, print_result
from CataractAILib.cli.rig_options import CalibrationSetupOption, TransformOption

app = typer.Typer()


@app.command("motion")
def report_motion(
    path: Annotated[
        Path,
        typer.Argument(
            metavar="FILE", help="Read the poses from this PLUS or Slicer sequence file, or trial directory."
        ),
    ],
    transform: TransformOption,
    setup: CalibrationSetupOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure a tracked tool's path length in millimeters and its times in seconds.

    The raw values are counted as Perk Tutor counts them. The filtered values exclude marker flips and jitter.
    """
    from CataractAILib.rig.motion_report import measure_recorded_motion

    print_result(measure_recorded_motion(path, transform, setup).to_dict(), as_json)
