"""Selects and words the stored feedback that the report and Slicer display."""

from collections.abc import Iterable

from CataractAILib.domain.summary import Feedback, FeedbackPoint, ReferenceMeasurement

RANGE_TITLES = {"cohort": "this setup's trials", "routine": "routine surgery at one hospital"}  # by `range_of`


def remove_unsupported_points(feedback: Feedback) -> Feedback:
    """Return `feedback` without the points of release 0.1.0 that rest on a guide value or on the opening's shape."""
    filtered = feedback.copy()
    filtered["strengths"] = _select_supported_points(feedback["strengths"])
    filtered["practise"] = _select_supported_points(feedback["practise"])
    return filtered


def format_range_position(measurement: ReferenceMeasurement) -> str:
    """Return where the value of `measurement` lies relative to its `range` and `limit`."""
    low, high = measurement["range"]
    if measurement["value"] > measurement["limit"]:
        return "far above"
    if measurement["value"] > high:
        return "above"
    return "below" if measurement["value"] < low else "within"


def _select_supported_points(points: Iterable[FeedbackPoint]) -> list[FeedbackPoint]:
    return [point for point in points if point.get("range_of") != "guide" and point.get("metric") != "rhexis_roundness"]
