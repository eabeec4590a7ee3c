"""Writes the tables of `skill evaluate`."""

from pathlib import Path

from CataractAILib.core.tables import write_table
from CataractAILib.metrics.bounding_box import VIDEO_METRICS
from CataractAITraining.scoring.cohort import Cohort
from CataractAITraining.scoring.criterion_validation import evaluate_criteria
from CataractAITraining.scoring.evaluation import Method, cross_validate
from CataractAITraining.scoring.priors import filter_usable_metrics
from CataractAITraining.scoring.table_rows import TableRow, round_for_json


def write_evaluation(cohort: Cohort, method: Method, output_directory: Path) -> list[TableRow]:
    """Cross-validate `method`, write predictions.csv and results.csv, and return the rows of results.csv."""
    names = cohort.metric_names
    if method == "shared_skill":
        names = filter_usable_metrics(names)
    elif "tip_path_mm" in names:  # a table from CataractAI, which has many metrics that the paper lacks
        names = [name for name in names if name in VIDEO_METRICS] or names
    evaluation = cross_validate(cohort.select_metrics(names), method)
    results = evaluate_criteria(evaluation) if method == "shared_skill" else {}
    rows = []
    for number, statistics in evaluation.compute_agreement().items():
        row: TableRow = {"criterion": number, **round_for_json(statistics)}
        if results:
            row |= {"p": results[number]["p"], "enabled": results[number]["enabled"]}
        rows.append(row)
    rows.append({**dict.fromkeys(rows[0]), "criterion": "mean", **round_for_json(evaluation.compute_mean_agreement())})
    write_table(output_directory / "predictions.csv", evaluation.build_prediction_rows())
    write_table(output_directory / "results.csv", rows)
    return rows
