"""Conversion of marker poses to tip tracks. An uncalibrated tool has none, since its marker moves unlike its tip."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from CataractAILib.domain.poses import PoseTrack
from CataractAILib.domain.transform_names import REFERENCE, TIP, find_tool_for_frame, split_transform_name
from CataractAILib.formats.sequence.sequence_file import read_sequence
from CataractAILib.tracking.calibration_store import CalibrationStore
from CataractAILib.tracking.calibrations import CALIBRATIONS_FILE, TipCalibration, read_calibrations
from CataractAILib.tracking.chain import ChainLink, compose_chain, find_chain


def load_tips(path: Path, setup: str | None = None) -> dict[str, PoseTrack]:
    """Return the tip tracks of a sequence file by tool, with times in seconds from its first video frame."""
    sequence = read_sequence(path)
    tips = compute_tip_tracks(sequence.poses, load_recording_calibrations(path, setup))
    return {tool: track.shift_times(-sequence.start) for tool, track in tips.items()}


def load_recording_calibrations(poses_path: Path, setup: str | None) -> dict[str, TipCalibration]:
    """Return the calibrations saved with the recording, which were valid on its date, or else those of `setup`."""
    path = poses_path.with_name(CALIBRATIONS_FILE)
    return read_calibrations(path) if path.is_file() else CalibrationStore().load(setup)


def compute_tip_tracks(
    poses: Mapping[str, PoseTrack], calibrations: Mapping[str, TipCalibration]
) -> dict[str, PoseTrack]:
    """Return the tip-to-reference track of each visible tool that `calibrations` or PLUS calibrated."""
    frames = {frame for name, track in poses.items() if track.valid.any() for frame in split_transform_name(name)}
    tips = {}
    for frame in sorted(frames):
        calibration = find_tip_calibration(frame, calibrations)
        tool = calibration.tool if calibration else find_tool_for_frame(frame.removesuffix(TIP))
        if tool is None:
            continue
        if (tip_to_tool := find_tip_to_marker(frame, poses, calibrations)) is not None:
            tips[tool] = transform_to_tip(transform_to_reference(poses, frame), tip_to_tool)
        elif frame.endswith(TIP) and tool not in tips:
            tips[tool] = transform_to_reference(poses, frame)
    # A single valid pose is all that remains of a frozen tracker.
    return {tool: track for tool, track in tips.items() if track.valid.sum() > 1}


def find_tip_to_marker(
    marker: str, poses: Mapping[str, PoseTrack], calibrations: Mapping[str, TipCalibration]
) -> np.ndarray | None:
    """Return the transform from `calibrations`, or else the one that PLUS sent, such as CystotomeTipToCystotome."""
    if calibration := find_tip_calibration(marker, calibrations):
        return calibration.tip_to_tool
    track = poses.get(f"{marker}{TIP}To{marker}")
    return track.select_valid().matrices[-1] if track is not None and track.valid.any() else None


def find_tip_calibration(frame: str, calibrations: Mapping[str, TipCalibration]) -> TipCalibration | None:
    """Return the calibration whose marker is the coordinate frame `frame`, if any."""
    tool = find_tool_for_frame(frame)
    for calibration in calibrations.values():
        if calibration.marker == frame or (calibration.marker is None and calibration.tool == tool):
            return calibration
    return None


def transform_to_tip(marker_track: PoseTrack, tip_to_tool: np.ndarray) -> PoseTrack:
    """Convert a marker's track to the track of its tool's tip."""
    return PoseTrack(marker_track.times, marker_track.matrices @ tip_to_tool, marker_track.valid)


def transform_to_reference(poses: Mapping[str, PoseTrack], frame: str) -> PoseTrack:
    """Return the track of `frame` in the reference frame or, on a rig without one, in its parent frame."""
    if chain := find_chain(poses, frame, REFERENCE):
        return compose_chain(poses, chain)
    links = [
        ChainLink(name, is_inverted=split_transform_name(name)[0] != frame)
        for name in poses
        if frame in split_transform_name(name)
    ]
    return compose_chain(poses, [min(links, key=lambda link: link.is_inverted)])
