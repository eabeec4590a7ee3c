"""Evaluation of the forecaster on a setup's labeled videos, and its calibration for that setup if it is accurate."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from itertools import count
from pathlib import Path

from CataractAILib.core.files import ensure_absent, write_json
from CataractAILib.core.jobs import map_jobs
from CataractAILib.core.progress import ProgressCallback, ignore_progress
from CataractAILib.errors import InputError
from CataractAILib.forecasting.calibration import CALIBRATION_FILE, ForecastCalibration, read_calibrations
from CataractAILib.forecasting.track_network import NETWORK_FILE
from CataractAILib.formats.trials_table import TrialRow
from CataractAILib.formats.video.reader import VideoReader
from CataractAILib.inference.manifest import ForecasterManifest
from CataractAILib.inference.models import Model, ensure_no_model, require_model, save_model
from CataractAILib.pipeline import resolve_setup_name
from CataractAITraining.datasets.splits import assign_folds
from CataractAITraining.forecasting.pixels.data.collection import (
    read_collection,
    read_labels,
    select_labeled_trials,
)
from CataractAITraining.forecasting.tracks.calibration import fit_calibration
from CataractAITraining.forecasting.tracks.detected_tracks import load_video_track
from CataractAITraining.forecasting.tracks.forecasts import TrialForecasts, forecast_track
from CataractAITraining.forecasting.tracks.metrics import measure_forecasts
from CataractAITraining.forecasting.tracks.results import CalibrationReport, ForecastMetrics, SetupCalibrationReport

RESULTS_FILE = "forecast_results.json"
_RESULTS_FORMAT = 1
_MIN_ERRORS = 20
_MIN_MINUTES = 5.0
_MIN_AUC = 0.55  # for the lower bound of its 95% interval
_MAX_FOLDS = 5
_PROGRESS_TEXT = "Analyzing the videos"


def calibrate_setup(
    trials_path: Path,
    setup: str,
    output_directory: Path,
    *,
    models_directory: Path | None = None,
    jobs: int = 1,
    encoding: str | None = None,
    progress: ProgressCallback = ignore_progress,
) -> SetupCalibrationReport:
    """Evaluate the forecaster and write the report. Write a calibrated model only if the results justify one."""
    ensure_no_model(output_directory)
    ensure_absent(output_directory / RESULTS_FILE)
    perception = require_model("perception", models_directory)
    forecaster = require_model("forecaster", models_directory)
    setup = setup.strip()
    rows = _read_setup_trials(trials_path, setup, encoding)

    progress(0, _PROGRESS_TEXT)
    forecast = partial(_forecast_trial, perception=perception, forecaster=forecaster, encoding=encoding)
    completed = count(1)
    forecasts = map_jobs(forecast, rows, jobs, on_done=lambda _: progress(next(completed) / len(rows), _PROGRESS_TEXT))
    if not _list_forecast_participants(forecasts):
        raise InputError(f"{trials_path}: no capsulorhexis tool was seen in an eye in any of these videos")
    report: SetupCalibrationReport = {
        "format": _RESULTS_FORMAT,
        "setup": setup,
        "forecaster": forecaster.id,
        "perception": perception.id,
        **calibrate_forecasts(forecasts, forecaster, setup, output_directory),
    }
    write_json(output_directory / RESULTS_FILE, report)
    return report


def calibrate_forecasts(
    forecasts: Sequence[TrialForecasts], model: Model, setup: str, output_directory: Path
) -> CalibrationReport:
    """Save a copy of `model` that is also calibrated for `setup`, unless `forecasts` are too few or too inaccurate."""
    before = measure_forecasts(forecasts, [ForecastCalibration.from_model(model, setup)] * len(forecasts))
    if reason := _get_rejection_reason(forecasts, before):
        return {"before": before, "after": None, "not_calibrated": reason}
    after = measure_forecasts(forecasts, _cross_fit_calibrations(forecasts))
    calibrations = read_calibrations(model) | {setup: asdict(fit_calibration(forecasts))}
    write_json(output_directory / CALIBRATION_FILE, calibrations)
    (output_directory / NETWORK_FILE).write_bytes(model.read_file(NETWORK_FILE))
    manifest = model.get_manifest(ForecasterManifest)
    setups = list(dict.fromkeys([*manifest["setups"], setup]))
    details = {key: value for key, value in manifest.items() if key not in ("setups", "checksums")}
    details["results"] = {**manifest.get("results", {}), setup: after}
    save_model(output_directory, "forecaster", manifest["name"], [NETWORK_FILE, CALIBRATION_FILE], setups, details)
    return {"before": before, "after": after, "not_calibrated": None}


def _read_setup_trials(trials_path: Path, setup: str, encoding: str | None) -> list[TrialRow]:
    """Return the labeled trials of `setup`, validating all input before any video is analyzed."""
    if not setup:
        raise InputError("--setup needs a name")
    rows = [row for row in read_collection(trials_path, encoding) if row.setup in (None, setup)]
    if not rows:
        raise InputError(f"{trials_path}: none of its trials is of the setup {setup}")
    rows = select_labeled_trials(rows)
    for row in rows:
        if row.participant is None:
            raise InputError(
                f"{trials_path}: trial {row.trial} has no participant, and the results are split by participant"
            )
        resolve_setup_name(setup, VideoReader(row.required_video).setup, row.required_video)
        read_labels(row, encoding)
    return rows


def _forecast_trial(row: TrialRow, perception: Model, forecaster: Model, encoding: str | None) -> TrialForecasts:
    track = load_video_track(row, perception, encoding)
    if not track.frames:
        raise InputError(f"{row.video}: no frames between the start and the end of trial {row.trial}")
    return forecast_track(forecaster, track)


def _get_rejection_reason(forecasts: Sequence[TrialForecasts], metrics: ForecastMetrics) -> str | None:
    if len(_list_forecast_participants(forecasts)) < 2:
        return "it takes forecasts for at least 2 people to test a calibration on someone else"
    if metrics["errors"] < _MIN_ERRORS:
        return f"{metrics['errors']} labelled errors; it takes at least {_MIN_ERRORS}"
    if metrics["minutes_forecast"] < _MIN_MINUTES:
        return f"{metrics['minutes_forecast']:.1f} minutes of forecasts; it takes at least {_MIN_MINUTES:g}"
    if metrics["auc_interval"] is None or metrics["auc_interval"][0] < _MIN_AUC:
        return "the forecasts were not clearly better than chance on these videos"
    return None


def _list_forecast_participants(forecasts: Sequence[TrialForecasts]) -> list[str]:
    """Return the distinct participants who have at least one forecast."""
    return sorted({trial.participant for trial in forecasts if trial.durations_s.any()})


def _cross_fit_calibrations(forecasts: Sequence[TrialForecasts]) -> list[ForecastCalibration]:
    """Return for each trial a calibration that was fitted without the fold of its participant."""
    fold_by_participant = assign_folds(_list_forecast_participants(forecasts), _MAX_FOLDS)
    folds = [fold_by_participant.get(trial.participant, 0) for trial in forecasts]
    calibration_by_fold = {
        held_out_fold: fit_calibration(
            [trial for trial, fold in zip(forecasts, folds, strict=True) if fold != held_out_fold]
        )
        for held_out_fold in set(folds)
    }
    return [calibration_by_fold[fold] for fold in folds]
