"""Digests that name cached clips, checkpoint directories and study results.

Users keep those files between releases. A changed digest silently rebuilds a cache or restarts a training, so the
hashed text is part of the stored format, and must not depend on the names of Python classes.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from CataractAILib.records import Interval


@dataclass(frozen=True, repr=False)
class NamedValues:
    """A group of values, which is hashed as the text `label(name=value, ...)`."""

    label: str
    values: Mapping[str, object]

    def __repr__(self) -> str:
        pairs = ", ".join(f"{name}={value!r}" for name, value in self.values.items())
        return f"{self.label}({pairs})"


def compute_fingerprint(values: tuple[object, ...], length: int) -> str:
    """Return `length` hexadecimal digits of a digest of `values`, which are built-in values or `NamedValues`."""
    return hashlib.sha256(repr(values).encode()).hexdigest()[:length]


def encode_errors(errors: Sequence[Sequence[Interval]]) -> list[list[NamedValues]]:
    """Convert each clip's error labels to the form in which they are hashed."""
    return [
        [NamedValues("Interval", {"name": error.name, "start": error.start, "end": error.end}) for error in intervals]
        for intervals in errors
    ]
