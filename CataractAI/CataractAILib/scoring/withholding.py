"""How a score estimate without a basis is represented. Every withheld estimate is built here."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from CataractAILib.core.constants import STEPS, TITLES
from CataractAILib.domain.summary import ScoreEstimate, ScoreMeasurement
from CataractAILib.metrics.completeness import TRIAL_SCOPE

_INCOMPLETE_REMEDY = (
    "Record each step without a break, from before its instrument enters the eye until after it leaves."
)


@dataclass(frozen=True)
class Rejection:
    """Why an estimate is withheld. Both texts are stored in trial.json and displayed to the trainee."""

    reason: str  # a clause
    remedy: str  # a sentence


def withhold_estimate(title: str, rejection: Rejection, measurements: Iterable[ScoreMeasurement] = ()) -> ScoreEstimate:
    """Return the entry of criterion `title` with no score, listing the `measurements` that remain valid."""
    return {
        "title": title,
        "score": None,
        "withheld": rejection.reason,
        "enable": rejection.remedy,
        "measurements": list(measurements),
    }


def check_completeness(steps: Iterable[str], incomplete_reasons: Mapping[str, str]) -> Rejection | None:
    """Return a rejection if any of a criterion's `steps` is incomplete. Empty `steps` means the whole trial."""
    scopes = list(steps)
    if not scopes and TRIAL_SCOPE in incomplete_reasons:
        scopes = [step for step in STEPS if step in incomplete_reasons] or [TRIAL_SCOPE]
    causes = [
        f"the record of the {TITLES.get(scope, 'trial').lower()} is incomplete: {incomplete_reasons[scope]}"
        for scope in scopes
        if scope in incomplete_reasons
    ]
    return Rejection("; ".join(causes), _INCOMPLETE_REMEDY) if causes else None
