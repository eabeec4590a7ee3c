"""The analysis options of a stored trial."""

from dataclasses import dataclass

from CataractAILib.core.constants import DEFAULT_FALSE_ALERTS_PER_MINUTE, SIMULATOR_SETUP, TARGET_DIAMETER_MM
from CataractAILib.pipeline import AnalysisOptions
from CataractAILib.store.trial_store import StoredTrial, TrialStore


@dataclass(frozen=True, kw_only=True)
class StoreOptions:
    """The user's settings that affect the analysis of stored trials. The store provides the other options."""

    false_alerts_per_minute: float = DEFAULT_FALSE_ALERTS_PER_MINUTE
    target_diameter_mm: float = TARGET_DIAMETER_MM


def build_analysis_options(store: TrialStore, trial: StoredTrial, options: StoreOptions) -> AnalysisOptions:
    """Return the options to analyze `trial` with. An analyzed trial keeps its original target diameter."""
    is_analyzed = store.folder(trial.id).is_finished
    return AnalysisOptions(
        models=store.setups.find_models_directory(trial.setup),
        setup=None if trial.setup == SIMULATOR_SETUP else trial.setup,  # only the video may declare that setup
        participant=trial.trainee,
        false_alerts_per_minute=options.false_alerts_per_minute,
        crop=store.setups.get_crop(trial.setup),
        target_diameter_mm=None if is_analyzed else options.target_diameter_mm,
    )
