"""`cataractai calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from CataractAILib.cli.json_output import JsonOption, print_result
from CataractAILib.cli.rig_options import CalibrationSetupOption, TransformOption

app = typer.Typer(name="calibrate", help="Find a tool's tip and shaft, or calibrate the marker camera.")

PosesArgument = Annotated[
    Path, typer.Argument(metavar="FILE", help="Read the tool's motion from this PLUS or Slicer sequence file.")
]
SaveOption = Annotated[bool, typer.Option("--save", help="Save the result for this setup's trials, if it is accepted.")]
ToolOption = Annotated[
    str | None, typer.Option("--tool", help="Name the tool, if the transform's name does not identify it.")
]


@app.command("pivot")
def calibrate_pivot(
    path: PosesArgument,
    *,
    transform: TransformOption,
    save: SaveOption = False,
    tool: ToolOption = None,
    setup: CalibrationSetupOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find the tip of a tool that pivots about its tip. The error is in millimeters."""
    from CataractAILib.rig.tip_calibration import TipCalibrator

    print_result(TipCalibrator(path, transform, tool=tool, setup=setup).calibrate_pivot(save=save), as_json)


@app.command("spin")
def calibrate_spin(
    path: PosesArgument,
    *,
    transform: TransformOption,
    save: SaveOption = False,
    tool: ToolOption = None,
    setup: CalibrationSetupOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find the shaft of a tool that spins about its shaft. Run `pivot` first. The error is in degrees."""
    from CataractAILib.rig.tip_calibration import TipCalibrator

    print_result(TipCalibrator(path, transform, tool=tool, setup=setup).calibrate_spin(save=save), as_json)


@app.command("camera")
def calibrate_camera(
    video: Annotated[
        Path, typer.Argument(help="This video, or directory of images, shows the marker sheet's calibration board.")
    ],
    output_path: Annotated[
        Path, typer.Option("--out", help="Write the calibration to this .yml file, which PLUS can also read.")
    ],
    as_json: JsonOption = False,
) -> None:
    """Calibrate the marker camera. The error is in pixels. A rejected result is not written."""
    from CataractAILib.rig.camera_calibration import calibrate_camera_from_video

    print_result(calibrate_camera_from_video(video, output_path), as_json)
