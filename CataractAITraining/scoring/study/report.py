"""Runs the whole study on one cohort, and writes its tables and a report."""

from collections.abc import Mapping
from pathlib import Path

import jinja2

from CataractAILib.core.constants import SIMULATOR_SETUP
from CataractAILib.core.files import write_text
from CataractAILib.core.jobs import map_jobs
from CataractAILib.core.tables import write_table
from CataractAILib.errors import InputError
from CataractAITraining.scoring.cohort import Cohort
from CataractAITraining.scoring.evaluation import CrossValidationResult, Method, cross_validate
from CataractAITraining.scoring.priors import filter_usable_metrics
from CataractAITraining.scoring.study import figures, tables
from CataractAITraining.scoring.table_rows import TableRow

REPORT_FILE = "report.html"
DEFAULT_MODEL = "Default model"


def run_study(
    cohort: Cohort,
    output_directory: Path,
    *,
    as_printed: bool = False,
    label_counts: Mapping[str, int] | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
) -> list[TableRow]:
    """Write the study's tables and report, and return the rows of Table 3.

    The paper's three conditions select metrics on all trials if `as_printed`. The default model is always nested.
    """
    conditions = tables.split_conditions(cohort)
    if not conditions:
        raise InputError("the metrics table has none of the paper's metrics, such as cystotome_path_length")
    method: Method = "paper_as_printed" if as_printed else "paper_nested"
    runs = {name: (condition_cohort, method) for name, condition_cohort in conditions.items()}
    runs[DEFAULT_MODEL] = cohort.select_metrics(filter_usable_metrics(cohort.metric_names)), "shared_skill"
    evaluations = dict(zip(runs, map_jobs(_cross_validate_condition, runs.values(), jobs, scheduler), strict=True))

    plotted_conditions = [
        name for name in conditions if name != tables.BOXES or tables.BOXES_AND_LENS not in conditions
    ]
    correlations = {name: tables.tabulate_correlations(conditions[name], name) for name in plotted_conditions}
    result_tables: dict[str, list[TableRow]] = {
        "label_counts": [{"class": name, "boxes": count} for name, count in (label_counts or {}).items()],
        "score_distribution": tables.tabulate_score_distribution(cohort),
        "correlations": [row for rows in correlations.values() for row in rows],
        "results": tables.tabulate_prediction_results(evaluations),
        "comparisons": tables.tabulate_comparisons(evaluations),
        "predictions": [
            {"condition": name, **row}
            for name, evaluation in evaluations.items()
            for row in evaluation.build_prediction_rows()
        ],
    }
    for name, rows in result_tables.items():
        if rows:
            write_table(output_directory / f"{name}.csv", rows)

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), undefined=jinja2.StrictUndefined, autoescape=True
    )
    page = environment.get_template(REPORT_FILE).render(
        result_tables,
        cohort=cohort,
        as_printed=as_printed,
        simulated=SIMULATOR_SETUP in cohort.setups,
        conditions=list(evaluations),
        label_figure=label_counts and figures.plot_label_counts(label_counts),
        score_figure=figures.plot_score_distribution(result_tables["score_distribution"], cohort.rubric),
        correlation_figures={name: figures.plot_correlations(rows) for name, rows in correlations.items()},
    )
    write_text(output_directory / REPORT_FILE, page)
    return result_tables["results"]


def _cross_validate_condition(run: tuple[Cohort, Method]) -> CrossValidationResult:
    return cross_validate(*run)
