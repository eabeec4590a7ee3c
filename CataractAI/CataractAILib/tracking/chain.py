"""Composition of recorded transforms into the pose of one coordinate frame in another, matched in time."""

from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from CataractAILib.domain.poses import PoseTrack
from CataractAILib.domain.transform_names import split_transform_name

MAX_INTERPOLATION_GAP_S = 0.5
_MAX_HOLD_S = 0.05


class ChainLink(NamedTuple):
    """One transform of a chain, and its direction."""

    name: str
    is_inverted: bool


def find_chain(poses: Mapping[str, PoseTrack], frame: str, target: str) -> list[ChainLink] | None:
    """Return the shortest chain from `frame` to `target`, among the transforms with at least one valid pose."""
    edges = [(*split_transform_name(name), name) for name, track in poses.items() if track.valid.any()]
    chains: dict[str, list[ChainLink]] = {frame: []}
    queue = deque([frame])
    while queue and target not in chains:
        current = queue.popleft()
        for child, parent, name in edges:
            neighbor = {child: parent, parent: child}.get(current)
            if neighbor is not None and neighbor not in chains:
                chains[neighbor] = [*chains[current], ChainLink(name, is_inverted=current == parent)]
                queue.append(neighbor)
    return chains.get(target)


def compose_chain(poses: Mapping[str, PoseTrack], chain: list[ChainLink]) -> PoseTrack:
    """Multiply the transforms of `chain` at the times of its first. A pose is valid only where every link's is."""
    first_link, *other_links = chain
    first_track = poses[first_link.name].drop_repeats()
    matrices = _get_link_matrices(first_track, first_link)
    valid = first_track.valid
    for link in other_links:
        track = resample_track(poses[link.name], first_track.times)
        matrices = _get_link_matrices(track, link) @ matrices
        valid = valid & track.valid
    return PoseTrack(first_track.times, matrices, valid)


def resample_track(track: PoseTrack, times: np.ndarray) -> PoseTrack:
    """Interpolate `track` at `times`. Inside a gap, a pose is invalid unless a valid one is within `_MAX_HOLD_S`."""
    if len(track) == 1:  # a static transform, sent once
        return PoseTrack(times, track.matrices.repeat(len(times), axis=0), track.valid.repeat(len(times)))
    after = np.clip(np.searchsorted(track.times, times), 1, len(track) - 1)
    before = after - 1
    intervals = track.times[after] - track.times[before]
    weights = (times - track.times[before]) / intervals
    has_valid_neighbors = (intervals <= MAX_INTERPOLATION_GAP_S) & track.valid[before] & track.valid[after]
    is_interpolated = (weights > 0) & (weights < 1) & has_valid_neighbors
    nearest = np.where(weights < 0.5, before, after)
    is_held = track.valid[nearest] & (np.abs(track.times[nearest] - times) <= _MAX_HOLD_S)
    matrices = track.matrices[nearest]
    matrices[is_interpolated] = _interpolate_poses(
        track.matrices[before[is_interpolated]], track.matrices[after[is_interpolated]], weights[is_interpolated]
    )
    return PoseTrack(times, matrices, is_interpolated | is_held)


def _interpolate_poses(start: np.ndarray, end: np.ndarray, weights: np.ndarray) -> np.ndarray:
    matrices = start + (end - start) * weights[:, None, None]
    left, _, right = np.linalg.svd(matrices[:, :3, :3])
    matrices[:, :3, :3] = left @ right  # the nearest rotation
    return matrices


def _get_link_matrices(track: PoseTrack, link: ChainLink) -> np.ndarray:
    """Return the matrices in the direction of `link`, with the identity in place of each invalid pose."""
    matrices = np.where(track.valid[:, None, None], track.matrices, np.eye(4))
    return np.linalg.inv(matrices) if link.is_inverted else matrices
