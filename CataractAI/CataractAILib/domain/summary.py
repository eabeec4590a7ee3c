"""The types of `trial.json`, `live.json` and `recording.json`, exactly as stored.

Times are seconds from the trial's first frame. This module uses only the standard library, so Slicer can import it.
"""

from typing import Literal, NotRequired, TypedDict


class IntervalEntry(TypedDict):
    """A stored `records.Interval`: a surgical step, an error or a gap in the video."""

    name: str
    start: float
    end: float


class AlertEntry(TypedDict):
    """A stored `records.Alert`. An alert that was still active at the last frame ends there."""

    error: str
    start: float
    end: float
    cause: str


class LiveAlertEntry(TypedDict):
    """A `records.Alert` as it was raised during the recording."""

    error: str
    start: float
    end: float | None  # None if it was still active when the recording stopped
    cause: str


class Bookmark(TypedDict):
    """A time that a user or a device marked during the recording."""

    time: float
    text: str
    device: NotRequired[str]


class Highlight(TypedDict, total=False):
    """The times at which one metric was best and worst, to which feedback links."""

    best: float | None
    worst: float
    tool: str | None  # the tool in use at `worst`
    measured_s: float  # absent from trials of release 0.1.0


class Measurement(TypedDict):
    """One metric's value with its display title and unit."""

    metric: str
    title: str
    value: float
    unit: str


class ScoreMeasurement(Measurement):
    """A measurement listed with an estimate. The optional keys are absent if the estimate is withheld."""

    effect: NotRequired[str]  # "raised" or "lowered"
    usual: NotRequired[list[float]]  # the lower and upper percentiles of the graded trials


class ScoreEstimate(TypedDict):
    """The estimate for one rubric criterion, or the reason that it is withheld."""

    title: str
    score: int | None  # None if withheld
    measurements: list[ScoreMeasurement]
    provisional: NotRequired[bool]
    # Present if `score` is not None:
    expected: NotRequired[float]
    low: NotRequired[int]
    high: NotRequired[int]
    probabilities: NotRequired[dict[str, float]]  # by rubric level
    # Present if `score` is None:
    withheld: NotRequired[str]  # the reason
    enable: NotRequired[str]  # the remedy


class FeedbackPoint(Measurement):
    """One strength or one item to practice, with the range that it was compared with."""

    range: list[float]  # low, high
    range_of: Literal["cohort", "routine", "guide"]  # only release 0.1.0 stored "guide"
    text: str
    time: float | None


class ReferenceMeasurement(Measurement):
    """A measurement with the range of routine surgery."""

    range: list[float]  # the lower and upper quartiles
    limit: float  # a value above it is criticized
    operation_count: int


class ReferenceComparison(TypedDict):
    """A trial's measurements that have a range of routine surgery."""

    source: str  # the description and credit of the ranges
    measurements: list[ReferenceMeasurement]


class Feedback(TypedDict):
    """The feedback on a trial, most significant point first."""

    strengths: list[FeedbackPoint]
    practise: list[FeedbackPoint]
    reference: NotRequired[ReferenceComparison]  # present only if the trial was compared with routine surgery


class WithheldMetric(TypedDict):
    """A metric that is withheld because its scope is incomplete."""

    scope: str  # a step's name, or "trial"
    seen: float | None  # the value over the part that was recorded


class Incompleteness(TypedDict, total=False):
    """The incomplete scopes of a trial. Empty for a complete trial."""

    reasons: dict[str, str]  # by scope
    metrics: dict[str, WithheldMetric]  # by metric name


class SampleCounts(TypedDict):
    """The numbers of frames, or of poses, in a recording."""

    received: int
    recorded: int
    dropped: int


class RecordingSummary(TypedDict):
    """The contents of `recording.json`."""

    format: int
    setup: str | None
    start_timestamp: float | None  # of the first frame, on the sender's clock
    duration: float
    ended: str | None  # why the recording ended; None while it runs
    frames: SampleCounts
    poses: SampleCounts
    devices: dict[str, int]  # sample count by device name
    faults: dict[str, int]  # stream error count by kind
    problems: list[str]
    events: NotRequired[list[Bookmark]]  # `trial.json` stores these under `markers` instead


class LiveSummary(TypedDict):
    """The statistics of a trial's live analysis. Only `guidance` is present if the recording was interrupted."""

    guidance: bool
    analysed: NotRequired[int]
    skipped: NotRequired[int]
    latency_ms: NotRequired[dict[str, int | None]]  # by percentile: p50, p95, p99
    alerts: NotRequired[list[LiveAlertEntry]]
    failure: NotRequired[str | None]


class TrialMetadata(TypedDict, total=False):
    """The keys of a trial that analysis does not compute. `live.json` holds some of them."""

    format: int
    name: str
    title: str | None
    participant: str | None
    setup: str | None
    date: str | None
    start: float | None
    end: float | None
    target_diameter_mm: float
    markers: list[Bookmark]
    live: LiveSummary
    recording: RecordingSummary
    video_masked: bool


class UnscoredSummary(TypedDict):
    """The keys of `trial.json` that exist before the trial is scored."""

    format: int
    name: str
    participant: str | None
    setup: str | None
    date: str | None  # ISO 8601
    start: float | None  # the analyzed range, in seconds into the source video
    end: float | None
    duration: float
    frames: int
    has_times: bool  # False if the frame rate was assumed
    eye_in_view: bool
    notes: list[str]
    recording_id: str
    analysis_id: str | None  # None while the trial's files are being replaced
    tracking_id: NotRequired[str | None]
    device: str
    models: dict[str, str | None]  # model id by role; only "score" may be None
    names_checked: bool
    forecasts_calibrated: bool
    metric_version: int
    metrics: dict[str, float | None]
    steps: list[IntervalEntry]
    errors: list[IntervalEntry]
    alerts: list[AlertEntry]
    moments: dict[str, Highlight]  # by metric name
    markers: list[Bookmark]
    # Absent from trials of release 0.1.0:
    title: NotRequired[str | None]
    incomplete: NotRequired[Incompleteness]
    gaps: NotRequired[list[IntervalEntry]]
    target_diameter_mm: NotRequired[float]
    # Present only in a trial that was recorded live:
    live: NotRequired[LiveSummary]
    recording: NotRequired[RecordingSummary]
    # Present only in a trial that was copied for an archive:
    video_masked: NotRequired[bool]


class TrialSummary(UnscoredSummary):
    """The contents of `trial.json`."""

    scores: dict[str, ScoreEstimate]  # by criterion number
    feedback: Feedback
    feedback_note: NotRequired[str | None]  # absent from trials of release 0.1.0
