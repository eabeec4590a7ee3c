"""Two simulated raters. They score the damage to the eye, independently of the metrics that the engine computes."""

import numpy as np

from CataractAILib.core.constants import CAPSULORHEXIS
from CataractAITraining.simulator.dynamics.signals import TICK_S
from CataractAITraining.simulator.operation import Operation
from CataractAITraining.simulator.scene import CAPSULE_DEPTH_MM

LENIENCY = {"A": 0.12, "B": -0.12}
_RATER_NOISE = 0.25
_SAFE_DEPTH_MM = 0.35  # the cornea is this far above the limbal plane, and the lens this far below the capsule

# For each criterion, the harm values that map to the scores 5 and 2.
_HARM_SCALES = {
    "4": (0.5, 3.0),
    "5": (0.6, 3.2),
    "6": (0.5, 4.0),
    "7": (0.6, 3.6),
    "14": (4.0, 9.5),
    "15": (0.8, 2.0),
    "16": (0.4, 4.0),
    "17": (0.7, 5.5),
}
CRITERIA = tuple(_HARM_SCALES)


def rate_operation(operation: Operation, rng: np.random.Generator) -> dict[str, dict[str, int]]:
    """Return scores from 2 to 5, by rater and criterion. The criteria of skipped steps are omitted."""
    true_scores = {}
    for criterion, harm in _compute_harms(operation).items():
        best, worst = _HARM_SCALES[criterion]
        true_scores[criterion] = 5 - 3 * (harm - best) / (worst - best)

    def sample_score(mean: float) -> int:
        return int(np.clip(round(mean + rng.normal(0, _RATER_NOISE)), 2, 5))

    return {
        rater: {criterion: sample_score(score + leniency) for criterion, score in true_scores.items()}
        for rater, leniency in LENIENCY.items()
    }


def _compute_harms(operation: Operation) -> dict[str, float]:
    """Return a measure of tissue damage for each criterion. Higher is worse."""
    events = operation.tissue_events
    errors = [error.name for error in operation.errors]
    intraocular_states = [state for state in operation.states if state.working_tool and state.working_tool.inside_eye]
    radii_mm = np.abs(operation.tear_path[operation.circle_start_index :])
    first_third_mm = radii_mm[: len(radii_mm) // 3]
    heights_mm = np.array([state.working_tool.height_mm for state in intraocular_states if state.working_tool])
    contact_duration_s = TICK_S * np.sum(
        (heights_mm > _SAFE_DEPTH_MM) | (heights_mm < -CAPSULE_DEPTH_MM - _SAFE_DEPTH_MM)
    )
    failed_attempt_count = events["failed_punctures"] + events["missed_grasps"]
    wound_strain = sum(events[f"{step}_stretch_mm"] for step in ("paracentesis", "main_incision"))
    harms = {
        "6": 0.45 * failed_attempt_count + 6 * first_third_mm.std(),
        "7": 5 * radii_mm.std()
        + 0.25 * errors.count("smoothness")
        + 0.4 * errors.count("radial_extension")
        + 2 * errors.count("tear"),
        "14": np.mean([abs(state.tilt_deg) for state in intraocular_states]) + 0.2 * errors.count("red_reflex"),
        "15": np.mean([abs(state.center_mm) for state in intraocular_states]),
        "16": 0.6 * (events["missed_wounds"] + events["extra_pinches"] + events["slipped_holds"])
        + 1.5 * wound_strain
        + 0.2 * np.sqrt(contact_duration_s),
        "17": np.sqrt(contact_duration_s) + events["paracentesis_plunge_mm"] + events["main_incision_plunge_mm"] / 2,
    }
    if operation.steps[0].name != CAPSULORHEXIS:
        harms["4"] = _compute_incision_harm(operation, "main_incision")
        harms["5"] = 0.7 * _compute_incision_harm(operation, "paracentesis") + 6 * events["unfilled_chamber"]
    return {criterion: float(harm) for criterion, harm in harms.items()}


def _compute_incision_harm(operation: Operation, step: str) -> float:
    max_tilt_deg = max(abs(state.tilt_deg) for state in operation.states if state.step == step)
    events = operation.tissue_events
    return 3 * events[f"{step}_stretch_mm"] + 0.7 * events[f"{step}_plunge_mm"] + max_tilt_deg / 15
