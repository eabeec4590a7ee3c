"""Live trials, which are recorded completely and analyzed at the rate that the computer sustains."""

from CataractAILib.live.trial import LiveResult, LiveTrial

__all__ = ["LiveResult", "LiveTrial"]
