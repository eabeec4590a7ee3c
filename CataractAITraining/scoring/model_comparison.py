"""Compares the default score model with the paper's on the synthetic cohort families."""

import numpy as np

from CataractAILib.core.jobs import map_jobs
from CataractAITraining.scoring.evaluation import compute_permutation_p_values, cross_validate
from CataractAITraining.scoring.synthetic import FAMILIES, PURE_NOISE, generate_cohort
from CataractAITraining.scoring.table_rows import TableRow
from CataractAITraining.statistics.agreement import FALSE_DISCOVERY_RATE, adjust_p_values

FIRST_TEST_SEED = 10_000  # the model and the families were tuned on seeds under 1,000


def compare_models(cohort_count: int, jobs: int = 1, scheduler: str | None = None) -> list[TableRow]:
    """Return a row of means for each family, one over all families with a signal, and one for each kind of noise."""
    names = [*FAMILIES, *PURE_NOISE]
    runs = [
        (name, FIRST_TEST_SEED + family_index * cohort_count + seed)
        for family_index, name in enumerate(names)
        for seed in range(cohort_count)
    ]
    results = map_jobs(_evaluate_cohort, runs, jobs, scheduler)
    groups = (
        {name: [name] for name in FAMILIES} | {"all of these": list(FAMILIES)} | {name: [name] for name in PURE_NOISE}
    )
    rows: list[TableRow] = []
    for title, members in groups.items():
        group_results = [result for (name, _), result in zip(runs, results, strict=True) if name in members]
        means = {key: round(float(np.mean([result[key] for result in group_results])), 3) for key in group_results[0]}
        rows.append({"family": title, **means})
    return rows


def _evaluate_cohort(run: tuple[str, int]) -> dict[str, float]:
    family_name, seed = run
    cohort = generate_cohort((FAMILIES | PURE_NOISE)[family_name], seed)
    paper = cross_validate(cohort, "paper_nested").compute_mean_agreement()
    default = cross_validate(cohort).compute_mean_agreement()
    is_enabled = adjust_p_values(compute_permutation_p_values(cohort)) <= FALSE_DISCOVERY_RATE
    return {
        "paper_spearman": paper["spearman"],
        "paper_spearman_expected": paper["spearman_expected"],
        "paper_mae": paper["mae"],
        **default,
        "criteria_enabled": float(is_enabled.mean()),
        "any_enabled": float(is_enabled.any()),
    }
