"""Determines the setup and the perception model that produced a table's metrics."""

from dataclasses import dataclass
from pathlib import Path

from CataractAILib.core.constants import SIMULATOR_SETUP
from CataractAILib.core.setup_name import validate_setup_name
from CataractAILib.core.tables import read_table
from CataractAILib.domain.trial_directory import list_trial_directories
from CataractAILib.errors import InputError
from CataractAILib.inference.models import find_model
from CataractAILib.metrics.trial import METRIC_VERSION
from CataractAITraining.scoring.cohort import Cohort
from CataractAITraining.scoring.score_table import TRIAL_ALIASES


@dataclass(frozen=True)
class Provenance:
    """The setup and the perception model for which a score model is valid."""

    setup: str | None
    perception_id: str | None
    notices: list[str]  # the assumptions to report to the user


def resolve_provenance(
    cohort: Cohort,
    metrics_path: Path,
    *,
    setup: str | None = None,
    perception_id: str | None = None,
    encoding: str | None = None,
) -> Provenance:
    """Reconcile the user's `setup` and `perception_id` with those that the table at `metrics_path` records."""
    setup = _resolve_setup(cohort, setup, metrics_path)
    recorded_id = _find_perception_id(cohort, metrics_path, encoding)
    if perception_id and recorded_id and perception_id != recorded_id:
        raise InputError(f"{metrics_path}: its trials were measured by {recorded_id}, not by {perception_id}")
    perception_id = perception_id or recorded_id
    notices = []
    if setup is None:
        notices.append("The trials name no setup, so this model will score none. Give --setup to use it.")
    if not perception_id and (default_model := find_model("perception")):
        perception_id = default_model.id
        notices.append(
            f"The table names no perception model; taking it to be {perception_id}. Give --perception if it is not."
        )
    return Provenance(setup, perception_id, notices)


def validate_single_source(
    cohort: Cohort, metrics_path: Path, *, setup: str | None = None, encoding: str | None = None
) -> None:
    """Raise `InputError` if the trials differ in setup, perception model or metric version."""
    _resolve_setup(cohort, setup, metrics_path)
    _find_perception_id(cohort, metrics_path, encoding)


def _resolve_setup(cohort: Cohort, user_setup: str | None, path: Path) -> str | None:
    """Return `user_setup`, which also applies to the rows that name none, or else the cohort's only setup."""
    setups = set(cohort.setups)
    validate_setup_name(user_setup, source=path, is_simulated=setups == {SIMULATOR_SETUP})
    if user_setup is None and len(setups) > 1:
        names = ", ".join(sorted(setup or "unnamed" for setup in setups))
        raise InputError(f"{path}: the trials are of several setups ({names}); choose one with --setup")
    return user_setup or setups.pop() or None


def _find_perception_id(cohort: Cohort, path: Path, encoding: str | None = None) -> str | None:
    """Read the id from the table's `perception` column, or else from the trial directories beside it."""
    table = read_table(path, ["trial"], TRIAL_ALIASES, encoding)
    graded_trials = set(cohort.trials)
    if "perception" in table:
        rows = table[table["trial"].isin(graded_trials) & (table["perception"] != "")].to_dict("records")
        sources = {(row["perception"], row.get("metric_version", METRIC_VERSION)) for row in rows}
    else:
        summaries = (directory.summary() for directory in list_trial_directories(path.parent))
        sources = {
            (summary["models"]["perception"], summary["metric_version"])
            for summary in summaries
            if summary["name"] in graded_trials
        }
    if any(str(version) != str(METRIC_VERSION) for _, version in sources):
        raise InputError(f"{path}: some trials were measured with another version of the metrics; analyze them again")
    if len(models := sorted({perception for perception, _ in sources})) > 1:
        raise InputError(f"{path}: the trials were analyzed with several perception models ({', '.join(models)})")
    return models[0] if models else None
