"""Reads and writes PLUS and Slicer sequence files (`.mha`, `.nrrd`), and reads poses from MKV and XML files."""

import heapq
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote

import numpy as np

from CataractAILib.core.files import write_atomically
from CataractAILib.domain.frame import Frame
from CataractAILib.domain.poses import PoseTrack
from CataractAILib.domain.transform_names import sanitize_transform_name
from CataractAILib.errors import InputError
from CataractAILib.formats.pixel_conversion import convert_to_rgb
from CataractAILib.formats.sequence.header import SequenceHeader, read_header
from CataractAILib.formats.sequence.images import read_images, read_layout
from CataractAILib.formats.sequence.matroska import read_matroska_fields
from CataractAILib.formats.sequence.transform_buffer import read_transform_buffer

_SETUP_FIELD = "CataractAISetup"
_START_FIELD = "VideoStartTimestamp"
_MATRIX_FORMAT = "%.7g " * 12 + "0 0 0 1"
_POSES_ONLY_HEADER = """\
ObjectType = Image
NDims = 3
BinaryData = True
BinaryDataByteOrderMSB = False
CompressedData = False
DimSize = 0 0 {frame_count}
Kinds = domain domain list
ElementSpacing = 1 1 1
ElementType = MET_OTHER
UltrasoundImageOrientation = XX
"""


@dataclass(frozen=True)
class PoseSequence:
    """The pose tracks of a sequence file."""

    poses: dict[str, PoseTrack]  # with the file's own timestamps
    start: float  # the timestamp of the first video frame


def is_sequence_file(path: Path) -> bool:
    return path.suffix.lower() in (".mha", ".mhd", ".nrrd", ".nhdr")


def has_images(path: Path) -> bool:
    """Return whether the file holds video. A pose recording has no images, or a one-pixel placeholder for each."""
    return read_layout(read_header(path)).is_video


def read_poses(path: Path) -> dict[str, PoseTrack]:
    """Return the pose tracks by transform name."""
    return read_sequence(path).poses


def read_sequence(path: Path) -> PoseSequence:
    """Return the pose tracks and the timestamp of the first video frame."""
    if path.suffix.lower() == ".mkv":
        return PoseSequence(read_matroska_fields(path).build_pose_tracks(), 0.0)
    if path.suffix.lower() == ".xml":
        fields = read_transform_buffer(path)
        return PoseSequence(fields.build_pose_tracks(), min(fields.timestamps.values()))
    header = read_header(path)
    times = header.frames.timestamps
    image_times = (time for frame, time in times.items() if frame not in header.frames.frames_without_image)
    try:
        start = float(header.fields.get(_START_FIELD, next(image_times, min(times.values(), default=0))))
        return PoseSequence(header.frames.build_pose_tracks(), start)
    except KeyError as error:
        raise InputError(f"{path}: frame {error} has a pose but no timestamp") from error
    except ValueError as error:
        raise InputError(f"{path}: {_START_FIELD} is not a number") from error


def read_setup(path: Path) -> str | None:
    """Return the setup name that `write_poses` stored, if any."""
    return unquote(read_header(path, with_frames=False).fields.get(_SETUP_FIELD, "")) or None


def read_sequence_frames(path: Path) -> Iterator[Frame]:
    """Yield upright RGB frames, timed from the first. Invalid frames and non-increasing timestamps are skipped."""
    header = read_header(path)
    times = _read_frame_times(header)
    orientation = header.fields.get("UltrasoundImageOrientation") or header.fields.get("ultrasound image orientation")
    flipped_axes = {"UF": (1,), "MN": (0,), "UN": (0, 1)}.get(str(orientation)[:2], ())
    index = 0
    start_time = 0.0
    previous_time = -np.inf
    for stored_index, pixels in enumerate(read_images(header)):
        if stored_index > 0 and stored_index not in times:
            raise InputError(f"{path}: frame {stored_index} has no timestamp")
        time = times.get(stored_index, 0.0)
        if stored_index not in header.frames.frames_without_image and time > previous_time:
            if index == 0:
                start_time = time
            previous_time = time
            yield Frame(index, time - start_time, convert_to_rgb(np.flip(pixels, flipped_axes)))
            index += 1
    if index == 0:
        raise InputError(f"{path}: holds no complete image")


def write_poses(
    path: Path, tracks: Mapping[str, PoseTrack], setup: str | None = None, video_start: float | None = None
) -> None:
    """Write each pose with its own timestamp. As in PLUS, a hidden tool is the identity with status INVALID."""
    ticks = {name: np.rint(track.times * 1e6).astype(np.int64) for name, track in tracks.items()}
    frame_count = len(np.unique(np.concatenate([np.zeros(0, np.int64), *ticks.values()])))
    entries = heapq.merge(
        *(_iter_pose_entries(sanitize_transform_name(name), ticks[name], track) for name, track in tracks.items())
    )
    with write_atomically(path) as temporary_path, temporary_path.open("w", encoding="utf-8", newline="\n") as file:
        file.write(_POSES_ONLY_HEADER.format(frame_count=frame_count))
        if setup is not None:
            file.write(f"{_SETUP_FIELD} = {quote(setup)}\n")
        if video_start is not None:
            file.write(f"{_START_FIELD} = {video_start:.6f}\n")
        for frame_index, (tick, poses) in enumerate(itertools.groupby(entries, key=lambda entry: entry[0])):
            prefix = f"Seq_Frame{frame_index:04d}_"
            for _, name, matrix, status in poses:
                file.write(f"{prefix}{name}Transform = {matrix}\n{prefix}{name}TransformStatus = {status}\n")
            file.write(f"{prefix}Timestamp = {tick / 1e6:.6f}\n{prefix}ImageStatus = INVALID\n")
        file.write("ElementDataFile = LOCAL\n")


def _iter_pose_entries(name: str, ticks: np.ndarray, track: PoseTrack) -> Iterator[tuple[int, str, str, str]]:
    for tick, matrix, is_valid in zip(ticks, track.matrices, track.valid, strict=True):
        elements = (matrix if is_valid else np.eye(4))[:3].ravel().tolist()
        yield int(tick), name, _MATRIX_FORMAT % tuple(elements), "OK" if is_valid else "INVALID"


def _read_frame_times(header: SequenceHeader) -> dict[int, float]:
    """Return the time by frame index. PLUS stores a timestamp per frame; Slicer lists all times on one line."""
    index_values = next((value for key, value in header.fields.items() if key.endswith(" index values")), "")
    try:
        return header.frames.timestamps or dict(enumerate(np.asarray_chkfinite(index_values.split(), float).tolist()))
    except ValueError as error:
        raise InputError(f"{header.path}: its frames are indexed by text, not by time") from error
