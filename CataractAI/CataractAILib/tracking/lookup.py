"""Resolution of a transform name to a track: recorded, composed from other transforms, or of a calibrated tip."""

from collections.abc import Mapping

from CataractAILib.domain.poses import PoseTrack
from CataractAILib.domain.transform_names import TIP, extract_transform_name, split_transform_name
from CataractAILib.errors import InputError
from CataractAILib.tracking.calibrations import TipCalibration
from CataractAILib.tracking.chain import compose_chain, find_chain
from CataractAILib.tracking.tips import find_tip_to_marker, transform_to_tip


def require_visible_track(
    poses: Mapping[str, PoseTrack], name: str, calibrations: Mapping[str, TipCalibration], origin: object
) -> PoseTrack:
    """Return the track of the transform `name`.

    Raises:
        InputError: The transform cannot be resolved, or has no valid pose. The message starts with `origin`.
    """
    track = _resolve_track(poses, name, calibrations, origin)
    if not track.valid.any():
        raise InputError(f"{origin}: {name} was never seen (every pose is invalid, or the identity)")
    return track


def _resolve_track(
    poses: Mapping[str, PoseTrack], name: str, calibrations: Mapping[str, TipCalibration], origin: object
) -> PoseTrack:
    recorded_tracks = {recorded_name.casefold(): track for recorded_name, track in poses.items()}
    name = extract_transform_name(name.removesuffix("Transform"))
    if name.casefold() in recorded_tracks:
        return recorded_tracks[name.casefold()]
    frame, parent = split_transform_name(name)
    marker = frame.removesuffix(TIP)
    marker_chain = find_chain(poses, marker, parent) if marker != frame else None
    if marker_chain and (tip_to_tool := find_tip_to_marker(marker, poses, calibrations)) is not None:
        return transform_to_tip(compose_chain(poses, marker_chain), tip_to_tool)
    if chain := find_chain(poses, frame, parent):
        return compose_chain(poses, chain)
    if marker_chain:
        raise InputError(f"{origin}: {marker} has no tip calibration; make one with `cataractai calibrate pivot`")
    raise InputError(f"{origin}: no transform {name}; it has {', '.join(poses) or 'no poses'}")
