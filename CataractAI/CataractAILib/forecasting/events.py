"""Detects the errors that are in progress, as opposed to forecast."""

from collections.abc import Iterable, Sequence

from CataractAILib.core.constants import ERRORS, RED_REFLEX_TILT_DEG
from CataractAILib.forecasting.observation import Observation
from CataractAILib.records import FrameRecord, Interval

_ONSET_PROBABILITY = 0.5
_RELEASE_PROBABILITY = 0.3
_MAX_SAFE_RADIUS_MM = 3.0


def detect_active_errors(probabilities: Sequence[float], previous_errors: tuple[str, ...]) -> tuple[str, ...]:
    """Return the errors in progress from the `probabilities` by risk class, with hysteresis on `previous_errors`."""
    by_error = zip(ERRORS, probabilities[1:], strict=True)
    return tuple(
        error
        for error, probability in by_error
        if probability >= (_RELEASE_PROBABILITY if error in previous_errors else _ONSET_PROBABILITY)
    )


def is_confirmed_by_observation(error: str, observation: Observation | None) -> bool:
    """Return whether the measured tilt or tip also shows `error`, as is required of an uncalibrated model."""
    if observation is None:
        return False
    if error == "red_reflex":
        return abs(observation.tilt_deg or 0) > RED_REFLEX_TILT_DEG
    return error == "smoothness" or abs(observation.tip_mm or 0) > _MAX_SAFE_RADIUS_MM


def find_error_intervals(records: Iterable[FrameRecord]) -> list[Interval]:
    """Return an interval for each run of frames with an error in progress, in order of onset."""
    finished: list[Interval] = []
    starts: dict[str, float] = {}
    time = 0.0
    for record in records:
        if record.gap is not None:  # an error is not known to last through missing video
            finished += [Interval(name, starts.pop(name), time) for name in list(starts)]
        time = record.time
        finished += [Interval(name, starts.pop(name), time) for name in list(starts) if name not in record.errors_now]
        for name in record.errors_now:
            starts.setdefault(name, time)
    finished += [Interval(name, start, time) for name, start in starts.items()]
    return sorted(finished, key=lambda interval: interval.start)
