"""Every message between Slicer and the engine. It imports only the standard library, directly or indirectly.

Slicer writes one `Envelope` a line to the server's standard input: a `StartCall`, then any number of `CallInput`
messages, and a `StopCall`. The server writes the call's events to the event channel. The last one is a `FinalEvent`.

A command that Slicer runs as a process writes the same events to its own event channel, with no call id.

To add a request, define its class here and register its handler in `CataractAILib.server.handlers`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from CataractAILib.domain.store_results import ArchiveImportResult, ImportResult, LearningCurveChart, TrialCharts
from CataractAILib.domain.summary import LiveAlertEntry, ScoreEstimate
from CataractAILib.ipc.serialization import Message

INPUT_ERROR_STATUS = 2  # the exit status of a command that rejected its input

type Matrix = list[list[float]]  # 4×4
type ToolPoses = dict[str, list[list[float]]]  # by tool in view: its new poses, each a flattened 4×4 matrix


@dataclass(frozen=True)
class Envelope(Message):
    """A message and the call that it belongs to."""

    call_id: int | None
    message: Message


# Video sources


@dataclass(frozen=True)
class SourceSpec(Message):
    """Base class of the descriptions of a live trial's video source."""


@dataclass(frozen=True)
class PlusSourceSpec(SourceSpec):
    """One or more OpenIGTLink servers."""

    addresses: list[str]


@dataclass(frozen=True)
class CameraSourceSpec(SourceSpec):
    """A camera or frame grabber."""

    device: str


@dataclass(frozen=True)
class FileSourceSpec(SourceSpec):
    """A video file or a trial directory, played in real time."""

    path: Path


@dataclass(frozen=True)
class RingSourceSpec(SourceSpec):
    """A ring to which Slicer writes frames with `CapturedFrameMetadata`."""

    ring_path: Path


# Requests


@dataclass(frozen=True)
class Request[ResultT](Message):
    """Base class of the requests. `ResultT` is the JSON-serializable type of the call's result."""


@dataclass(frozen=True, kw_only=True)
class LiveTrialRequest(Request[None]):
    """Record and analyze a trial, and write its frames to a ring with `DisplayFrameMetadata`.

    Accepts `AddMarker`. Emits `ToolTipsEvent`, `LiveStatusEvent` and `RecordingEndedEvent`. `StopCall` ends the
    recording; the analysis that follows always completes.
    """

    trial_id: str
    source: SourceSpec
    ring_path: Path


@dataclass(frozen=True, kw_only=True)
class TrackToolsRequest(Request[None]):
    """Emit a `ToolPosesEvent` whenever the poses from the OpenIGTLink servers change, until `StopCall`."""

    addresses: list[str]


@dataclass(frozen=True, kw_only=True)
class ReplayRequest(Request[None]):
    """Play a stored trial into a ring with `DisplayFrameMetadata`, until `StopCall`.

    Accepts `StartPlayback`. Emits `PlaybackEndedEvent`.
    """

    trial_id: str
    ring_path: Path
    masked: bool  # show only the surgical field, without burnt-in text


@dataclass(frozen=True, kw_only=True)
class UpdateTrialsRequest(Request[None]):
    """Bring trials up to date with their setup's models."""

    trial_ids: list[str]


@dataclass(frozen=True, kw_only=True)
class CorrectTrialRequest(Request[None]):
    """Change a trial's trainee and date. A field that is None is left unchanged."""

    trial_id: str
    trainee: str | None
    date: str | None


@dataclass(frozen=True, kw_only=True)
class ImportVideosRequest(Request[ImportResult]):
    """Import videos, directories of videos and trials tables."""

    input_paths: list[Path]
    trainee: str | None
    setup: str | None
    encoding: str | None


@dataclass(frozen=True, kw_only=True)
class ImportSequenceRequest(Request[str]):
    """Import the frames that Slicer writes to a ring with `CapturedFrameMetadata`. The result is the trial's id.

    Emits `FramesReadEvent`.
    """

    ring_path: Path
    frame_count: int
    poses_path: Path  # an .npz file: by transform name, rows of a time and a flattened 4×4 matrix
    trainee: str | None
    setup: str | None
    origin: str


@dataclass(frozen=True, kw_only=True)
class ImportArchiveRequest(Request[ArchiveImportResult]):
    """Import a trainee's archive."""

    archive_path: Path


@dataclass(frozen=True, kw_only=True)
class ExportArchiveRequest(Request[int]):
    """Write a trainee's archive. The result is the number of trials in it."""

    trainee: str
    output_path: Path


@dataclass(frozen=True, kw_only=True)
class ExportReportRequest(Request[None]):
    """Write a trial's self-contained report."""

    trial_id: str
    output_path: Path


@dataclass(frozen=True, kw_only=True)
class ExportClipRequest(Request[None]):
    """Write a masked MP4 of a trial. `step`, `start`, `end` and `highlights` are the fields of a `ClipSelection`."""

    trial_id: str
    output_path: Path
    step: str | None
    start: float | None
    end: float | None
    highlights: bool
    overlay: bool
    replace: bool


@dataclass(frozen=True, kw_only=True)
class ExportMetricsRequest(Request[None]):
    """Write a trial's metrics in Perk Tutor's layout."""

    trial_id: str
    output_path: Path


@dataclass(frozen=True, kw_only=True)
class ExportCohortRequest(Request[None]):
    """Write a table with one row for each trial of `setup`, or of every setup if it is None."""

    setup: str | None
    output_path: Path


