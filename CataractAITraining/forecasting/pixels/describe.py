"""Tables and a figure that describe a labeled collection: its errors, its snippets and the errors' co-occurrence."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from CataractAILib.core.constants import ERRORS, TITLES
from CataractAILib.core.files import write_atomically
from CataractAILib.core.tables import write_table
from CataractAILib.formats.trials_table import TrialRow
from CataractAITraining.forecasting.pixels.data.collection import select_labeled_trials
from CataractAITraining.forecasting.pixels.data.counts import compute_co_occurrence, count_errors, count_snippets
from CataractAITraining.forecasting.pixels.data.dataset import LabeledClips
from CataractAITraining.forecasting.pixels.data.snippets import cut_snippets, label_samples, thin_snippets
from CataractAITraining.forecasting.pixels.settings import FULL, PixelSettings
from CataractAITraining.forecasting.pixels.workspace import TrainingWorkspace

COUNT_TABLES = {"table1": "Errors in all videos", "table2": "Training snippets after thinning, horizon 1 s"}


def describe_collection(trials: Sequence[TrialRow], workspace: TrainingWorkspace) -> None:
    """Write the tables and the figure for the labeled `trials`, under the paper's settings."""
    sampling = workspace.create_sampling("central", 16, FULL.sample_stride)  # only the samples' times are used
    splits = workspace.load_labeled_splits({"all": select_labeled_trials(trials)}, sampling)
    write_counts(splits, FULL, workspace.output_directory)


def write_counts(splits: dict[str, LabeledClips], settings: PixelSettings, output_directory: Path) -> None:
    """Write table1.csv, figure3.csv and figure3.png for all `splits`, and table2.csv for the first."""
    clips = [clip for split in splits.values() for clip in split.clips]
    errors = [intervals for split in splits.values() for intervals in split.errors]
    write_table(output_directory / "table1.csv", count_errors(clips, errors))

    first_split = next(iter(splits.values()))
    snippets = cut_snippets(first_split.clips, settings, settings.shift)
    labels = label_samples(first_split.clips, first_split.errors)
    thinned = thin_snippets(snippets.select_observed([1]), labels, [1])
    write_table(output_directory / "table2.csv", count_snippets(labels.future[thinned.ends, 0]))

    matrix = compute_co_occurrence(clips, errors)
    rows = zip(ERRORS, matrix.round(1).tolist(), strict=True)
    write_table(
        output_directory / "figure3.csv", [{"error": name, **dict(zip(ERRORS, row, strict=True))} for name, row in rows]
    )
    with write_atomically(output_directory / "figure3.png") as temporary_path:
        _draw_co_occurrence(matrix).savefig(temporary_path, dpi=110)


def _draw_co_occurrence(matrix: np.ndarray) -> Figure:
    figure = Figure(figsize=(5.6, 4.2), layout="constrained")
    axes = figure.subplots()
    titles = [TITLES[name].replace(" ", "\n", 1) for name in ERRORS]
    axes.imshow(matrix, cmap="Blues", vmin=0, vmax=100)
    axes.set_xticks(range(len(ERRORS)), titles)
    axes.set_yticks(range(len(ERRORS)), titles)
    axes.set(ylabel="Of the seconds with this error", xlabel="the percentage that also have this one")
    for (row, column), value in np.ndenumerate(matrix):
        text = "–" if np.isnan(value) else f"{value:.0f}"
        axes.text(column, row, text, ha="center", va="center", color="white" if value > 60 else "black")
    return figure
