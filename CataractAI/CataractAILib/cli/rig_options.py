"""The options that describe a rig, shared by the commands that connect to one or read its poses."""

from pathlib import Path
from typing import Annotated

import typer

IgtlOption = Annotated[
    list[str] | None,
    typer.Option(
        "--igtl", metavar="HOST:PORT", help="Connect to this OpenIGTLink server. Repeat the option for several servers."
    ),
]
VideoDeviceOption = Annotated[
    str | None,
    typer.Option("--video-device", metavar="NAME", help="Use this image stream, if the servers send more than one."),
]
CameraOption = Annotated[
    str | None,
    typer.Option("--camera", metavar="NUMBER", help="Read the microscope's video from this camera or capture card."),
]
MarkerCameraOption = Annotated[
    str | None, typer.Option("--marker-camera", metavar="NUMBER", help="Track ArUco markers with this camera.")
]
CameraCalibrationOption = Annotated[
    Path | None,
    typer.Option("--camera-calibration", metavar="FILE", help="Read the marker camera's calibration from this file."),
]
MarkerLayoutOption = Annotated[
    Path | None,
    typer.Option(
        "--markers",
        metavar="FILE",
        help="Read the marker layout from this file. The default is the layout of the standard marker sheet.",
    ),
]
TransformOption = Annotated[
    str,
    typer.Option(
        "--transform",
        metavar="NAME",
        help="Use this transform, such as CystotomeToReference. If it was not recorded, it is composed from others.",
    ),
]
CalibrationSetupOption = Annotated[
    str | None, typer.Option("--setup", metavar="NAME", help="Name the rig whose tip calibrations are used.")
]
