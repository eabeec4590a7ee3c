"""The callback through which long operations report their progress."""

from collections.abc import Callable

# Takes the fraction done and a description of the current work. It may raise an exception to cancel.
type ProgressCallback = Callable[[float, str], None]


def ignore_progress(fraction: float, text: str) -> None:
    """Discard a progress report. This is the default `ProgressCallback`."""
