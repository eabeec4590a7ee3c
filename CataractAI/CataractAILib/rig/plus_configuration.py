"""The PLUS server configuration for a microscope, a marker camera, the six tools and the reference."""

from dataclasses import dataclass
from typing import Literal

from jinja2 import StrictUndefined, Template

from CataractAILib.core.resources import get_resource_path
from CataractAILib.domain.frame import Size
from CataractAILib.domain.frame_size import format_size_frame_name
from CataractAILib.errors import InputError
from CataractAILib.tracking.markers.layout import ARUCO_DICTIONARY_NAME, ArucoMarker

type PlusPlatform = Literal["windows", "linux"]


@dataclass(frozen=True)
class PlusCamera:
    """A capture device, by its index among the computer's cameras."""

    index: int
    size: Size


def render_plus_configuration(
    *,
    microscope: PlusCamera,
    marker_camera: PlusCamera,
    calibration_file: str,
    markers: list[ArucoMarker],
    platform: PlusPlatform = "windows",
    uses_realsense: bool = False,
) -> str:
    """Return the XML of a PLUS device set.

    Args:
        microscope: The source of the video.
        marker_camera: The camera that views the markers.
        calibration_file: The path of the marker camera's intrinsics.
        markers: The markers to track.
        platform: The operating system that runs PLUS.
        uses_realsense: Whether the marker camera is an Intel RealSense, whose index is ignored.
    """
    if not uses_realsense and microscope.index == marker_camera.index:
        raise InputError(f"camera {microscope.index} cannot be both the microscope and the marker camera")
    template = Template(
        get_resource_path("PLUS", "PlusDeviceSet.xml.j2").read_text(encoding="utf-8"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        undefined=StrictUndefined,
    )
    return template.render(
        cameras={"Microscope": microscope, "MarkerCamera": marker_camera},
        platform=platform,
        uses_realsense=uses_realsense,
        size_frame=format_size_frame_name(microscope.size),
        calibration_file=calibration_file,
        dictionary=ARUCO_DICTIONARY_NAME,
        markers=markers,
    )
