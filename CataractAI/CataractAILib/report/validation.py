"""Checks a stored summary before it is rendered, so that any later exception is a programming error."""

from collections.abc import Iterator

from CataractAILib.core.constants import TITLES
from CataractAILib.core.validation import validate_json_type
from CataractAILib.domain.summary import TrialSummary
from CataractAILib.errors import InputError

_ESTIMATE_KEYS = ("expected", "low", "high", "probabilities")
_WITHHELD_KEYS = ("withheld", "enable")


def validate_summary(summary: TrialSummary, source: object) -> None:
    """Raise `InputError`, naming `source`, if `summary` is damaged."""
    validate_json_type(summary, TrialSummary, source)
    if problem := next(_find_problems(summary), None):
        raise InputError(f"{source}: damaged ({problem})")


def _find_problems(summary: TrialSummary) -> Iterator[str]:
    """Yield the violations of the constraints that `TrialSummary` cannot express."""
    names_by_key = {
        "steps": [step["name"] for step in summary["steps"]],
        "errors": [error["name"] for error in summary["errors"]],
        "alerts": [alert["error"] for alert in summary["alerts"]],
    }
    for key, names in names_by_key.items():
        yield from (f"{key} has the unknown name {name!r}" for name in names if name not in TITLES)
    for number, estimate in summary["scores"].items():
        required_keys = _WITHHELD_KEYS if estimate["score"] is None else _ESTIMATE_KEYS
        yield from (f"no scores.{number}.{key}" for key in required_keys if estimate.get(key) in (None, {}))
        for level in estimate.get("probabilities", {}):
            if not level.removeprefix("-").isdecimal():
                yield f"scores.{number}.probabilities has the level {level!r}, expected an integer"