@dataclass(frozen=True, kw_only=True)
class ExportStudyRequest(Request[str]):
    """Write the tables of a setup's graded trials. The result is the id of the perception model that measured them."""

    setup: str
    output_directory: Path


@dataclass(frozen=True, kw_only=True)
class ExportErrorLabelsRequest(Request[str]):
    """Write the errors that instructors marked on a setup's trials. The result is the path of their trials table."""

    setup: str


@dataclass(frozen=True, kw_only=True)
class TrialChartsRequest(Request[TrialCharts]):
    """Compute the data of a trial's table and chart."""

    trial_id: str


@dataclass(frozen=True, kw_only=True)
class LearningCurveRequest(Request[LearningCurveChart]):
    """Compute a trainee's learning curve."""

    trainee: str
    setup: str | None
    measure: str  # "score", "grade" or the name of a metric


# Call control, from Slicer to the server


@dataclass(frozen=True, kw_only=True)
class RequestContext(Message):
    """The store and the user's settings, which accompany every request."""

    store_directory: Path
    false_alerts_per_minute: float
    target_diameter_mm: float


@dataclass(frozen=True)
class StartCall(Message):
    """Start handling a request."""

    request: Request[Any]
    context: RequestContext


@dataclass(frozen=True)
class StopCall(Message):
    """Ask a call to stop. A live trial is saved first; other work is canceled."""


@dataclass(frozen=True)
class CallInput(Message):
    """Base class of the messages to a running call."""


@dataclass(frozen=True)
class AddMarker(CallInput):
    """Bookmark the current time of a live trial."""

    text: str


@dataclass(frozen=True)
class StartPlayback(CallInput):
    """Play from `time`, replacing any earlier playback. A `speed` of 0 shows one frame."""

    time: float
    speed: float


# Events, from the server or a command to Slicer


@dataclass(frozen=True)
class Event(Message):
    """Base class of the events."""


@dataclass(frozen=True)
class ProgressEvent(Event):
    """The current activity, and the fraction done if it is known."""

    text: str
    fraction: float | None = None


@dataclass(frozen=True)
class FinalEvent(Event):
    """Base class of the events that end a call. A command may emit several; its exit status decides."""


@dataclass(frozen=True)
class ResultEvent(FinalEvent):
    """The work succeeded. The type of `value` is the request's `ResultT`, or one of the command results below."""

    value: Any


@dataclass(frozen=True)
class InputErrorEvent(FinalEvent):
    """The input was rejected, or the work was canceled."""

    message: str


@dataclass(frozen=True)
class FailureEvent(FinalEvent):
    """The work raised an unexpected exception."""

    message: str

    @classmethod
    def from_exception(cls, error: Exception) -> "FailureEvent":
        """Describe `error` by its type and its message."""
        return cls(f"{type(error).__name__}: {error}")


@dataclass(frozen=True)
class ToolTipsEvent(Event):
    """The tip calibrations that a live trial uses, by tool."""

    tip_to_tool: dict[str, Matrix]


@dataclass(frozen=True)
class ToolPosesEvent(Event):
    """The poses received since the previous event."""

    poses: ToolPoses


@dataclass(frozen=True, kw_only=True)
class LiveStatusEvent(Event):
    """The state of a live trial, other than its frames."""

    poses: ToolPoses
    problems: list[str]
    is_analysis_lagging: bool


@dataclass(frozen=True)
class RecordingEndedEvent(Event):
    """A live trial has stopped recording, and is being analyzed and saved."""


@dataclass(frozen=True)
class PlaybackEndedEvent(Event):
    """A replay has reached the end of its video."""


@dataclass(frozen=True)
class FramesReadEvent(Event):
    """The server has read `frame_count` frames in total from the ring, so their slots may be reused."""

    frame_count: int


# Metadata of the frames in a ring


@dataclass(frozen=True)
class CapturedFrameMetadata(Message):
    """Metadata of a frame from Slicer's scene."""

    time: float
    poses: dict[str, Matrix] = field(default_factory=dict)  # the transforms that changed, by name


@dataclass(frozen=True, kw_only=True)
class DisplayFrameMetadata(Message):
    """The results that Slicer draws over a frame."""

    record_json: str  # a line of frames.jsonl
    alerts: list[LiveAlertEntry]
    scores: dict[str, ScoreEstimate]  # by criterion number, with only the keys that are displayed
    calibrated: bool
    names_checked: bool
    skipped_count: int = 0  # frames that live analysis has skipped so far


# Results of the training commands that Slicer runs


type StoredResults = Mapping[str, Any]  # figures in the format in which the training package stores them


class SetupConfirmation(TypedDict):
    """The result of `detector confirm`."""

    names_checked: bool
    reason: str | None
    model: str | None  # the model's directory, if one was written
    evaluation: StoredResults


class FineTuningResult(TypedDict):
    """The result of `detector fine-tune`."""

    names_checked: bool
    reason: str | None
    model: str
    improved: bool
    before: StoredResults
    after: StoredResults
    held_out: list[str]
    score_model: NotRequired[StoredResults]  # added by Slicer when it refits the setup's score model


class ForecastCalibrationResult(TypedDict):
    """The result of `forecaster tracks calibrate`."""

    setup: str
    before: StoredResults
    after: StoredResults | None
    not_calibrated: str | None  # the reason, or None if the forecaster was calibrated
