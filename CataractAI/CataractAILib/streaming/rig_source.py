"""Construction of a live source from the rig options of a command."""

from collections.abc import Sequence
from pathlib import Path

from CataractAILib.errors import InputError
from CataractAILib.streaming.igtl.receiver import IgtlSource
from CataractAILib.streaming.live_source import CombinedSource, LiveSource


def create_rig_source(
    *,
    igtl_addresses: Sequence[str] | None = None,
    video_device: str | None = None,
    camera: str | None = None,
    marker_camera: str | None = None,
    camera_calibration: Path | None = None,
    marker_layout: Path | None = None,
) -> LiveSource:
    """Combine the devices of a rig into one source.

    Args:
        igtl_addresses: OpenIGTLink servers, as `HOST:PORT`.
        video_device: The OpenIGTLink image stream to use, if there are several.
        camera: The microscope's camera, which replaces any OpenIGTLink video.
        marker_camera: The camera that tracks ArUco markers.
        camera_calibration: The intrinsics file of `marker_camera`, which requires it.
        marker_layout: A marker layout file that replaces the default layout.
    """
    sources: list[LiveSource] = []
    if igtl_addresses:
        sources.append(IgtlSource(igtl_addresses, video_device=video_device, with_video=camera is None))
    # The local imports load OpenCV only for a rig that needs it.
    if camera is not None:
        from CataractAILib.streaming.camera import CameraSource

        sources.append(CameraSource(camera))
    if marker_camera is not None:
        from CataractAILib.streaming.marker_source import MarkerSource

        if camera_calibration is None:
            raise InputError("--marker-camera needs --camera-calibration; make one with `cataractai calibrate camera`")
        sources.append(MarkerSource(marker_camera, camera_calibration, marker_layout))
    if not sources:
        raise InputError("no source: give --igtl HOST:PORT, or --camera NUMBER")
    return CombinedSource(sources)
