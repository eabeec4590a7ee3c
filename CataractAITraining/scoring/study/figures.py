"""Plots the study's figures, each as an SVG data URI for its report."""

import base64
import io
from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from CataractAILib.core.constants import TITLES
from CataractAILib.domain.rubric import Rubric
from CataractAITraining.scoring.paper_method import SIGNIFICANCE
from CataractAITraining.scoring.table_rows import TableRow

_BLUES = ("#c6dbef", "#6baed6", "#2171b5", "#08306b")


def plot_label_counts(counts: Mapping[str, int]) -> str:
    figure = Figure(figsize=(8, 3), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(
        axes.barh([TITLES.get(name, name.capitalize()) for name in counts], list(counts.values())), padding=3
    )
    axes.set(xlabel="Labelled boxes")
    axes.margins(x=0.12)
    axes.invert_yaxis()
    return _encode_data_uri(figure)


def plot_score_distribution(rows: list[TableRow], rubric: Rubric) -> str:
    figure = Figure(figsize=(8, 3), layout="constrained")
    axes = figure.subplots()
    table = pd.DataFrame(rows[:-1])
    left = np.zeros(len(table))
    for level_index, (level, name) in enumerate(rubric.levels.items()):
        counts = table[f"scored {level}"]
        color = _BLUES[level_index] if len(rubric.levels) == len(_BLUES) else None
        axes.barh(table["criterion"], counts, left=left, color=color, label=f"{level} {name}")
        left += counts.to_numpy()
    axes.set(xlabel="Trials", ylabel="Criterion")
    axes.invert_yaxis()
    figure.legend(loc="outside right upper", frameon=False)
    return _encode_data_uri(figure)


def plot_correlations(rows: list[TableRow]) -> str:
    """Plot a heatmap of the correlations, in bold where significant, and starred where the metric is selected."""
    titles, criteria = (list(dict.fromkeys(str(row[key]) for row in rows)) for key in ("title", "criterion"))
    rho = np.array([row["spearman"] for row in rows], dtype=float).reshape(-1, len(criteria))
    p_values = np.array([row["p"] for row in rows], dtype=float).reshape(rho.shape)
    figure = Figure(figsize=(9, 0.9 + 0.3 * len(rho)), layout="constrained")
    axes = figure.subplots()
    figure.colorbar(axes.imshow(rho, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto"), label="Spearman's ρ")
    for (y, x), row in zip(np.ndindex(rho.shape), rows, strict=True):
        if row["spearman"] is not None:
            weight = "bold" if p_values[y, x] < SIGNIFICANCE else "normal"
            color = "white" if abs(rho[y, x]) > 0.6 else "black"
            text = f"{rho[y, x]:z.2f}{'*' if row['selected'] else ''}"
            axes.text(x, y, text, ha="center", va="center", fontsize=8, weight=weight, color=color)
    axes.set_xticks(range(len(criteria)), criteria)
    axes.set_yticks(range(len(titles)), titles, parse_math=False)
    axes.set(xlabel="Criterion")
    return _encode_data_uri(figure)


def _encode_data_uri(figure: Figure) -> str:
    figure.savefig(content := io.BytesIO(), format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(content.getvalue()).decode()}"
