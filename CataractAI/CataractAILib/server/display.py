"""Prepares frames and their results for display in Slicer."""

import math
from collections.abc import Iterable, Mapping

from CataractAILib.domain.summary import LiveAlertEntry, ScoreEstimate
from CataractAILib.ipc.protocol import DisplayFrameMetadata
from CataractAILib.ipc.ring import MAX_DISPLAY_PIXELS


def compute_display_size(size: tuple[int, int]) -> tuple[int, int]:
    """Return `size` (width, height), reduced if necessary to `MAX_DISPLAY_PIXELS`."""
    width, height = size
    scale = min(1.0, math.sqrt(MAX_DISPLAY_PIXELS / (width * height)))
    return int(width * scale), int(height * scale)


def create_display_metadata(
    record_json: str,
    alerts: Iterable[LiveAlertEntry],
    scores: Mapping[str, ScoreEstimate],
    *,
    calibrated: bool,
    names_checked: bool,
    skipped_count: int = 0,
) -> DisplayFrameMetadata:
    """Return the metadata of one frame, without the parts of `scores` that the overlay does not draw."""
    return DisplayFrameMetadata(
        record_json=record_json,
        alerts=list(alerts),
        scores={number: _remove_details(estimate) for number, estimate in scores.items()},
        calibrated=calibrated,
        names_checked=names_checked,
        skipped_count=skipped_count,
    )


def _remove_details(estimate: ScoreEstimate) -> ScoreEstimate:
    brief = estimate.copy()
    brief["measurements"] = []
    brief.pop("probabilities", None)
    brief.pop("enable", None)
    return brief
