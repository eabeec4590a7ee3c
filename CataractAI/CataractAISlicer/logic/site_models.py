"""Fits a setup's models to the grades and error marks of its instructors."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

from CataractAILib.inference.manifest import CriterionResult, ScoreManifest
from CataractAILib.ipc.protocol import (
    ExportErrorLabelsRequest,
    ExportStudyRequest,
    ForecastCalibrationResult,
    UpdateTrialsRequest,
)
from CataractAILib.ipc.tasks import TaskGenerator
from CataractAISlicer.logic.base import BaseLogic, run_as_task


class SiteModelLogic(BaseLogic):
    """The fitting operations that CataractTutor and CataractCalibration share."""

    @run_as_task
    def fit_score_model(self, setup: str) -> TaskGenerator[dict[str, CriterionResult]]:
        """Fit the setup's score model to its grades, and rescore its trials. The result is by criterion number."""
        return (yield from self._fit_score_model(setup))

    @run_as_task
    def calibrate_forecasts(self, setup: str) -> TaskGenerator[ForecastCalibrationResult]:
        """Evaluate the forecaster against the marked errors and, if it passes, calibrate it for the setup.

        The result has the metrics `before` and `after`, and `not_calibrated`: the reason, or None.
        """
        table_path = yield from self.workspace.call_engine(ExportErrorLabelsRequest(setup=setup))
        with create_temporary_directory() as directory:
            model_directory = directory / "forecaster"
            arguments = ["forecaster", "tracks", "calibrate", "--trials", table_path, "--setup", setup]
            options = ["--out", model_directory, *self._build_models_option(setup)]
            output = yield from self._run_command("Calibrating", "CataractAITraining", *arguments, *options)
            result = cast(ForecastCalibrationResult, output.result)
            if result["not_calibrated"]:
                return result
            self.store.setups.install_model(setup, model_directory)
        yield from self._update_setup_trials(setup)
        return result

    def _fit_score_model(self, setup: str) -> TaskGenerator[dict[str, CriterionResult]]:
        with create_temporary_directory() as directory:
            study_directory = directory / "study"
            model_directory = directory / "score"
            request = ExportStudyRequest(setup=setup, output_directory=study_directory)
            perception_id = yield from self.workspace.call_engine(request)
            tables = ["--metrics", study_directory / "metrics.csv", "--scores", study_directory / "scores.csv"]
            options = ["--out", model_directory, "--setup", setup, "--perception", perception_id]
            yield from self._run_command("Fitting", "CataractAITraining", "skill", "fit", *tables, *options)
            model = self.store.setups.install_model(setup, model_directory)
        yield from self._update_setup_trials(setup)
        return model.get_manifest(ScoreManifest)["results"]

    def _update_setup_trials(self, setup: str) -> TaskGenerator[None]:
        trial_ids = [trial.id for trial in self.store.trials(setup=setup) if trial.duration is not None]
        yield from self.workspace.call_engine(UpdateTrialsRequest(trial_ids=trial_ids))

    def _build_models_option(self, setup: str) -> list[object]:
        directory = self.store.setups.find_models_directory(setup)
        return [] if directory is None else ["--models", directory]


@contextmanager
def create_temporary_directory() -> Iterator[Path]:
    """Yield a directory for a command's output, and remove it afterwards."""
    with tempfile.TemporaryDirectory(prefix="cataractai-", ignore_cleanup_errors=True) as directory:
        yield Path(directory)
