"""Builds the pretrained score model from simulated trials, which are rendered and analyzed by the real pipeline."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from CataractAILib.core.constants import SIMULATOR_SETUP
from CataractAILib.core.files import ensure_absent
from CataractAILib.core.jobs import map_jobs
from CataractAILib.core.tables import write_table
from CataractAILib.domain.frame import Frame
from CataractAILib.domain.rubric import load_rubric
from CataractAILib.errors import InputError
from CataractAILib.inference.models import Model, ensure_no_model
from CataractAILib.metrics.trial import measure_records
from CataractAILib.pipeline import AnalysisOptions, Models, Pipeline
from CataractAITraining.scoring.fitting import fit_score_model
from CataractAITraining.scoring.loading import read_cohort
from CataractAITraining.scoring.table_rows import TableRow
from CataractAITraining.simulator.cohort import plan_cohort
from CataractAITraining.simulator.collection import create_score_rows
from CataractAITraining.simulator.trial import SimulatedTrial, View

SEED = 500
DEFAULT_TRIAL_COUNT = 36
_TRIALS_PER_PARTICIPANT = 2
_TABLE_FILES = ("metrics.csv", "scores.csv")
_RENDER_STYLES = ("real", "wet_lab", "real", "clean")
_VIEW = View(size=(384, 216), fps=5.0)  # the scored metrics are robust to this size and frame rate


def build_pretrained_score_model(
    output_directory: Path,
    models: Path | None = None,
    trial_count: int = DEFAULT_TRIAL_COUNT,
    jobs: int = 1,
    tables_directory: Path | None = None,
) -> Model:
    """Build the model for the perception model in `models`, or the pretrained one. Rebuild it when that changes.

    If `tables_directory` is given, metrics.csv and scores.csv are kept there.
    """
    ensure_no_model(output_directory)
    ensure_absent(*(tables_directory / name for name in _TABLE_FILES if tables_directory))
    options = AnalysisOptions(models, threads=1)
    plans = plan_cohort(trial_count, SEED, -(-trial_count // _TRIALS_PER_PARTICIPANT))
    simulated = [
        SimulatedTrial(
            plan, replace(_VIEW, look=_RENDER_STYLES[(plan.participant_index + plan.trial_index) % len(_RENDER_STYLES)])
        )
        for plan in plans
    ]
    metrics, scores = zip(*map_jobs(partial(measure_simulated_trial, options=options), simulated, jobs), strict=True)
    if not any("total_time" in row for row in metrics):
        raise InputError("the perception model found no eye in any simulated trial")
    with TemporaryDirectory() as temporary_directory:
        table_paths = [Path(tables_directory or temporary_directory, name) for name in _TABLE_FILES]
        write_table(table_paths[0], metrics)
        write_table(table_paths[1], (row for rows in scores for row in rows))
        cohort = read_cohort(table_paths[0], table_paths[1], load_rubric())
    source = {"source": "simulator", "seed": SEED, "size": _VIEW.size, "fps": _VIEW.fps}
    return fit_score_model(
        cohort, output_directory, SIMULATOR_SETUP, Models.find(options).perception.id, "starter-score", source
    )


def measure_simulated_trial(
    trial: SimulatedTrial, options: AnalysisOptions
) -> tuple[TableRow, list[dict[str, object]]]:
    """Return the trial's row of metrics, and a row of scores for each rater."""
    pipeline = Pipeline(replace(Models.find(options), forecaster=None), options, SIMULATOR_SETUP)
    records = [pipeline.analyze(Frame(index, time, rgb)) for index, (time, rgb) in enumerate(trial.frames())]
    labels = {"trial": trial.plan.name, "participant": trial.plan.participant, "setup": SIMULATOR_SETUP}
    return {**labels, **measure_records(records).metrics}, create_score_rows(trial)
