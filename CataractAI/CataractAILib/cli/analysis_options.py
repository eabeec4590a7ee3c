"""The options that `analyze` and `live` share."""

from pathlib import Path
from typing import Annotated

import typer

from CataractAILib.errors import InputError
from CataractAILib.records import Crop

ModelsOption = Annotated[
    Path | None,
    typer.Option("--models", help="Use this model, or this directory of models, in place of the pretrained ones."),
]
SetupOption = Annotated[
    str | None, typer.Option("--setup", help="Name the rig. Models are fitted and checked for each setup separately.")
]
ParticipantOption = Annotated[
    str | None, typer.Option("--participant", help="Name the person who operates. A pseudonym is enough.")
]
OverlayOption = Annotated[bool, typer.Option("--overlay", help="Also write an annotated video, overlay.mp4.")]
PixelForecastOption = Annotated[
    bool, typer.Option("--pixel-forecast", help="Also run the pixel-based forecaster, if it covers the setup.")
]
LimbusDiameterOption = Annotated[
    float,
    typer.Option("--limbus-mm", min=1, help="Set the diameter of the limbus in millimeters, which fixes the scale."),
]
FalseAlertsOption = Annotated[
    float, typer.Option("--false-alerts", min=0, help="Allow this many false alerts per minute.")
]
CropOption = Annotated[
    str | None,
    typer.Option(
        "--crop",
        metavar="X,Y,W,H",
        help="Set the region of the frame, in pixels, that holds the microscope's image. By default, it is detected.",
    ),
]
TargetDiameterOption = Annotated[
    float | None,
    typer.Option(
        "--target-mm",
        min=1,
        max=10,
        help="Set the diameter of the report's target ring in millimeters. The default is 5.25.",
    ),
]


def parse_crop(text: str | None) -> Crop | None:
    """Parse the value of `--crop`."""
    if text is None:
        return None
    try:
        x, y, width, height = map(int, text.split(","))
    except ValueError as error:
        raise InputError(f"--crop must be four integers, X,Y,W,H, not {text!r}") from error
    return x, y, width, height
