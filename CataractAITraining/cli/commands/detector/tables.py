"""Markdown tables on stdout."""

from collections.abc import Mapping, Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from CataractAITraining.detection.evaluation import GOOD_LENS_IOU, PAPER_CLASSES, TOOL_IOU, DetectionEvaluation


def print_table(rows: Sequence[Mapping[str, object]]) -> None:
    """Print `rows`, with the keys of the first row as headings."""
    table = Table(*rows[0], box=box.MARKDOWN, show_edge=False)
    for row in rows:
        table.add_row(*("–" if value is None else str(value) for value in row.values()))
    # Markup is disabled because names are user input. The fixed width prevents truncation in a pipe.
    Console(markup=False, emoji=False, highlight=False, width=400).print(table)


def print_evaluations(evaluations: Mapping[str, DetectionEvaluation]) -> None:
    """Print a column per evaluation, omitting the metrics that are undefined in all of them."""
    columns = {heading: _format_metrics(evaluation) for heading, evaluation in evaluations.items()}
    rows = {
        metric: {heading: column[metric] for heading, column in columns.items()}
        for metric in next(iter(columns.values()))
    }
    print_table([{"": metric} | cells for metric, cells in rows.items() if any(cells.values())])


def _format_metrics(evaluation: DetectionEvaluation) -> dict[str, str | None]:
    def format_optional(value: float | None, template: str) -> str | None:
        return None if value is None else template.format(value)

    ratios = {
        f"lens at IoU {GOOD_LENS_IOU}": evaluation.lens_good,
        "lens where none is labelled": evaluation.false_lenses,
        f"tool recall at IoU {TOOL_IOU}": evaluation.tool_recall,
        "tool precision": evaluation.tool_precision,
        "tools rightly named": evaluation.tools_named,
    }
    return {
        "frames": str(evaluation.frames),
        **{metric: str(ratio) if ratio.total else None for metric, ratio in ratios.items()},
        "median lens centre error": format_optional(evaluation.lens_centre_error, "{:.1%} of its width"),
        "median tip error": format_optional(evaluation.tip_error_mm, "{:.2f} mm")
        or format_optional(evaluation.tip_error_px, "{:.1f} px"),
        **{f"AP50 {name}": format_optional(evaluation.ap50.get(name), "{:.1%}") for name in PAPER_CLASSES},
        "mAP50": format_optional(evaluation.map50, "{:.1%}"),
    }
