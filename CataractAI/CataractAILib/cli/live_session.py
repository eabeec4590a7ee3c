"""The terminal interface of a live trial, for `live` and `demo`."""

import math
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import typer

from CataractAILib.analysis.history import update_history_reports
from CataractAILib.cli.terminal import open_progress_bar, print_status, print_trial
from CataractAILib.core.constants import TITLES
from CataractAILib.domain.formatting import format_duration, format_error_title
from CataractAILib.domain.trial_directory import TrialDirectory, read_summaries
from CataractAILib.live import LiveResult, LiveTrial
from CataractAILib.pipeline import AnalysisOptions
from CataractAILib.records import Alert, FrameRecord, GapKind
from CataractAILib.streaming.live_source import LiveSource

_EYE_TIMEOUT_S = 1.0
_STATUS_POLL_INTERVAL_S = 0.25
_VIDEO_TIMEOUT_S = 1.5


class LiveEventPrinter:
    """Prints a line when the surgical step changes, an alert starts or an error is detected."""

    def __init__(self) -> None:
        self._heading = ""
        self._last_eye_time = -math.inf
        self._alerts: tuple[Alert, ...] = ()
        self._errors: tuple[str, ...] = ()
        self._has_skipped = False

    def print_events(self, result: LiveResult) -> None:
        """Print what has changed since the previous result."""
        record = result.record
        if record.eye is not None:
            self._last_eye_time = record.time
        heading = self._get_heading(record)
        lines = [heading] if heading != self._heading else []
        caveat = "" if result.calibrated else " (trained on simulation)"
        lines += [f"Alert: {alert.cause}{caveat}" for alert in result.alerts if alert not in self._alerts]
        new_errors = [error for error in record.errors_now if error not in self._errors]
        lines += [f"Now: {format_error_title(error, result.calibrated).lower()}" for error in new_errors]
        if result.skipped and not self._has_skipped:
            lines.append("Analysis fell behind and skipped frames; the recording and the final results keep them all.")
        self._heading = heading
        self._alerts = result.alerts
        self._errors = record.errors_now
        self._has_skipped = result.skipped > 0
        for line in lines:
            _print_event(record.time, line)

    def _get_heading(self, record: FrameRecord) -> str:
        if record.missing_image:
            return self._heading
        if record.time - self._last_eye_time > _EYE_TIMEOUT_S:
            return "No eye in view"
        return TITLES.get(record.step or "", "Eye in view")


class VideoGapMonitor:
    """Prints a line as soon as the video is lost, frozen or blank, and another when it resumes. Thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._gap: GapKind | None = None
        self._last_image_time = 0.0  # in the video
        self._last_arrival_time = math.inf  # by `time.monotonic`
        self._frames_received = 0

    def check_record(self, record: FrameRecord) -> None:
        """Report a gap that starts or ends at `record`."""
        with self._lock:
            if record.missing_image is not None:
                self._start_gap(record.missing_image)
                return
            if record.gap is not None:
                description = f"{TITLES[record.gap]} from {format_duration(self._last_image_time)} until now"
                _print_event(record.time, f"{description}; totals that it affects will be incomplete")
            self._gap = None
            self._last_image_time = record.time

    def check_frame_count(self, frames_received: int) -> None:
        """Report lost video if the recorder's count, which is independent of the analysis, has stopped increasing."""
        with self._lock:
            if frames_received != self._frames_received:
                self._frames_received = frames_received
                self._last_arrival_time = time.monotonic()
            elif time.monotonic() - self._last_arrival_time > _VIDEO_TIMEOUT_S:
                self._start_gap("lost")

    def _start_gap(self, gap: GapKind) -> None:
        if gap != self._gap:
            self._gap = gap
            _print_event(self._last_image_time, f"{TITLES[gap]}: check the camera and its cable")


def run_live_trial(
    source: LiveSource,
    output_directory: Path,
    name: str,
    options: AnalysisOptions,
    *,
    duration_s: float | None = None,
    guidance: bool = True,
    publish: Callable[[LiveResult], None] | None = None,
) -> None:
    """Run a trial in a new directory called `name`, and print its events and results. SIGINT or SIGTERM ends it."""
    stop = threading.Event()
    event_printer = LiveEventPrinter()
    gap_monitor = VideoGapMonitor()

    def on_result(result: LiveResult) -> None:
        gap_monitor.check_record(result.record)
        if guidance:
            event_printer.print_events(result)
        if publish is not None:
            publish(result)

    def on_signal(signal_number: int, _: object) -> None:
        stop.set()
        # A second signal terminates the program; `analyze` can still finish the trial from its recording.
        signal.signal(signal_number, signal.SIG_DFL)

    signal.signal(signal.SIGINT, on_signal)
    signal.signal(signal.SIGTERM, on_signal)
    directory = TrialDirectory.create(output_directory, name)
    try:
        with open_progress_bar() as progress:
            trial = LiveTrial(source, directory, options, on_result=on_result, guidance=guidance, progress=progress)
            print_status(f"Recording to {directory.path}, analysing on {trial.device}. Ctrl+C ends the trial.")
            threading.Thread(target=_poll_recording_status, args=(trial, stop, gap_monitor), daemon=True).start()
            trial.run(stop, duration_s)
    finally:
        stop.set()
        with suppress(OSError):
            directory.path.rmdir()  # This succeeds only if nothing was recorded.
    update_history_reports(read_summaries(output_directory), [directory])
    print_trial(directory)


def _poll_recording_status(trial: LiveTrial, stop: threading.Event, gap_monitor: VideoGapMonitor) -> None:
    """Print each problem of the recording as soon as it appears, so that the user can fix it during the trial."""
    reported_problems: set[str] = set()
    while not stop.wait(_STATUS_POLL_INTERVAL_S):
        if trial.acquisition is None or trial.acquisition.ended:
            continue
        status = trial.acquisition.get_status()
        if status["ended"] is None:
            gap_monitor.check_frame_count(status["frames"]["received"])
        for problem in sorted(set(status["problems"]) - reported_problems):
            typer.echo(problem, err=True)
        reported_problems.update(status["problems"])


def _print_event(time_s: float, text: str) -> None:
    typer.echo(f"{format_duration(time_s):>5}  {text}", err=True)
