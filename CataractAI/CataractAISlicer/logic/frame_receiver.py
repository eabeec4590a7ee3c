"""Converts the frames in a ring into overlay states, for live trials and replays."""

import json
from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from CataractAILib.ipc.protocol import DisplayFrameMetadata
from CataractAILib.ipc.ring import FrameRing
from CataractAILib.records import Alert, FrameRecord, Point
from CataractAISlicer.overlay.state import OverlayState

_TRAIL_DURATION_S = 1.5


class ReceivedFrame(NamedTuple):
    """The arguments of `VideoView.show`."""

    state: OverlayState
    rgb: np.ndarray
    original_size: tuple[int, int]


class _TipSample(NamedTuple):
    time: float
    track_id: int | None
    position_mm: Point  # relative to the eye's center, so that a trail moves with the eye


class FrameReceiver:
    """Reads frames from `ring`, and accumulates the observed steps and the tip trails."""

    def __init__(self, ring: FrameRing[DisplayFrameMetadata]) -> None:
        self.skipped_count = 0
        self._ring = ring
        self._tip_samples: deque[_TipSample] = deque()
        self._observed_steps: list[str] = []

    def read(self, base_state: OverlayState) -> ReceivedFrame | None:
        """Return the latest frame, with its results added to `base_state`, or None if there is no new frame."""
        if (frame := self._ring.read_latest()) is None:
            return None
        metadata = frame.metadata
        record = FrameRecord.from_dict(json.loads(metadata.record_json))
        self.skipped_count = metadata.skipped_count
        if record.step is not None and record.step not in self._observed_steps:
            self._observed_steps.append(record.step)
        state = replace(
            base_state,
            record=record,
            time=record.time,
            observed_steps=tuple(self._observed_steps),
            trails=self._update_trails(record),
            alerts=[Alert(**alert) for alert in metadata.alerts],
            scores=metadata.scores,
            calibrated=metadata.calibrated,
            names_checked=metadata.names_checked,
        )
        return ReceivedFrame(state, frame.rgb, (record.width, record.height))

    def _update_trails(self, record: FrameRecord) -> list[list[Point]]:
        """Add the record's tips, and return the trail of each of its tracked tools, in pixels."""
        samples = self._tip_samples
        if samples and record.time < samples[-1].time:  # a replay has jumped back
            samples.clear()
        while samples and samples[0].time < record.time - _TRAIL_DURATION_S:
            samples.popleft()
        if (eye := record.eye) is None:
            return []
        samples.extend(_TipSample(record.time, tool.track, eye.to_mm(tool.tip)) for tool in record.tools)
        center_x, center_y = eye.centre
        scale = eye.mm_per_pixel
        return [
            [(center_x + x / scale, center_y + y / scale) for _, sample_id, (x, y) in samples if sample_id == track_id]
            for track_id in {tool.track for tool in record.tools} - {None}
        ]
