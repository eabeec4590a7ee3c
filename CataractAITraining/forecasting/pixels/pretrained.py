"""The pretrained pixel-based forecaster: the `small` preset with longer epochs, on one rig in the `clean` style."""

import shutil
from dataclasses import replace
from pathlib import Path

from CataractAILib.core.progress import ProgressCallback, ignore_progress
from CataractAILib.forecasting.windows import BASE_RATE_HZ
from CataractAILib.formats.trials_table import TrialRow, read_trials
from CataractAILib.inference.models import Model, ensure_no_model, open_model
from CataractAITraining.forecasting.pixels.settings import SMALL, PixelSettings
from CataractAITraining.forecasting.pixels.train import train_forecaster
from CataractAITraining.forecasting.pixels.workspace import TrainingWorkspace
from CataractAITraining.simulator.cohort import plan_cohort
from CataractAITraining.simulator.collection import TRIALS_FILE, write_collection
from CataractAITraining.simulator.trial import View

PRETRAINED_SETTINGS = replace(SMALL, snippets_per_epoch=6144)
_SEED = 4001
TRIAL_PLANS = plan_cohort(160, _SEED, 160, "capsulorhexis")
_MIN_HEIGHT = 120


def build_pixel_forecaster(
    output_directory: Path, work_directory: Path, *, jobs: int = 1, progress: ProgressCallback = ignore_progress
) -> Model:
    """Simulate the trials, train, and copy the model to `output_directory`. A rerun resumes from `work_directory`."""
    ensure_no_model(output_directory)
    workspace = TrainingWorkspace(work_directory / "starter", work_directory / "cache", "download", jobs=jobs)
    trials = load_or_simulate_trials(work_directory / "clean", PRETRAINED_SETTINGS, jobs, progress=progress)
    result = train_forecaster(trials, PRETRAINED_SETTINGS, workspace, estimate="skip", half=True, progress=progress)
    assert result is not None, "the pretrained model must be built in a single process"
    shutil.copytree(result.model.directory, output_directory, dirs_exist_ok=True)
    return open_model(output_directory)


def load_or_simulate_trials(
    directory: Path, settings: PixelSettings, jobs: int, *, progress: ProgressCallback = ignore_progress
) -> list[TrialRow]:
    """Return the pretrained model's trials, first simulating them if `directory` does not hold them.

    All participants operate on the same eye, as on a surgical simulator. The videos have the lowest resolution and
    frame rate that `settings` allow.
    """
    if not (directory / TRIALS_FILE).exists():
        height = max(_MIN_HEIGHT, settings.image_size * 5 // 4)
        view = View("clean", (height * 4 // 3, height), BASE_RATE_HZ / settings.sample_stride, look_seed=_SEED)
        progress(0, f"Simulating {len(TRIAL_PLANS)} capsulorhexes.")
        staging_directory = directory.with_name(f".{directory.name}.unfinished")
        shutil.rmtree(staging_directory, ignore_errors=True)
        write_collection(TRIAL_PLANS, view, staging_directory, jobs=jobs, progress=progress)
        staging_directory.rename(directory)
    return read_trials(directory / TRIALS_FILE)
