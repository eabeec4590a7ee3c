"""The part of a trial that a clip shows. Standard library only, so that Slicer validates it in its own process."""

import math
from dataclasses import dataclass

from CataractAILib.errors import InputError


@dataclass(frozen=True, kw_only=True)
class ClipSelection:
    """A step, a span in seconds from the trial's first frame, or the highlights. The default is the whole trial."""

    step: str | None = None
    start: float | None = None
    end: float | None = None
    highlights: bool = False

    def __post_init__(self) -> None:
        has_span = self.start is not None or self.end is not None
        if sum((self.step is not None, has_span, self.highlights)) > 1:
            raise InputError("a clip takes only one of: step, start and end, highlights")
        for name, value in (("start", self.start), ("end", self.end)):
            if value is not None and not 0 <= value < math.inf:
                raise InputError(f"{name} must be a finite number of seconds, at least 0; got {value:g}")
        if self.end is not None and self.end <= (self.start or 0):
            raise InputError(f"end ({self.end:g} s) must be greater than start ({self.start or 0:g} s)")
