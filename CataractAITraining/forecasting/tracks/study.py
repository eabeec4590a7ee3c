"""The forecast study of docs/reference/validation.md: held-out simulated participants, in every render style."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from CataractAILib.core.constants import SIMULATOR_SETUP
from CataractAILib.core.files import write_json, write_text
from CataractAILib.core.jobs import map_jobs
from CataractAILib.core.progress import ProgressCallback, ignore_progress
from CataractAILib.forecasting.calibration import ForecastCalibration
from CataractAILib.forecasting.monitor import RiskMonitor
from CataractAILib.inference.models import Model, require_model
from CataractAILib.metrics.capsulorhexis_geometry import measure_capsulorhexis
from CataractAILib.records import FrameRecord, read_records
from CataractAITraining.forecasting.tracks.detected_tracks import RENDERED_SIZE, build_track, track_rendered_trial
from CataractAITraining.forecasting.tracks.forecasts import TrialForecasts, forecast_track
from CataractAITraining.forecasting.tracks.geometry_error import (
    GeometryError,
    GeometryPair,
    compute_true_geometry,
    measure_geometry_errors,
)
from CataractAITraining.forecasting.tracks.metrics import measure_forecasts, round_floats
from CataractAITraining.forecasting.tracks.results import ForecastMetrics
from CataractAITraining.forecasting.tracks.synthetic_tracks import compute_true_observations
from CataractAITraining.simulator.cohort import TrialPlan, plan_cohort
from CataractAITraining.simulator.rendering.render_style import RENDER_STYLE_KINDS
from CataractAITraining.simulator.trial import SimulatedTrial, View

TEST_SEED = 120
_FPS = 10


def run_study(
    output_directory: Path,
    trial_count: int,
    *,
    render_styles: Sequence[str] = (),
    models_directory: Path | None = None,
    include_baselines: bool = True,
    jobs: int = 1,
    scheduler: str | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Path:
    """Evaluate the forecaster in `render_styles`, or else in all of them, and return the path of the results."""
    perception = require_model("perception", models_directory)
    forecaster = require_model("forecaster", models_directory)
    plans = plan_cohort(trial_count, TEST_SEED, trial_count, "capsulorhexis")
    results: dict[str, object] = {"format": 1, "perception": perception.id, "forecaster": forecaster.id}
    evaluate = partial(
        _evaluate_trial, perception=perception, forecaster=forecaster, output_directory=output_directory.absolute()
    )
    styles = render_styles or RENDER_STYLE_KINDS
    for index, render_style in enumerate(styles):
        progress(index / len(styles), f"Evaluating the {render_style} look")
        evaluations = map_jobs(evaluate, [create_study_trial(plan, render_style) for plan in plans], jobs, scheduler)
        results[render_style] = _summarize_evaluations(
            evaluations, ForecastCalibration.from_model(forecaster, SIMULATOR_SETUP)
        )
    if include_baselines:
        # Imported here because only the baselines need torch.
        from CataractAITraining.forecasting.tracks.oracle_baseline import measure_oracle
        from CataractAITraining.forecasting.tracks.pixel_comparison import compare_with_pixels

        progress(1, "Training the baselines")
        results["true_state"] = measure_oracle(plans, jobs)
        trials = [create_study_trial(plan, "real") for plan in plans]
        test_trials = [(trial, load_or_track_records(trial, perception, output_directory)) for trial in trials]
        results["against_pixels"] = compare_with_pixels(forecaster, test_trials)
    stem = "-".join(["results", forecaster.id, perception.id, str(trial_count), *render_styles])
    results_path = output_directory / f"{stem}.json"
    write_json(results_path, round_floats(results))
    return results_path


def create_study_trial(plan: TrialPlan, render_style: str) -> SimulatedTrial:
    return SimulatedTrial(plan, View(render_style, RENDERED_SIZE, _FPS))


def load_or_track_records(trial: SimulatedTrial, perception: Model, output_directory: Path) -> list[FrameRecord]:
    """Return the trial's records. They are cached, since they are slow and independent of the forecaster."""
    path = output_directory / perception.id / trial.view.look / f"{trial.plan.name}.jsonl"
    if not path.exists():
        write_text(path, "".join(f"{record.to_json()}\n" for record in track_rendered_trial(trial, perception)))
    return list(read_records(path))


@dataclass(frozen=True)
class TrialEvaluation:
    """One trial's forecasts and geometry."""

    full_rate: TrialForecasts
    half_rate: TrialForecasts  # from every second frame
    geometry: GeometryPair
    tool_in_eye_s: float  # by the ground truth


class RenderStyleResults(ForecastMetrics):
    """The study's results for one render style."""

    minutes_with_a_tool_in_the_eye: float
    at_5_fps: ForecastMetrics
    sheet: dict[str, int | GeometryError]


def _evaluate_trial(
    trial: SimulatedTrial, perception: Model, forecaster: Model, output_directory: Path
) -> TrialEvaluation:
    records = load_or_track_records(trial, perception, output_directory)
    track = build_track(trial, records)
    geometry = measure_capsulorhexis(map(RiskMonitor(forecaster, SIMULATOR_SETUP).update, records))
    true_observations = compute_true_observations(trial.operation, trial.operation.compute_frame_times(_FPS))
    tip_count = sum(observation is not None and observation.tip_mm is not None for _, observation in true_observations)
    return TrialEvaluation(
        full_rate=forecast_track(forecaster, track),
        half_rate=forecast_track(forecaster, replace(track, frames=track.frames[::2])),
        geometry=(geometry.to_metrics() if geometry else {}, compute_true_geometry(trial.operation).to_metrics()),
        tool_in_eye_s=tip_count / _FPS,
    )


def _summarize_evaluations(
    evaluations: Sequence[TrialEvaluation], calibration: ForecastCalibration
) -> RenderStyleResults:
    calibrations = [calibration] * len(evaluations)
    return {
        **measure_forecasts([evaluation.full_rate for evaluation in evaluations], calibrations),
        "minutes_with_a_tool_in_the_eye": sum(evaluation.tool_in_eye_s for evaluation in evaluations) / 60,
        "at_5_fps": measure_forecasts([evaluation.half_rate for evaluation in evaluations], calibrations),
        "sheet": measure_geometry_errors([evaluation.geometry for evaluation in evaluations]),
    }
