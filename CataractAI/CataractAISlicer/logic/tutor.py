"""The logic of the CataractTutor module. Trainees and trials themselves are listed and edited through `store`."""

import datetime
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, TypedDict

from CataractAILib.domain.store_results import LearningCurveChart
from CataractAILib.domain.summary import TrialSummary
from CataractAILib.errors import InputError
from CataractAILib.ipc.protocol import (
    CorrectTrialRequest,
    ExportClipRequest,
    LearningCurveRequest,
    ReplayRequest,
    UpdateTrialsRequest,
)
from CataractAILib.ipc.tasks import TaskGenerator
from CataractAILib.records import Interval
from CataractAILib.store.grades import Grade
from CataractAILib.store.trial_store import StoredTrial
from CataractAISlicer.logic.base import run_as_task
from CataractAISlicer.logic.guidance import GuidanceLogic
from CataractAISlicer.logic.review import Review
from CataractAISlicer.logic.site_models import SiteModelLogic
from CataractAISlicer.logic.transfer import TransferLogic

CohortRow = TypedDict(
    "CohortRow",
    {
        "Trainee": str,
        "Pseudonym": str,
        "Trials": int,
        "Last trial": str | None,
        "Estimate": float | None,
        "Grade": float | None,
    },
)


class LearningCurveResult(LearningCurveChart):
    """A learning curve's data and its chart node."""

    chart: Any


