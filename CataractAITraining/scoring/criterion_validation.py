"""Decides whether each criterion's estimates may be shown, and lists the data that its model still needs."""

from typing import cast

import numpy as np

from CataractAILib.inference.manifest import CriterionResult
from CataractAITraining.scoring.cohort import Cohort
from CataractAITraining.scoring.evaluation import CrossValidationResult, compute_permutation_p_values
from CataractAITraining.scoring.table_rows import round_for_json
from CataractAITraining.statistics.agreement import FALSE_DISCOVERY_RATE, adjust_p_values

RECOMMENDED_TRIAL_COUNT = 25
RECOMMENDED_PARTICIPANT_COUNT = 5
_MIN_NON_MODAL_TRIAL_COUNT = 4
_MAX_EXCESS_ERROR = 0.1  # in levels, over a constant: estimates can rank trials well and still be biased


def evaluate_criteria(evaluation: CrossValidationResult, seed: int = 0) -> dict[str, CriterionResult]:
    """Return the default model's agreement, permutation test and summary, by criterion number."""
    cohort = evaluation.cohort
    agreement = evaluation.compute_agreement()
    p_values = compute_permutation_p_values(cohort, seed)
    false_discovery_rates = adjust_p_values(p_values)
    results = {}
    for criterion_index, criterion in enumerate(cohort.rubric.criteria):
        statistics = agreement.get(criterion.number, {"trials": 0}) | {
            "p": p_values[criterion_index],
            "false_discovery_rate": false_discovery_rates[criterion_index],
        }
        withheld = _find_withholding_reason(cohort.scores[:, criterion_index], statistics)
        needs = _list_missing_data(cohort, criterion_index, is_enabled=withheld is None)
        result = {
            "title": criterion.title,
            "enabled": withheld is None,
            "withheld": withheld,
            "needs": needs,
            "summary": _format_summary(statistics, withheld, needs),
            **round_for_json(statistics),
        }
        results[criterion.number] = cast(CriterionResult, result)
    return results


def _find_withholding_reason(scores: np.ndarray, statistics: dict[str, float]) -> str | None:
    levels = np.unique(scores[~np.isnan(scores)])
    if len(levels) < 2:
        return f"every graded trial has a {levels[0]:g}" if len(levels) else "no trial was graded on this criterion"
    if not statistics["false_discovery_rate"] <= FALSE_DISCOVERY_RATE:
        return "on the graded trials its estimates did no better than chance"
    if statistics["mae"] > statistics["constant_mae"] + _MAX_EXCESS_ERROR:
        return "on the graded trials its estimates were further off than a constant guess"
    return None


def _list_missing_data(cohort: Cohort, criterion_index: int, *, is_enabled: bool) -> list[str]:
    is_graded = ~np.isnan(cohort.scores[:, criterion_index])
    scores = cohort.scores[is_graded, criterion_index]
    participant_count = len(np.unique(cohort.participants[is_graded]))
    counts = {level: int((scores == level).sum()) for level in cohort.rubric.levels}
    needs = []
    if len(scores) < RECOMMENDED_TRIAL_COUNT:
        needs.append(f"{RECOMMENDED_TRIAL_COUNT - len(scores)} more graded trials")
    if (missing_count := RECOMMENDED_PARTICIPANT_COUNT - participant_count) > 0:
        needs.append(f"{missing_count} more {'person' if missing_count == 1 else 'people'}")
    elif not is_enabled:
        needs.append("more people of differing skill")
    if len(scores) and len(scores) - max(counts.values()) < _MIN_NON_MODAL_TRIAL_COUNT:
        needs.append(f"trials with scores other than {max(counts, key=counts.__getitem__)}")
    elif len(scores) and (unused_levels := [str(level) for level, count in counts.items() if not count]):
        needs.append(f"trials scored {' and '.join(unused_levels)}")
    return needs


def _format_summary(statistics: dict[str, float], withheld: str | None, needs: list[str]) -> str:
    sentences = ["Shown." if withheld is None else f"Withheld: {withheld}."]
    if statistics["trials"]:
        sentences.append(
            f"Off by {statistics['mae']:.2f} of a level on average, "
            f"against {statistics['constant_mae']:.2f} for a constant guess, over {statistics['trials']} trials."
        )
    if needs:
        sentences.append(f"{'Would gain from' if withheld is None else 'Needs'} {', '.join(needs)}.")
    return " ".join(sentences)
