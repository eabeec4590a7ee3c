"""The loop that feeds a live source's frames to the pipeline while they are recorded."""

import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime

import numpy as np

from CataractAILib.analysis.live_metadata import discard_empty_recording, save_live_metadata
from CataractAILib.analysis.trial_analysis import reanalyze
from CataractAILib.core.files import ensure_absent
from CataractAILib.core.progress import ProgressCallback
from CataractAILib.domain.frame import Frame
from CataractAILib.domain.summary import (
    LiveAlertEntry,
    LiveSummary,
    RecordingSummary,
    ScoreEstimate,
    TrialMetadata,
    TrialSummary,
)
from CataractAILib.domain.trial_directory import TrialDirectory
from CataractAILib.errors import InputError
from CataractAILib.forecasting.risk_levels import RiskLevel, get_risk_levels
from CataractAILib.live.provisional_scores import ProvisionalScorer
from CataractAILib.pipeline import AnalysisOptions, Models, Pipeline, resolve_setup_name
from CataractAILib.recording.acquisition import Acquisition
from CataractAILib.recording.live_frame import LiveFrame
from CataractAILib.records import Alert, FrameRecord
from CataractAILib.scoring.score_model import read_score_model
from CataractAILib.streaming.live_source import LiveSource

_LOGGER = logging.getLogger(__name__)
_POLL_INTERVAL_S = 0.05
_WARMUP_FRAME_SHAPE = (720, 1280, 3)
_LATENCY_PERCENTILES = (50, 95, 99)


@dataclass(frozen=True, kw_only=True)
class LiveResult:
    """The analysis of one live frame."""

    frame: Frame
    record: FrameRecord
    levels: dict[str, RiskLevel]  # by risk class, at the nearest horizon; empty while there is no forecast
    alerts: tuple[Alert, ...]  # the active alerts
    calibrated: bool  # if False, display only `levels`, without percentages or sound
    names_checked: bool
    scores: dict[str, ScoreEstimate]  # provisional, by criterion number
    skipped: int  # the number of frames that the analysis has skipped so far
    latency_s: float  # from the frame's last byte to this result