class TutorLogic(GuidanceLogic, TransferLogic, SiteModelLogic):
    """Reviews, grades, corrects and deletes stored trials."""

    def summary(self, trial: str) -> TrialSummary:
        """Return the trial's `trial.json`: metrics, scores, feedback, steps, errors, alerts and markers."""
        return self.store.folder(self.store.trial(trial).id).summary()

    def review(self, trial: str, reference: str | None = None, blind: bool = False) -> Review:
        """Open a trial for replay, paused at its start."""
        return Review(self.workspace, trial, reference, blind=blind)

    @run_as_task
    def update_trials(self, trials: Sequence[str]) -> TaskGenerator[None]:
        """Update `trials` to their setup's current models. An interrupted trial is recovered and analyzed."""
        yield from self.workspace.call_engine(UpdateTrialsRequest(trial_ids=list(trials)))

    @run_as_task
    def correct_trial(
        self, trial: str, trainee: str | None = None, date: datetime.date | str | None = None
    ) -> TaskGenerator[None]:
        """Change a trial's `trainee`, its `date` (such as "2026-03-31 14:30") or both, and the reports affected."""
        request = CorrectTrialRequest(trial_id=trial, trainee=trainee, date=None if date is None else str(date))
        yield from self.workspace.call_engine(request)

    @run_as_task
    def export_clip(
        self,
        trial: str,
        path: Path | str,
        *,
        step: str | None = None,
        start: float | None = None,
        end: float | None = None,
        highlights: bool = False,
        overlay: bool = False,
        replace: bool = False,
    ) -> TaskGenerator[None]:
        """Write a masked MP4 of a `step`, the seconds from `start` to `end`, the `highlights`, or the whole trial."""
        request = ExportClipRequest(
            trial_id=trial,
            output_path=Path(path).absolute(),
            step=step,
            start=start,
            end=end,
            highlights=highlights,
            overlay=overlay,
            replace=replace,
        )
        yield from self.workspace.call_engine(request)

    @run_as_task
    def delete_trainee(self, trainee: str) -> TaskGenerator[None]:
        """Permanently delete their name, trials, videos and grades."""
        yield from self._release_trial_files()
        self.store.delete_trainee(trainee)

    @run_as_task
    def delete_trial(self, trial: str) -> TaskGenerator[None]:
        """Permanently delete a trial with its video and grades."""
        yield from self._release_trial_files()
        self.store.delete_trial(trial)

    def grade(
        self,
        trial: str,
        rater: str,
        scores: Mapping[Any, int],
        errors: Sequence[Interval] | None = None,
        replace: bool = False,
    ) -> None:
        """Save a rater's grade.

        Args:
            scores: By criterion number.
            errors: The marked errors. An empty list means that there were none; None, that they were not marked.
            replace: Replace this rater's earlier grade of the trial.
        """
        duration = self.store.trial(trial).duration or 0.0
        if any(error.end > duration for error in errors or ()):
            raise InputError(f"An error is marked past the end of the trial, at {duration:.1f} s.")
        scores_by_number = {str(number): score for number, score in scores.items()}
        grade = Grade(trial, rater, scores_by_number, None if errors is None else tuple(errors))
        self.store.grades.save(grade, replace=replace)

    def ungraded(self, rater: str, setup: str | None = None) -> list[str]:
        """Return the trials that `rater` has not graded, in an order that reveals neither trainee nor date."""
        graded_ids = {grade.trial for grade in self.store.grades.all() if grade.rater == rater.strip()}
        trial_ids = [trial.id for trial in self.store.trials(setup=setup) if trial.duration]
        return sorted(set(trial_ids) - graded_ids, key=lambda trial_id: trial_id[::-1])  # an id's suffix is random

    @run_as_task
    def learning_curve(
        self, trainee: str, setup: str | None = None, measure: str = "score"
    ) -> TaskGenerator[LearningCurveResult]:
        """Chart `measure` ("score", "grade" or a metric's name). The result has `columns`, `summary` and `chart`."""
        request = LearningCurveRequest(trainee=trainee, setup=setup, measure=measure)
        curve = yield from self.workspace.call_engine(request)
        chart = self.workspace.result_nodes.update_chart(
            "Learning curve", curve["columns"], curve["title"], as_points=curve["point_columns"]
        )
        return {**curve, "chart": chart}

    def cohort(self, setup: str | None = None) -> list[CohortRow]:
        """Return a row for each trainee. The estimate and the grade are the latest trial's means over the criteria."""
        scores_by_trial: defaultdict[str, list[int]] = defaultdict(list)
        for grade in self.store.grades.all():
            scores_by_trial[grade.trial].extend(grade.scores.values())
        trials_by_trainee: defaultdict[str | None, list[StoredTrial]] = defaultdict(list)
        for trial in self.store.trials(setup=setup):
            trials_by_trainee[trial.trainee].append(trial)
        rows: list[CohortRow] = []
        for trainee in self.store.trainees():
            trials = trials_by_trainee[trainee.pseudonym]  # latest first
            row: CohortRow = {
                "Trainee": trainee.name,
                "Pseudonym": trainee.pseudonym,
                "Trials": len(trials),
                "Last trial": trials[0].date[:10] if trials else None,
                "Estimate": _find_first_value(map(self._read_mean_estimate, trials)),
                "Grade": _find_first_value(_compute_rounded_mean(scores_by_trial[trial.id]) for trial in trials),
            }
            rows.append(row)
        return rows

    def _read_mean_estimate(self, trial: StoredTrial) -> float | None:
        """Exclude `provisional` estimates, which release 0.1.0 stored for an incomplete capsulorhexis."""
        if compute_mean_estimate(trial) is None:
            return None
        estimates = self.store.folder(trial.id).summary()["scores"].values()
        return _compute_rounded_mean(estimate["score"] for estimate in estimates if not estimate.get("provisional"))

    def _release_trial_files(self) -> TaskGenerator[None]:
        """End any replay, since Windows cannot delete a video that is open."""
        self.workspace.ensure_no_active_session()
        self.workspace.close_views()
        self.workspace.result_nodes.remove()
        while self.workspace.engine.is_running(ReplayRequest):
            yield None


def compute_mean_estimate(trial: StoredTrial) -> float | None:
    """Return the mean of the trial's indexed estimates to one decimal, or None if all are withheld."""
    return _compute_rounded_mean(trial.scores.values())


def _compute_rounded_mean(scores: Iterable[int | None]) -> float | None:
    known_scores = [score for score in scores if score is not None]
    return round(fmean(known_scores), 1) if known_scores else None


def _find_first_value(values: Iterable[float | None]) -> float | None:
    return next((value for value in values if value is not None), None)
