"""A study's report: a CSV file for each table with a row per seed, and a summary in one Markdown page."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean

import pandas as pd
from matplotlib.figure import Figure

from CataractAILib.core.constants import HORIZONS_S
from CataractAILib.core.files import write_atomically, write_text
from CataractAILib.core.tables import write_table
from CataractAITraining.forecasting.pixels.describe import COUNT_TABLES
from CataractAITraining.forecasting.pixels.results import AucComparison
from CataractAITraining.forecasting.pixels.settings import PixelSettings
from CataractAITraining.forecasting.pixels.study.plan import TABLES, StudyRow
from CataractAITraining.forecasting.pixels.study.seed_results import SeedResult, read_seed_results

_SIGNIFICANCE_LEVEL = 0.05
_LEGEND = """Each AUC is the mean over the seeds listed; under the paper's protocol it is the best seed's. The ± columns
are half the 95% interval of the overall AUC, by a bootstrap over videos and by DeLong's method. Δ is against the
table's reference row with the same seed, followed by the number of seeds with p < 0.05 under each of the two tests."""


def write_report(rows: Sequence[StudyRow], result_paths: Mapping[PixelSettings, Path], output_directory: Path) -> Path:
    """Write the tables and report.md from those of `result_paths` that exist, and return the path of report.md."""
    finished_paths = {settings: path for settings, path in result_paths.items() if path.exists()}
    blocks = ["# Error forecasting study", f"{len(finished_paths)} of {len(result_paths)} runs have finished.", _LEGEND]
    for table, title in COUNT_TABLES.items():
        # Not `read_table`, which drops the row of totals.
        counts = pd.read_csv(output_directory / f"{table}.csv", dtype=str, keep_default_na=False).to_dict("records")
        blocks += [f"## {_format_heading(table)}: {title}", _format_markdown_table(counts)]
    blocks += ["## Figure 3: Errors within the same second", "![Co-occurrence of errors](figure3.png)"]
    for table, title in TABLES.items():
        by_row = {row: read_seed_results(row, finished_paths) for row in rows if row.table == table}
        table_rows = [result.to_table_row(row.title) for row, results in by_row.items() for result in results]
        write_table(output_directory / f"{table}.csv", table_rows)
        summaries = [_summarize_seeds(row, results) for row, results in by_row.items()]
        blocks += [f"## {_format_heading(table)}: {title}", _format_markdown_table(summaries)]
        if table == "figure7":
            with write_atomically(output_directory / "figure7.png") as temporary_path:
                _draw_horizons(by_row).savefig(temporary_path, dpi=110)
            blocks.append("![AUC by horizon](figure7.png)")
    report_path = output_directory / "report.md"
    write_text(report_path, "\n\n".join(blocks) + "\n")
    return report_path


def _summarize_seeds(row: StudyRow, results: Sequence[SeedResult]) -> dict[str, str]:
    """Return the cells of one Markdown row, by column heading."""
    cells = {"": row.title}
    if row.table == "figure7":
        cells["horizon"] = str(row.measurement.horizon)
    if not results:
        return cells | {"AUC": "not run"}
    auc_rows = [result.overall for result in results]
    cells["AUC"] = _format_mean([auc_row["auc"] for auc_row in auc_rows])
    cells["seeds"] = " ".join(_format_mean([auc_row["auc"]]) for auc_row in auc_rows)
    cells["± video"] = _format_margin((auc_row["low"], auc_row["high"]) for auc_row in auc_rows)
    cells["± DeLong"] = _format_margin((auc_row["delong_low"], auc_row["delong_high"]) for auc_row in auc_rows)
    for name in row.classes[1:]:
        cells[name] = _format_mean([result.class_aucs[name] for result in results])
    comparisons = [result.comparison for result in results if result.comparison is not None]
    if tested := [comparison for comparison in comparisons if comparison["p_bootstrap"] is not None]:
        cells["Δ (video, DeLong)"] = _format_comparisons(tested)
    return cells


def _format_comparisons(comparisons: Sequence[AucComparison]) -> str:
    """Format the mean difference, and the number of significant seeds under each test."""
    difference = _format_mean([comparison["difference"] for comparison in comparisons], "+.3f")
    bootstrap_count = sum(_is_significant(comparison["p_bootstrap"]) for comparison in comparisons)
    delong_count = sum(_is_significant(comparison["p_delong"]) for comparison in comparisons)
    return f"{difference} ({bootstrap_count}, {delong_count})"


def _is_significant(p_value: float | None) -> bool:
    return p_value is not None and p_value < _SIGNIFICANCE_LEVEL


def _format_margin(intervals: Iterable[tuple[float | None, float | None]]) -> str:
    return _format_mean([(high - low) / 2 for low, high in intervals if low is not None and high is not None])


def _format_mean(values: Sequence[float | None], format_spec: str = ".3f") -> str:
    known_values = [value for value in values if value is not None]
    return format(fmean(known_values), format_spec) if known_values else "–"


def _format_markdown_table[Column](rows: Sequence[Mapping[Column, object]]) -> str:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    header = [list(map(str, columns)), ["---"] * len(columns)]
    body = [[str(row.get(column, "")) for column in columns] for row in rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in header + body)


def _format_heading(name: str) -> str:
    return f"{name[:-1].title()} {name[-1]}"


def _draw_horizons(by_row: Mapping[StudyRow, Sequence[SeedResult]]) -> Figure:
    figure = Figure(figsize=(6, 3.8), layout="constrained")
    axes = figure.subplots()
    axes.axhline(0.5, color="grey", linestyle=":", label="chance")
    for strategy in dict.fromkeys(row.title for row in by_row):
        aucs_by_horizon = {}
        for row, results in by_row.items():
            aucs = [auc for result in results if (auc := result.overall["auc"]) is not None]
            if row.title == strategy and aucs:
                aucs_by_horizon[row.measurement.horizon] = aucs
        horizons = list(aucs_by_horizon)
        means = [fmean(aucs) for aucs in aucs_by_horizon.values()]
        minima = [min(aucs) for aucs in aucs_by_horizon.values()]
        maxima = [max(aucs) for aucs in aucs_by_horizon.values()]
        (curve,) = axes.plot(horizons, means, marker="o", label=strategy.replace("_", ", "))
        axes.fill_between(horizons, minima, maxima, color=curve.get_color(), alpha=0.12, linewidth=0)
    axes.set(xlabel="Horizon (s)", ylabel="Overall AUC (mean and range of seeds)", xticks=HORIZONS_S)
    axes.legend(frameon=False)
    return figure
