"""Correction of a sender's timestamps for steps of its clock."""

from dataclasses import dataclass

from CataractAILib.domain.samples import SampleCallback, StreamError
from CataractAILib.streaming.stream_statistics import MAX_DEVICES

_MIN_BACKWARD_STEP_S = 0.05
_MIN_FORWARD_STEP_S = 5.0
_OFFSET_TOLERANCE_S = 1.0
_MIN_INCREMENT_S = 0.001
_MAX_OFFSETS = 8


@dataclass(frozen=True)
class _MessageTimes:
    sender_time: float
    corrected_time: float
    arrival_time: float


class SenderClock:
    """Preserves the timestamps of one server, and bridges a step of its clock with the locally elapsed time.

    Args:
        offsets: The offsets of recent steps, modified in place. All servers of a source share one list, so that
            video and poses stay synchronized.
    """

    def __init__(self, offsets: list[float]) -> None:
        self._offsets = offsets
        self._offset = 0.0
        self._latest: _MessageTimes | None = None
        self._latest_by_device: dict[str, _MessageTimes] = {}

    def correct_timestamp(self, device: str, sender_time: float, arrival_time: float, emit: SampleCallback) -> float:
        """Return a timestamp that strictly increases for `device`, and emit an error for each new clock step.

        If `sender_time` never changes, the timestamps follow `arrival_time`.
        """
        previous = self._latest_by_device.get(device)
        self._update_offset(sender_time, arrival_time, previous, emit)
        corrected_time = sender_time + self._offset
        if previous is not None and corrected_time <= previous.corrected_time:
            elapsed_s = arrival_time - previous.arrival_time if sender_time == previous.sender_time else 0
            corrected_time = previous.corrected_time + max(_MIN_INCREMENT_S, elapsed_s)
        times = _MessageTimes(sender_time, corrected_time, arrival_time)
        if previous is not None or len(self._latest_by_device) < MAX_DEVICES:
            self._latest_by_device[device] = times
        if self._latest is None or corrected_time > self._latest.corrected_time:
            self._latest = times
        return corrected_time

    def _update_offset(
        self, sender_time: float, arrival_time: float, previous: _MessageTimes | None, emit: SampleCallback
    ) -> None:
        if self._latest is None:
            return
        corrected_time = sender_time + self._offset
        expected_time = self._latest.corrected_time + arrival_time - self._latest.arrival_time
        is_backward_step = (
            previous is not None
            and sender_time < previous.sender_time - _MIN_BACKWARD_STEP_S
            and corrected_time < previous.corrected_time
        )
        is_forward_step = (
            previous is not None
            and sender_time > previous.sender_time
            and corrected_time > expected_time + _MIN_FORWARD_STEP_S
        )
        # A device that has been idle may still carry timestamps from the other side of a step.
        is_out_of_range = abs(corrected_time - expected_time) > _MIN_FORWARD_STEP_S
        if not (is_backward_step or is_out_of_range):
            return
        # Messages from before and after a step can interleave, so try the known offsets first.
        matching_offsets = [
            offset
            for offset in (0.0, *self._offsets)
            if offset != self._offset and abs(sender_time + offset - expected_time) < _OFFSET_TOLERANCE_S
        ]
        if matching_offsets:
            self._offset = matching_offsets[-1]
        elif is_backward_step or is_forward_step:
            self._offset = expected_time - sender_time
            self._offsets[:] = [*self._offsets, self._offset][-_MAX_OFFSETS:]
            emit(StreamError("clock_step"))
