"""Output of a cohort's trials, with their trials table and scores table."""

import shutil
from collections.abc import Sequence
from functools import partial
from itertools import chain, count
from pathlib import Path

from CataractAILib.core.constants import SIMULATOR_SETUP
from CataractAILib.core.files import ensure_absent
from CataractAILib.core.jobs import map_jobs
from CataractAILib.core.progress import ProgressCallback
from CataractAILib.core.tables import write_table
from CataractAILib.formats.trials_table import TrialRow, write_trials
from CataractAITraining.simulator.cohort import TrialPlan
from CataractAITraining.simulator.raters import CRITERIA, rate_operation
from CataractAITraining.simulator.trial import POSES_FILE, VIDEO_FILE, SimulatedTrial, View

TRIALS_FILE = "trials.csv"
SCORES_FILE = "scores.csv"


def write_collection(
    plans: Sequence[TrialPlan],
    view: View,
    output_directory: Path,
    *,
    render: bool = True,
    jobs: int = 1,
    progress: ProgressCallback | None = None,
) -> Path:
    """Write a directory for each plan and both tables, and return the path of the trials table.

    `progress` receives the name of each trial as it is completed.
    """
    trials_path = output_directory / TRIALS_FILE
    scores_path = output_directory / SCORES_FILE
    ensure_absent(trials_path, scores_path, *(output_directory / plan.name for plan in plans))
    completed_counts = count(1)

    def report_trial(index: int) -> None:
        if progress is not None:
            progress(next(completed_counts) / len(plans), plans[index].name)

    write_trial = partial(_write_trial, view=view, output_directory=output_directory, render=render)
    score_rows = map_jobs(write_trial, plans, jobs, on_done=report_trial)
    write_table(scores_path, chain.from_iterable(score_rows), ("trial", "rater", *CRITERIA))
    trial_rows = [_create_trial_row(plan, output_directory / plan.name, has_video=render) for plan in plans]
    write_trials(trials_path, trial_rows)
    return trials_path


def create_score_rows(trial: SimulatedTrial) -> list[dict[str, object]]:
    """Return the trial's rows of scores.csv, one per rater."""
    ratings = rate_operation(trial.operation, trial.plan.create_rng("raters"))
    return [{"trial": trial.plan.name, "rater": rater, **scores} for rater, scores in ratings.items()]


def _write_trial(plan: TrialPlan, view: View, output_directory: Path, render: bool) -> list[dict[str, object]]:
    trial = SimulatedTrial(plan, view)
    staging_directory = output_directory / f".{plan.name}.unfinished"
    try:
        trial.write(staging_directory, render=render)
        staging_directory.rename(output_directory / plan.name)
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)
    return create_score_rows(trial)


def _create_trial_row(plan: TrialPlan, trial_directory: Path, *, has_video: bool) -> TrialRow:
    video = trial_directory / VIDEO_FILE if has_video else None
    return TrialRow(plan.name, plan.participant, SIMULATOR_SETUP, plan.date, video, trial_directory / POSES_FILE)