class LiveTrial:
    """Records one trial, and analyzes its frames as they arrive.

    The live analysis skips frames when it falls behind. The stored results are computed afterwards from every frame
    of the recording, so they are the same on any computer and equal to those of `analyze`.

    Args:
        source: The source of frames and poses.
        folder: The trial's directory, which must not contain a trial.
        options: The analysis options.
        on_result: Called for each analyzed frame, in the thread that calls `run`.
        guidance: Whether the trainee sees guidance. It is only stored, for exams: the caller controls the display.
        progress: Receives the progress of the final analysis.

    Attributes:
        acquisition: The running recording, or None before `run`. Other threads may query its poses and status.
        device: The name of the device that runs the detector.
    """

    def __init__(
        self,
        source: LiveSource,
        folder: TrialDirectory,
        options: AnalysisOptions,
        *,
        on_result: Callable[[LiveResult], None] | None = None,
        guidance: bool = True,
        progress: ProgressCallback | None = None,
    ) -> None:
        ensure_absent(folder.summary_path, *folder.path.glob("video.*"), content="a trial")
        self.acquisition: Acquisition | None = None
        self._directory = folder
        self._source = source
        self._setup = resolve_setup_name(options.setup, None, options.setup)
        self._options = options
        self._on_result = on_result
        self._guidance = guidance
        self._progress = progress
        self._models = Models.find(options)
        # The warm-up rejects a damaged model before the trial, and absorbs the networks' slow first run.
        warmup_pipeline = Pipeline(self._models, replace(options, crop=None), self._setup)
        warmup_pipeline.analyze(Frame(0, 0.0, np.zeros(_WARMUP_FRAME_SHAPE, np.uint8)))
        if self._models.score is not None:
            read_score_model(self._models.score)
        self._detector = warmup_pipeline.detector
        self.device = self._detector.device
        self._latency_histogram_ms: Counter[int] = Counter()
        self._alerts: list[Alert] = []

    def mark(self, text: str) -> None:
        """Add a bookmark at the current time. Thread-safe."""
        if self.acquisition is not None:
            self.acquisition.add_event(text)

    def run(self, stop_event: threading.Event | None = None, duration_s: float | None = None) -> TrialSummary:
        """Record until `stop_event` is set, `duration_s` of wall-clock time passes or the source ends; then analyze."""
        metadata = TrialMetadata(
            title=self._directory.name,
            participant=self._options.participant,
            date=datetime.now().astimezone().isoformat(timespec="seconds"),
            live=LiveSummary(guidance=self._guidance),
        )
        failure = None
        with Acquisition(self._source, self._directory.path, self._setup) as acquisition:
            self.acquisition = acquisition
            frames = _iter_frames(acquisition, stop_event or threading.Event(), duration_s or math.inf)
            try:
                save_live_metadata(self._directory, metadata)
                self._analyze_frames(acquisition, frames)
            except Exception as error:  # A trial cannot be repeated, so the recording continues.
                failure = f"Live analysis stopped ({type(error).__name__}); the recording went on."
                _LOGGER.warning("%s %s", failure, error)
                for _ in frames:
                    pass
        recording = acquisition.get_status()
        self._require_video(recording)
        metadata["live"] = self._build_live_summary(recording["frames"]["recorded"], failure)
        with suppress(OSError):  # On a full disk, `reanalyze` raises the more useful error.
            save_live_metadata(self._directory, metadata)
        return reanalyze(self._directory, self._options, progress=self._progress)

    def _analyze_frames(self, acquisition: Acquisition, frames: Iterator[LiveFrame]) -> None:
        pipeline = None
        for frame in frames:
            if pipeline is None:  # A simulator's stream has declared its setup by the first frame.
                setup = acquisition.setup
                pipeline = Pipeline(self._models, self._options, setup, detector=self._detector)
                scorer = ProvisionalScorer(self._models, setup)
                self._alerts = pipeline.risk_monitor.alerts if pipeline.risk_monitor else []
            record = pipeline.analyze(frame)
            latency_s = time.perf_counter() - frame.arrival_time
            skipped_count = frame.index - self._latency_histogram_ms.total()
            self._latency_histogram_ms[math.ceil(latency_s * 1000)] += 1
            if self._on_result is not None:
                active_alerts = tuple(alert for alert in self._alerts[-1:] if alert.end is None)
                result = LiveResult(
                    frame=frame,
                    record=record,
                    levels=get_risk_levels(record.risk, [alert.error for alert in active_alerts]),
                    alerts=active_alerts,
                    calibrated=pipeline.risk_monitor is not None and pipeline.risk_monitor.is_calibrated,
                    names_checked=self._models.perception.covers_setup(setup),
                    scores=scorer.scores,
                    skipped=skipped_count,
                    latency_s=latency_s,
                )
                self._on_result(result)
                scorer.add_record(record)

    def _build_live_summary(self, recorded_count: int, failure: str | None) -> LiveSummary:
        histogram = self._latency_histogram_ms
        return LiveSummary(
            guidance=self._guidance,
            analysed=histogram.total(),
            skipped=max(0, recorded_count - histogram.total()),
            latency_ms={f"p{percent}": _compute_percentile(histogram, percent) for percent in _LATENCY_PERCENTILES},
            alerts=[
                LiveAlertEntry(error=alert.error, start=alert.start, end=alert.end, cause=alert.cause)
                for alert in self._alerts
            ],
            failure=failure,
        )

    def _require_video(self, recording: RecordingSummary) -> None:
        """Raise `InputError` if no frame was recorded. A recording that has no poses either is deleted."""
        if recording["frames"]["recorded"]:
            return
        message = "no video arrived"
        if recording["poses"]["recorded"]:
            message += f"; the poses are in {self._directory.poses_path}"
        else:
            discard_empty_recording(self._directory)
        raise InputError(f"{message}. {' '.join(recording['problems'])}".strip())


def _iter_frames(acquisition: Acquisition, stop_event: threading.Event, duration_s: float) -> Iterator[LiveFrame]:
    deadline = time.monotonic() + duration_s
    while not (stop_event.is_set() or acquisition.ended or time.monotonic() >= deadline):
        if (frame := acquisition.read_frame(timeout=_POLL_INTERVAL_S)) is not None:
            yield frame


def _compute_percentile(histogram: Counter[int], percent: int) -> int | None:
    """Return the nearest-rank percentile of `histogram`, or None if it is empty."""
    cumulative_count = 0
    for value in sorted(histogram):
        cumulative_count += histogram[value]
        if 100 * cumulative_count >= percent * histogram.total():
            return value
    return None
