"""The marker layout: which ArUco markers are on each tool, and their geometry."""

from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

import cv2
import numpy as np

from CataractAILib.core.files import read_versioned_json, write_json
from CataractAILib.domain.transform_names import MARKER_NAMES, REFERENCE
from CataractAILib.errors import InputError

LAYOUT_FORMAT = 1
ARUCO_DICTIONARY_NAME = "ARUCO_MIP_36h12"  # the dictionary of PLUS's markers
TOOL_MARKER_MM = 20.0
REFERENCE_MARKER_MM = 50.0

type RigidBody = dict[int, np.ndarray]  # marker id -> corners (4, 3), clockwise from the top left


@dataclass(frozen=True)
class ArucoMarker:
    """A square marker, and the coordinate frame that it defines."""

    frame: str
    id: int
    size_mm: float


@dataclass(frozen=True)
class MarkerLayout:
    """The markers to track."""

    dictionary: cv2.aruco.Dictionary
    bodies: dict[str, RigidBody]  # by coordinate frame


class _BodyEntry(TypedDict, total=False):
    """A rigid body in a layout file: either `id` and `size_mm`, or the path of a `geometry` file."""

    id: int
    size_mm: float
    geometry: str


def create_default_markers(
    tool_mm: float = TOOL_MARKER_MM, reference_mm: float = REFERENCE_MARKER_MM
) -> list[ArucoMarker]:
    """Return the markers of the marker PDF and the PLUS configuration, the reference first."""
    tools = [ArucoMarker(frame, marker_id, tool_mm) for marker_id, frame in enumerate(MARKER_NAMES.values(), start=1)]
    return [ArucoMarker(REFERENCE, 0, reference_mm), *tools]


def write_layout(path: Path, markers: list[ArucoMarker]) -> None:
    """Write a layout file with one marker per rigid body."""
    entries = {marker.frame: _BodyEntry(id=marker.id, size_mm=marker.size_mm) for marker in markers}
    write_json(path, {"format": LAYOUT_FORMAT, "dictionary": ARUCO_DICTIONARY_NAME, "markers": entries})


def read_layout(path: Path | None) -> MarkerLayout:
    """Read a layout file, or return the layout of the default markers if `path` is None."""
    if path is None:
        bodies = {marker.frame: {marker.id: _compute_corners(marker.size_mm)} for marker in create_default_markers()}
        return MarkerLayout(get_aruco_dictionary(ARUCO_DICTIONARY_NAME), bodies)
    document = read_versioned_json(path, LAYOUT_FORMAT)
    try:
        bodies = {frame: _parse_body(entry, path.parent) for frame, entry in document["markers"].items()}
        layout = MarkerLayout(get_aruco_dictionary(document["dictionary"]), bodies)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path}: not a marker layout ({error})") from error
    marker_ids = [marker_id for body in bodies.values() for marker_id in body]
    for marker_id in marker_ids:
        if marker_ids.count(marker_id) > 1:
            raise InputError(f"{path}: marker id {marker_id} is on more than one tool")
    return layout


def get_aruco_dictionary(name: str) -> cv2.aruco.Dictionary:
    """Return OpenCV's predefined dictionary `name`, whose `DICT_` prefix is optional."""
    return cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, f"DICT_{name.removeprefix('DICT_')}"))


def _parse_body(entry: _BodyEntry, directory: Path) -> RigidBody:
    if "geometry" not in entry:
        return {int(entry["id"]): _compute_corners(float(entry["size_mm"]))}
    # SciKit-Surgery's format: each row has a marker's id, center and four corners.
    rows = np.loadtxt(directory / entry["geometry"], ndmin=2, encoding="utf-8-sig")
    return {int(row[0]): row[4:].reshape(4, 3) for row in rows}


def _compute_corners(size_mm: float) -> np.ndarray:
    """Return a marker's corners in PLUS's axes: the origin at the center, x right, y up, z out of the paper."""
    if not 0 < size_mm < np.inf:
        raise ValueError(f"size_mm must be finite and above 0, got {size_mm:g}")
    return size_mm / 2 * np.array([[-1.0, 1, 0], [1, 1, 0], [1, -1, 0], [-1, -1, 0]])
