"""Discrete risk levels, for setups on which the forecast is not calibrated. Standard library only."""

from collections.abc import Collection
from typing import Literal

from CataractAILib.records import Risk

type RiskLevel = Literal["low", "raised", "high"]

# The thresholds of raised and high: well above each error's rate per second of a simulated capsulorhexis.
_LEVEL_THRESHOLDS = {
    "any": (0.14, 0.35),
    "smoothness": (0.05, 0.12),
    "red_reflex": (0.10, 0.25),
    "radial_extension": (0.06, 0.20),
    "tear": (0.02, 0.08),
}


def get_risk_levels(risk: Risk | None, alerting_errors: Collection[str] = (), horizon: int = 1) -> dict[str, RiskLevel]:
    """Return the level of each risk class at `horizon`, as every display shows it; empty without a forecast.

    An alert outlasts the probability that raised it, so at the nearest horizon an error in `alerting_errors`, and
    `any` with it, is at least "raised".
    """
    if not risk:
        return {}
    alerting_classes = {"any", *alerting_errors} if alerting_errors and horizon == 1 else set()
    levels: dict[str, RiskLevel] = {}
    for name, probability in risk[str(horizon)].items():
        raised, high = _LEVEL_THRESHOLDS[name]
        is_raised = probability >= raised or name in alerting_classes
        levels[name] = "high" if probability >= high else "raised" if is_raised else "low"
    return levels
