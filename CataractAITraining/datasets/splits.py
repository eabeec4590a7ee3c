"""Dataset splits that never divide a participant or a video: their samples are too correlated to test on."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from CataractAILib.errors import InputError

if TYPE_CHECKING:  # `labels` imports OpenCV, which the participant splits do not need
    from CataractAITraining.datasets.labels import LabeledFrame

SPLIT_NAMES = ("train", "validation", "test")

type FrameSplit = tuple[list[LabeledFrame], list[LabeledFrame]]  # training frames, held-out frames


def assign_folds[Participant: (str, int)](
    participants: Iterable[Participant], max_folds: int | None = None
) -> dict[Participant, int]:
    """Return the cross-validation fold of each distinct participant, assigned round-robin in sorted order.

    Each participant has a separate fold, unless there are more than `max_folds` of them.
    """
    distinct = sorted(set(participants))
    fold_count = max_folds or len(distinct)
    return {participant: index % fold_count for index, participant in enumerate(distinct)}


def assign_splits(participants: Iterable[str], fractions: Sequence[float], seed: int = 0) -> dict[str, str]:
    """Return the split name of each distinct participant. There must be at least one for each of `SPLIT_NAMES`."""
    distinct = sorted(set(participants))
    np.random.default_rng(seed).shuffle(distinct)
    return dict(zip(distinct, allocate_splits(len(distinct), fractions), strict=True))


def allocate_splits(count: int, fractions: Sequence[float]) -> list[str]:
    """Return a split name for each of `count` items: one per split, then the split furthest below its fraction."""
    allocation = list(SPLIT_NAMES)
    for total in range(len(SPLIT_NAMES) + 1, count + 1):
        deficits = [
            fraction * total - allocation.count(name) for name, fraction in zip(SPLIT_NAMES, fractions, strict=True)
        ]
        allocation.append(SPLIT_NAMES[deficits.index(max(deficits))])
    return allocation


def list_videos(frames: Sequence[LabeledFrame]) -> list[str]:
    """Return the distinct source videos of `frames`, sorted. An unknown video is ""."""
    return sorted({frame.video or "" for frame in frames})


def hold_out_videos(frames: Sequence[LabeledFrame], held_out_fraction: float, seed: int) -> FrameSplit:
    """Hold out at least one whole video, and each further one that brings the result closer to `held_out_fraction`."""
    videos = list_videos(frames)
    if len(videos) < 2:
        raise InputError(
            f"all the labeled frames come from one video ({''.join(videos)}); "
            "label frames from a second video, so that one can be held out for evaluation"
        )
    frame_counts = Counter(frame.video or "" for frame in frames)
    random.Random(seed).shuffle(videos)
    held_out_videos: set[str] = set()
    remaining_count = held_out_fraction * len(frames)
    for video in videos:
        if frame_counts[video] / 2 < remaining_count and len(held_out_videos) < len(videos) - 1:
            held_out_videos.add(video)
            remaining_count -= frame_counts[video]
    if not held_out_videos:
        held_out_videos.add(min(videos, key=frame_counts.__getitem__))
    return _partition_frames(frames, lambda frame: frame.video or "", held_out_videos)


def leave_one_participant_out(frames: Sequence[LabeledFrame]) -> dict[str, FrameSplit]:
    """Return, for each participant, the split that holds out that participant's frames."""
    if unassigned_videos := list_videos([frame for frame in frames if frame.participant is None]):
        raise InputError(
            f"no participant is known for {', '.join(unassigned_videos[:5])}; list each in a --trials table"
        )
    folds = assign_folds(str(frame.participant) for frame in frames)
    if len(folds) < 2:
        raise InputError(
            f"all the labeled frames are {''.join(folds)}'s; leaving one user out needs at least two participants"
        )
    return {
        participant: _partition_frames(frames, lambda frame: str(frame.participant), {participant})
        for participant in folds
    }


def _partition_frames(
    frames: Sequence[LabeledFrame], get_group: Callable[[LabeledFrame], str], held_out_groups: set[str]
) -> FrameSplit:
    training = [frame for frame in frames if get_group(frame) not in held_out_groups]
    held_out = [frame for frame in frames if get_group(frame) in held_out_groups]
    return training, held_out
