"""Analyzes one recording into a trial directory."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from time import monotonic
from typing import cast

from CataractAILib.analysis.discovery import resolve_pose_file
from CataractAILib.analysis.fingerprints import compute_analysis_id, compute_recording_id, compute_tracking_id
from CataractAILib.analysis.live_metadata import read_live_metadata
from CataractAILib.analysis.record_log import RecordLog
from CataractAILib.analysis.rescoring import add_scores
from CataractAILib.analysis.staging import create_staging_directory, publish_staged_files
from CataractAILib.core.constants import TARGET_DIAMETER_MM
from CataractAILib.core.progress import ProgressCallback
from CataractAILib.domain.frame import Frame
from CataractAILib.domain.poses import PoseTrack
from CataractAILib.domain.summary import AlertEntry, IntervalEntry, TrialMetadata, TrialSummary, UnscoredSummary
from CataractAILib.domain.trial_directory import TRIAL_FORMAT, TrialDirectory
from CataractAILib.errors import InputError
from CataractAILib.forecasting.events import find_error_intervals
from CataractAILib.formats.trials_table import TrialRow
from CataractAILib.formats.video.reader import VideoReader
from CataractAILib.metrics.trial import METRIC_VERSION, measure_records
from CataractAILib.perception.microscope_image import MicroscopeImage, find_microscope_image, resolve_crop
from CataractAILib.perception.steps import find_step_intervals
from CataractAILib.pipeline import AnalysisOptions, Models, Pipeline, resolve_setup_name
from CataractAILib.records import Alert, Interval, find_gaps
from CataractAILib.report.figures import FigureCollector
from CataractAILib.report.page import write_report
from CataractAILib.scoring.highlights import find_highlight_times
from CataractAILib.tracking.calibrations import write_calibrations
from CataractAILib.tracking.tips import load_recording_calibrations, load_tips

_PROGRESS_INTERVAL_S = 0.1
_OVERLAY_START_FRACTION = 0.4  # of the progress range, where an overlay video is written after the analysis

# What is known about a trial before an analysis: the summary of a previous one, or else the trial's metadata.
type PreviousData = TrialSummary | TrialMetadata


def reanalyze(
    directory: TrialDirectory,
    options: AnalysisOptions,
    progress: ProgressCallback | None = None,
    video: Path | None = None,
) -> TrialSummary:
    """Analyze `video`, by default the one in `directory`, in place. This also finishes an interrupted live trial.

    What analysis does not produce (participant, date, bookmarks and other files) is preserved.
    """
    video = video or directory.video_path
    if video is None:
        raise InputError(f"{directory.path}: holds no video to analyse")
    previous: PreviousData = directory.summary() if directory.is_finished else read_live_metadata(video)
    if previous.get("video_masked") and video == directory.video_path:
        raise InputError(
            f"{directory.path}: its video was masked for an archive, so it cannot be measured again; "
            "analyze the original recording"
        )
    name = previous.get("name", directory.name)
    row = TrialRow(name, video=video, start=previous.get("start"), end=previous.get("end"))
    row = apply_labels(row, options, previous)
    with create_staging_directory(directory.path) as staging_directory:
        summary = write_trial(row, staging_directory, options, previous, progress=progress, replaced=directory)
        publish_staged_files(staging_directory, directory)
    return summary


def apply_labels(row: TrialRow, options: AnalysisOptions, previous: PreviousData) -> TrialRow:
    """Return `row` with its labels and pose file resolved. The precedence is `row`, `options`, then `previous`."""
    labeled_row = replace(
        row,
        participant=row.participant or options.participant or previous.get("participant"),
        setup=row.setup or options.setup or previous.get("setup"),
        date=row.date or previous.get("date"),
    )
    return resolve_pose_file(labeled_row)


def write_trial(
    row: TrialRow,
    directory: TrialDirectory,
    options: AnalysisOptions,
    previous: PreviousData,
    *,
    progress: ProgressCallback | None = None,
    replaced: TrialDirectory | None = None,
) -> TrialSummary:
    """Analyze the video of `row`, write every file of the trial, and return its summary.

    Args:
        row: The video, time range and labels.
        directory: The empty staging directory to write into.
        options: The analysis options.
        previous: The source of the summary's keys that analysis does not compute.
        progress: The progress callback.
        replaced: The trial that this one will replace. Its tracks are reused if their tracking id is unchanged.
    """
    models = Models.find(options)
    video = VideoReader(row.required_video, options.fps)
    setup = resolve_setup_name(row.setup, video.setup, video.path)
    tips = _load_trial_tips(row, setup, directory)
    pipeline = Pipeline(models, options, setup)
    figure_collector = FigureCollector()
    has_overlay = options.overlay or (replaced is not None and replaced.overlay_path.exists())
    if options.crop is None:
        image = find_microscope_image(video, row.start, row.end)
    else:
        image = resolve_crop(options.crop, video.size, video.path)
    analysis_progress = _scale_progress(progress, 0, _OVERLAY_START_FRACTION) if has_overlay else progress
    frames = _read_frames(video, row, pipeline, image, analysis_progress)
    tracking_id = compute_tracking_id(row, models, options)
    if replaced is not None and _has_reusable_tracks(replaced, tracking_id):
        results = pipeline.recompute_forecasts(frames, replaced.read_records())
        device = replaced.summary()["device"]
    else:
        results = pipeline.analyze_all(frames, video.size, image)
        device = pipeline.detector.device
    with RecordLog(directory.records_path) as records:
        for frame, record in results:
            records.add(record)
            figure_collector.add(frame, record)
    if not records.count:
        raise InputError(f"{video.path}: no frames from {row.start or 0:g} s on; the start is past its end")

    names_checked = models.perception.covers_setup(setup)
    measurement = measure_records(records, tips, names_checked=names_checked)
    notes = video.notes
    if image is not None:
        notes = [*notes, image.note]
    if options.pixel_forecast and not pipeline.has_pixel_forecast:
        notes = [*notes, "No pixel-based forecaster covers this setup, so none was run."]
    alerts = pipeline.risk_monitor.alerts if pipeline.risk_monitor else []
    duration = records.last_time
    unscored: UnscoredSummary = {
        "format": TRIAL_FORMAT,
        "name": row.trial,
        "title": row.title or previous.get("title"),
        "participant": row.participant,
        "setup": setup,
        "date": row.date,
        "start": row.start,
        "end": row.end,
        "duration": duration,
        "frames": records.count,
        "has_times": video.has_timestamps,
        "eye_in_view": bool(measurement.metrics),
        "notes": notes,
        "recording_id": compute_recording_id(row),
        "analysis_id": compute_analysis_id(row, setup, models, options),
        "tracking_id": tracking_id,
        "device": device,
        "models": {role: model.id for role, model in models.index_by_role().items()},
        "names_checked": names_checked,
        "forecasts_calibrated": pipeline.risk_monitor is not None and pipeline.risk_monitor.is_calibrated,
        "metric_version": METRIC_VERSION,
        "metrics": measurement.metrics,
        "incomplete": measurement.incomplete,
        "steps": _serialize_intervals(find_step_intervals(records)),
        "gaps": _serialize_intervals(find_gaps(records)),
        "target_diameter_mm": options.target_diameter_mm or previous.get("target_diameter_mm", TARGET_DIAMETER_MM),
        "errors": _serialize_intervals(find_error_intervals(records)),
        "alerts": [_serialize_alert(alert, duration) for alert in alerts],
        "moments": find_highlight_times(records),
        "markers": previous.get("markers", []),
    }
    summary = add_scores(_copy_missing_keys(unscored, previous), models.score)
    figure_collector.write(directory.figures_path, summary)
    write_report(directory, summary=summary, validate=False)
    if has_overlay:
        from CataractAILib.report.overlay import write_overlay

        write_overlay(
            directory.overlay_path, video, records, summary, _scale_progress(progress, _OVERLAY_START_FRACTION, 1)
        )
    directory.write_summary(summary)
    return summary


def _copy_missing_keys(summary: UnscoredSummary, previous: PreviousData) -> UnscoredSummary:
    """Return `summary` followed by the keys of `previous` that it lacks, including those that no type declares."""
    missing_items = {key: value for key, value in previous.items() if key not in summary}
    return cast(UnscoredSummary, {**summary, **missing_items})


def _serialize_intervals(intervals: Iterable[Interval]) -> list[IntervalEntry]:
    return [{"name": interval.name, "start": interval.start, "end": interval.end} for interval in intervals]


def _serialize_alert(alert: Alert, duration: float) -> AlertEntry:
    end = duration if alert.end is None else alert.end
    return {"error": alert.error, "start": alert.start, "end": end, "cause": alert.cause}


def _has_reusable_tracks(directory: TrialDirectory, tracking_id: str) -> bool:
    """Return whether `directory` is a finished trial with `tracking_id` and all of its records."""
    try:
        summary = directory.summary()
        return (
            summary.get("tracking_id") == tracking_id and sum(1 for _ in directory.read_records()) == summary["frames"]
        )
    except (InputError, OSError):
        return False


def _scale_progress(progress: ProgressCallback | None, start: float, end: float) -> ProgressCallback | None:
    """Return a callback that maps fractions from 0 to 1 onto the range from `start` to `end` of `progress`."""
    if progress is None:
        return None
    return lambda fraction, text: progress(start + fraction * (end - start), text)


def _read_frames(
    video: VideoReader,
    row: TrialRow,
    pipeline: Pipeline,
    image: MicroscopeImage | None,
    progress: ProgressCallback | None,
) -> Iterator[Frame]:
    """Yield the trial's frames at the detector's input size, with times relative to the first of them."""
    expected_duration = min(filter(None, (row.end, video.duration)), default=0) - (row.start or 0)
    progress_text = f"Analysing {row.trial} on {pipeline.detector.device}"
    start_time = 0.0
    last_report_time = -_PROGRESS_INTERVAL_S
    for frame in video.read_frames(pipeline.get_decode_size(video.size, image), row.start, row.end):
        if frame.index == 0:
            start_time = frame.time
        time = round(frame.time - start_time, 6)
        if progress is not None and monotonic() - last_report_time >= _PROGRESS_INTERVAL_S:
            last_report_time = monotonic()
            progress(min(time / expected_duration, 1) if expected_duration > 0 else 0, progress_text)
        yield replace(frame, time=time)


def _load_trial_tips(row: TrialRow, setup: str | None, directory: TrialDirectory) -> dict[str, PoseTrack]:
    """Return the tracked tips on the trial's clock, and copy the calibrations that they used into `directory`."""
    if row.poses is None:
        return {}
    tips = load_tips(row.poses, setup)
    if tips and (calibrations := load_recording_calibrations(row.poses, setup)):
        write_calibrations(directory.calibrations_path, calibrations)
    return {
        tool: track.select_time_range(row.start, row.end).shift_times(-(row.start or 0)) for tool, track in tips.items()
    }
