"""The tables of Hisey et al.'s skill study, as rows."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np

from CataractAILib.metrics.bounding_box import LENS, VIDEO_METRICS
from CataractAILib.metrics.tracked import SIX_DOF_METRICS
from CataractAILib.metrics.trial import get_metric_info
from CataractAITraining.scoring.cohort import Cohort
from CataractAITraining.scoring.evaluation import CrossValidationResult
from CataractAITraining.scoring.paper_method import compute_correlations, select_metrics
from CataractAITraining.scoring.priors import resolve_metric
from CataractAITraining.scoring.table_rows import TableRow, round_for_json
from CataractAITraining.statistics.agreement import (
    adjust_p_values,
    compute_correlation_p,
    compute_fisher_z_p,
    compute_icc,
    compute_spearman,
    compute_steiger_p,
    resample_participants,
)

SIX_DOF = "6-DOF"
BOXES = "Boxes"
BOXES_AND_LENS = "Boxes and lens"
RESAMPLE_COUNT = 1000


def split_conditions(cohort: Cohort) -> dict[str, Cohort]:
    """Return `cohort` restricted to each of Table 3's three metric sets, omitting those that it lacks."""
    measured = [name for name, column in zip(cohort.metric_names, cohort.values.T, strict=True) if (column > 0).any()]
    video = [name for name in measured if name in VIDEO_METRICS or _is_imported(name)]
    sets = {
        SIX_DOF: [name for name in measured if name in SIX_DOF_METRICS],
        BOXES: [name for name in video if resolve_metric(name).tool != LENS],
        BOXES_AND_LENS: video if any(resolve_metric(name).tool == LENS for name in video) else [],
    }
    return {condition: cohort.select_metrics(names) for condition, names in sets.items() if names}


def tabulate_score_distribution(cohort: Cohort) -> list[TableRow]:
    """Return the data of Fig. 6 with the inter-rater agreement: a row per criterion, then one for all criteria."""
    ratings = cohort.ratings[None] if cohort.ratings_by_rater is None else cohort.ratings_by_rater
    columns_by_number = {criterion.number: [index] for index, criterion in enumerate(cohort.rubric.criteria)}
    columns_by_number["all"] = list(range(len(cohort.rubric.criteria)))
    rows: list[TableRow] = []
    for number, columns in columns_by_number.items():
        counts = {f"scored {level}": int((cohort.scores[:, columns] == level).sum()) for level in cohort.rubric.levels}
        icc = compute_icc(ratings[:, :, columns].reshape(len(ratings), -1).T)
        rows.append({"criterion": number, **counts, **round_for_json({"icc": icc})})
    return rows


def tabulate_correlations(cohort: Cohort, condition: str) -> list[TableRow]:
    """Return the data of Fig. 7. `selected` marks the metrics that the paper's rule selects on all trials."""
    names = cohort.metric_names
    rho, p = np.array([compute_correlations(cohort.values, scores) for scores in cohort.scores.T]).swapaxes(0, 1)
    false_discovery_rates = adjust_p_values(p)
    selected_columns = [select_metrics(names, cohort.values, scores) for scores in cohort.scores.T]
    rows: list[TableRow] = []
    for column, name in enumerate(names):
        labels = {"condition": condition, "metric": name, "title": get_metric_info(name).title}
        for index, criterion in enumerate(cohort.rubric.criteria):
            cell = index, column
            statistics = {"spearman": rho[cell], "p": p[cell], "false_discovery_rate": false_discovery_rates[cell]}
            is_selected = column in selected_columns[index]
            rows.append(
                {**labels, "criterion": criterion.number, **round_for_json(statistics), "selected": is_selected}
            )
    return rows


def tabulate_prediction_results(evaluations: Mapping[str, CrossValidationResult]) -> list[TableRow]:
    """Return Table 3, with the further statistics that the paper's discussion proposes."""
    rows: list[TableRow] = []
    for condition, evaluation in evaluations.items():
        for number, statistics in evaluation.compute_agreement().items():
            p = float(compute_correlation_p(np.array(statistics["spearman"]), int(statistics["trials"])))
            rows.append({"condition": condition, "criterion": number, **round_for_json(statistics | {"p": p})})
        means = round_for_json(evaluation.compute_mean_agreement())
        rows.append({"condition": condition, "criterion": "mean", **means})
    return rows


def tabulate_comparisons(evaluations: Mapping[str, CrossValidationResult], seed: int = 0) -> list[TableRow]:
    """Compare each pair of conditions by criterion. The difference's 95% interval is a bootstrap over participants."""
    cohort = next(iter(evaluations.values())).cohort
    rng = np.random.default_rng(seed)
    samples = [resample_participants(cohort.participants, rng) for _ in range(RESAMPLE_COUNT)]
    predicted = np.array([evaluation.score.T for evaluation in evaluations.values()])
    expert = cohort.scores.T
    resampled = np.nan_to_num([compute_spearman(predicted[..., sample], expert[:, sample]) for sample in samples])
    rho = np.nan_to_num(compute_spearman(predicted, expert))
    names = list(evaluations)
    rows: list[TableRow] = []
    for first, second in combinations(range(len(names)), 2):
        graded_predictions = np.where(np.isnan(expert), np.nan, predicted[first])
        mutual_rho = np.nan_to_num(compute_spearman(graded_predictions, predicted[second]))
        low, high = np.percentile(resampled[:, second] - resampled[:, first], [2.5, 97.5], axis=0)
        for index, criterion in enumerate(cohort.rubric.criteria):
            trial_count = int((~np.isnan(expert[index])).sum())
            first_rho = rho[first, index]
            second_rho = rho[second, index]
            statistics = {
                "difference": second_rho - first_rho,
                "low": low[index],
                "high": high[index],
                "steiger_p": compute_steiger_p(first_rho, second_rho, mutual_rho[index], trial_count),
                "fisher_z_p": compute_fisher_z_p(first_rho, second_rho, trial_count),
            }
            labels = {"first": names[first], "second": names[second], "criterion": criterion.number}
            rows.append({**labels, **round_for_json(statistics)})
    return rows


def _is_imported(name: str) -> bool:
    """Return whether `name` is another lab's name for one of the paper's video metrics."""
    return get_metric_info(name).robust and not resolve_metric(name).robust
