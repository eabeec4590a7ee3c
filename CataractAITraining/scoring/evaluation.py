"""Leave-one-participant-out cross-validation, and its agreement with the experts' scores."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from CataractAILib.scoring.score_model import summarize_probabilities
from CataractAITraining.scoring.cohort import Cohort, round_up
from CataractAITraining.scoring.paper_method import predict_paper_probabilities
from CataractAITraining.scoring.shared_skill import fit_shared_skill
from CataractAITraining.scoring.table_rows import TableRow
from CataractAITraining.statistics.agreement import compute_quadratic_kappa, compute_spearman, permute_participants

type Method = Literal["shared_skill", "paper_nested", "paper_as_printed"]

PERMUTATION_COUNT = 499


@dataclass(frozen=True)
class CrossValidationResult:
    """Out-of-fold predictions, as (trials, criteria) arrays."""

    cohort: Cohort
    score: np.ndarray
    expected: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def compute_spearman(self) -> np.ndarray:
        """Return Spearman's correlation of the predicted with the experts' integer scores, by criterion."""
        return compute_spearman(self.score.T, self.cohort.scores.T)

    def build_prediction_rows(self) -> list[TableRow]:
        """Return a row for each graded criterion of each trial."""
        expert = self.cohort.scores
        return [
            {
                "trial": self.cohort.trials[trial_index],
                "criterion": self.cohort.rubric.criteria[criterion_index].number,
                "expert": int(expert[trial_index, criterion_index]),
                "predicted": int(self.score[trial_index, criterion_index]),
                "expected": round(float(self.expected[trial_index, criterion_index]), 4),
                "low": int(self.low[trial_index, criterion_index]),
                "high": int(self.high[trial_index, criterion_index]),
            }
            for trial_index, criterion_index in np.argwhere(~np.isnan(expert))
        ]

    def compute_agreement(self) -> dict[str, dict[str, float]]:
        """Return the agreement statistics of each graded criterion, by number. An undefined one is NaN."""
        cohort = self.cohort
        results = {}
        for criterion_index, criterion in enumerate(cohort.rubric.criteria):
            if (is_graded := ~np.isnan(cohort.ratings[:, criterion_index])).any():
                expert, score, expected, low, high = (
                    table[is_graded, criterion_index]
                    for table in (cohort.scores, self.score, self.expected, self.low, self.high)
                )
                results[criterion.number] = {
                    "trials": int(is_graded.sum()),
                    "spearman": float(compute_spearman(score, expert)),
                    "spearman_expected": float(compute_spearman(expected, expert)),
                    "mae": float(np.abs(score - expert).mean()),
                    "constant_mae": float(np.abs(np.median(expert) - expert).mean()),  # of the best constant
                    "kappa": compute_quadratic_kappa(expert, score, list(cohort.rubric.levels)),
                    "coverage": float(((low <= expert) & (expert <= high)).mean()),
                    "interval_width": float((high - low).mean()),
                }
        return results

    def compute_mean_agreement(self) -> dict[str, float]:
        """Average the statistics over the criteria. An undefined one, as of a constant prediction, counts as 0."""
        rows = list(self.compute_agreement().values())
        return {key: float(np.nan_to_num([row[key] for row in rows]).mean()) for key in rows[0] if key != "trials"}


def cross_validate(cohort: Cohort, method: Method = "shared_skill") -> CrossValidationResult:
    """Predict each trial's scores with a model that was fitted without its participant."""
    if method == "shared_skill":
        probabilities = _predict_held_out(cohort, cohort.ratings[None])[0]
    else:
        probabilities = np.empty((*cohort.ratings.shape, len(cohort.rubric.levels)))
        for held_out in cohort.create_folds():
            probabilities[held_out] = predict_paper_probabilities(
                cohort, held_out, select_on_all=method == "paper_as_printed"
            )
    return CrossValidationResult(cohort, **summarize_probabilities(probabilities, list(cohort.rubric.levels)))


def compute_permutation_p_values(
    cohort: Cohort, seed: int = 0, permutation_count: int = PERMUTATION_COUNT
) -> np.ndarray:
    """Return, by criterion, the fraction of permutations of scores among participants that cross-validate as well.

    The p-value is NaN for a criterion with a constant score, and 1 if the observed correlation is not positive.
    """
    rng = np.random.default_rng(seed)
    orders = [
        np.arange(len(cohort.trials)),
        *(permute_participants(cohort.participants, rng) for _ in range(permutation_count)),
    ]
    ratings = cohort.ratings[np.array(orders)]
    expected = _predict_held_out(cohort, ratings) @ np.array(list(cohort.rubric.levels))
    rho = compute_spearman(expected.swapaxes(1, 2), round_up(ratings).swapaxes(1, 2))
    observed_rho = rho[0]
    p_values = np.where(observed_rho > 0, (rho >= observed_rho).mean(axis=0), 1.0)
    return np.where(np.isnan(observed_rho), np.nan, p_values)


def _predict_held_out(cohort: Cohort, ratings: np.ndarray) -> np.ndarray:
    probabilities = np.empty((*ratings.shape, len(cohort.rubric.levels)))
    for held_out in cohort.create_folds():
        fit = fit_shared_skill(cohort, ~held_out, ratings)
        probabilities[:, held_out] = fit.predict_probabilities(cohort.values[held_out])
    return probabilities
