"""The other trials that a stored trial is compared with, and the reports that depend on them."""

from collections.abc import Sequence

from CataractAILib.domain.summary import TrialSummary
from CataractAILib.report.page import write_report
from CataractAILib.scoring.stored_results import get_results
from CataractAILib.store.trial_store import StoredTrial, TrialStore

_MAX_COHORT_SIZE = 100


def list_finished_trials(
    store: TrialStore, *, trainee: str | None = None, setup: str | None = None
) -> list[StoredTrial]:
    """Return the analyzed trials, oldest first."""
    return [trial for trial in reversed(store.trials(trainee=trainee, setup=setup)) if trial.duration is not None]


class StoreHistory:
    """A store's analyzed trials, oldest first, with a cache of their summaries."""

    def __init__(self, store: TrialStore) -> None:
        self.trials = list_finished_trials(store)
        self.summaries: dict[str, TrialSummary] = {}
        self._store = store

    def read_earlier_summaries(self, trial: StoredTrial) -> list[TrialSummary]:
        """Return the summaries of the trainee's earlier trials on the same setup."""
        if not trial.trainee:
            return []
        trial_ids = [other.id for other in self.trials if (other.trainee, other.setup) == (trial.trainee, trial.setup)]
        return [self._read_summary(trial_id) for trial_id in trial_ids[: trial_ids.index(trial.id)]]

    def read_cohort_metrics(self, trial: StoredTrial) -> list[dict[str, float | None]]:
        """Return the metrics of the latest other trials on the same setup."""
        if not trial.setup:
            return []
        trial_ids = [other.id for other in self.trials if other.setup == trial.setup and other.id != trial.id]
        return [get_results(self._read_summary(trial_id))["metrics"] for trial_id in trial_ids[-_MAX_COHORT_SIZE:]]

    def _read_summary(self, trial_id: str) -> TrialSummary:
        if trial_id not in self.summaries:
            self.summaries[trial_id] = self._store.folder(trial_id).summary()
        return self.summaries[trial_id]


def rewrite_affected_reports(store: TrialStore, changed_trials: Sequence[StoredTrial]) -> None:
    """Rewrite, without rescoring, the reports of `changed_trials` and of their trainees' later trials."""
    history = StoreHistory(store)
    for trial in history.trials:
        if any(_affects_report(changed, trial) for changed in changed_trials):
            write_report(store.folder(trial.id), history.read_earlier_summaries(trial))


def _affects_report(changed: StoredTrial, trial: StoredTrial) -> bool:
    is_same_trainee = bool(changed.trainee) and changed.trainee == trial.trainee
    return changed.id == trial.id or (is_same_trainee and changed.date <= trial.date)
