"""`cataractai rig`."""

import re
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from CataractAILib.cli.json_output import JsonOption, print_result
from CataractAILib.cli.rig_options import CameraCalibrationOption, MarkerLayoutOption
from CataractAILib.core.files import ensure_absent, write_text
from CataractAILib.errors import InputError

app = typer.Typer(name="rig", help="Set up PLUS and the markers, or track markers without PLUS.")

_DEFAULT_MARKER_CAMERA_SIZE = (1280, 720)


@app.command("files")
def write_rig_files(
    *,
    output_directory: Annotated[Path, typer.Option("--out", help="Write the files to this directory.")],
    microscope_index: Annotated[
        int, typer.Option("--microscope", min=0, help="Set the microscope's number among the computer's cameras.")
    ] = 0,
    microscope_size: Annotated[
        str, typer.Option(metavar="WxH", help="Set the microscope's frame size in pixels.")
    ] = "1280x720",
    marker_camera_index: Annotated[
        int, typer.Option("--marker-camera", min=0, help="Set the marker camera's number among the computer's cameras.")
    ] = 1,
    camera_calibration: CameraCalibrationOption = None,
    tool_marker_mm: Annotated[
        float, typer.Option(help="Set the side of each tool's marker, from 8 to 40 millimeters.")
    ] = 20,
    reference_marker_mm: Annotated[
        float, typer.Option(help="Set the side of the reference marker, from 20 to 70 millimeters.")
    ] = 50,
    platform: Annotated[
        Literal["windows", "linux"], typer.Option(help="Set the operating system of the computer that runs PLUS.")
    ] = "windows",
    uses_realsense: Annotated[
        bool, typer.Option("--realsense", help="Use an Intel RealSense's color stream as the marker camera.")
    ] = False,
) -> None:
    """Write a PLUS configuration, a marker sheet that prints to scale, and the layout of the same markers."""
    from CataractAILib.rig.marker_pdf import write_marker_pdf
    from CataractAILib.rig.plus_configuration import PlusCamera, render_plus_configuration
    from CataractAILib.tracking.markers.camera_intrinsics import read_camera_intrinsics
    from CataractAILib.tracking.markers.layout import create_default_markers, write_layout

    pdf_path = output_directory / "markers.pdf"
    layout_path = output_directory / "markers.json"
    configuration_path = output_directory / "PlusDeviceSet.xml"
    calibration_path = camera_calibration or output_directory / "camera.yml"
    ensure_absent(pdf_path, layout_path, configuration_path)
    microscope = PlusCamera(microscope_index, _parse_microscope_size(microscope_size))
    markers = create_default_markers(tool_marker_mm, reference_marker_mm)
    calibrated_size = read_camera_intrinsics(camera_calibration).size if camera_calibration else None
    configuration = render_plus_configuration(
        microscope=microscope,
        marker_camera=PlusCamera(marker_camera_index, calibrated_size or _DEFAULT_MARKER_CAMERA_SIZE),
        calibration_file=calibration_path.absolute().as_posix(),
        markers=markers,
        platform=platform,
        uses_realsense=uses_realsense,
    )
    write_marker_pdf(pdf_path, markers)
    write_layout(layout_path, markers)
    write_text(configuration_path, configuration)
    typer.echo(f"{pdf_path}\n{layout_path}\n{configuration_path}")
    if platform == "windows" and sys.platform == "linux":
        typer.echo("This configuration is for PLUS on Windows. For Linux, give --platform linux.", err=True)
    if camera_calibration is None:
        typer.echo(f"PLUS also needs {calibration_path}: make it with `cataractai calibrate camera`.", err=True)


@app.command("track")
def track_markers(
    video: Annotated[Path, typer.Argument(help="This video was recorded by the marker camera.")],
    *,
    camera_calibration: Annotated[
        Path, typer.Option(metavar="FILE", help="Read the marker camera's calibration from this file.")
    ],
    output_path: Annotated[Path, typer.Option("--out", help="Write the poses to this .igs.mha sequence file.")],
    marker_layout: MarkerLayoutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Track the ArUco markers in a video, and write their poses."""
    from CataractAILib.formats.sequence.sequence_file import write_poses
    from CataractAILib.formats.video.reader import VideoReader
    from CataractAILib.tracking.markers.camera_intrinsics import read_camera_intrinsics
    from CataractAILib.tracking.markers.layout import read_layout
    from CataractAILib.tracking.markers.tracker import MarkerTracker

    ensure_absent(output_path)
    tracker = MarkerTracker(read_camera_intrinsics(camera_calibration), read_layout(marker_layout))
    tracks = tracker.track_video(VideoReader(video).read_frames())
    valid_counts = {name: int(track.valid.sum()) for name, track in tracks.items()}
    if not any(valid_counts.values()):
        raise InputError(f"{video}: shows none of the markers; if they are not from the standard sheet, give --markers")
    write_poses(output_path, tracks)
    print_result({"frames": max(map(len, tracks.values())), "seen": valid_counts}, as_json)


def _parse_microscope_size(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(\d+)[xX×](\d+)", text)):
        raise InputError(f"--microscope-size must be WIDTHxHEIGHT, such as 1280x720, not {text!r}")
    return int(match[1]), int(match[2])
