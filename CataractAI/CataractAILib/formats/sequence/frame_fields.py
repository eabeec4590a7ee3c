"""Collects the per-frame text fields of a sequence file into timestamps and pose tracks."""

import math
from array import array
from collections import defaultdict

import numpy as np

from CataractAILib.domain.poses import PoseTrack, is_measurement
from CataractAILib.domain.transform_names import extract_transform_name


class FrameFields:
    """The timestamps, transforms and status flags of a sequence, by frame index."""

    def __init__(self) -> None:
        self.timestamps: dict[int, float] = {}
        self._frame_indices: defaultdict[str, array[int]] = defaultdict(lambda: array("q"))
        self._matrix_elements: defaultdict[str, array[float]] = defaultdict(lambda: array("d"))
        self._invalid_indices: defaultdict[str, set[int]] = defaultdict(set)

    @property
    def frames_without_image(self) -> set[int]:
        return self._invalid_indices["Image"]

    def add_field(self, frame_index: int, key: str, value: str) -> None:
        """Add one field. A `value` that is invalid for its `key` raises `ValueError`."""
        if key.endswith("Status"):
            if value.strip().upper() != "OK":
                self._invalid_indices[key.removesuffix("Status")].add(frame_index)
        elif key.endswith("Transform"):
            elements = value.split()
            if len(elements) != 16:
                raise ValueError(f"{len(elements)} numbers, expected 16")
            self._matrix_elements[key].extend(_parse_matrix(elements))
            self._frame_indices[key].append(frame_index)
        elif key == "Timestamp":
            self.timestamps[frame_index] = float(value)
            if not math.isfinite(self.timestamps[frame_index]):
                raise ValueError(f"{value.strip()} is not a finite time")

    def build_pose_tracks(self) -> dict[str, PoseTrack]:
        """Return the tracks by transform name. A pose with no timestamp raises `KeyError` with its frame index."""
        return {
            extract_transform_name(key.removesuffix("Transform")): self._build_pose_track(key)
            for key in self._frame_indices
        }

    def _build_pose_track(self, key: str) -> PoseTrack:
        frame_indices = self._frame_indices[key]
        matrices = np.frombuffer(self._matrix_elements[key]).reshape(-1, 4, 4)
        matrices[:, 3] = (0, 0, 0, 1)
        # Slicer drops the status when it saves, so the matrix has to be checked as well.
        valid = is_measurement(matrices) & ~np.isin(frame_indices, list(self._invalid_indices[key]))
        matrices[~valid] = np.eye(4)
        times = np.array([self.timestamps[frame_index] for frame_index in frame_indices])
        return PoseTrack(times, matrices, valid).sort_by_time()


def _parse_matrix(elements: list[str]) -> list[float]:
    try:
        return list(map(float, elements))
    except ValueError:
        if any("#" in element or "nan" in element for element in elements):  # Windows prints -1.#IND or -nan(ind)
            return [math.nan] * 16
        raise
