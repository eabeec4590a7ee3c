"""The frame type that the recording delivers to the live analysis."""

from dataclasses import dataclass, field

from CataractAILib.domain.frame import Frame


@dataclass(frozen=True)
class LiveFrame(Frame):
    """A frame whose index and time equal those that it has in the recorded video."""

    arrival_time: float = field(kw_only=True)  # of its last byte, by `time.perf_counter`
