"""The results of one table row for each seed, read from the finished runs and tested against the row's reference."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from CataractAITraining.forecasting.pixels.metrics import compare_scores
from CataractAITraining.forecasting.pixels.results import AucComparison, AucRow
from CataractAITraining.forecasting.pixels.settings import PixelSettings
from CataractAITraining.forecasting.pixels.study.plan import Measurement, StudyRow
from CataractAITraining.forecasting.pixels.study.runs import InferenceCost, read_run_result, read_run_scores


@dataclass(frozen=True)
class SeedResult:
    """One table row's result for one seed."""

    seed: int
    overall: AucRow  # for any error
    class_aucs: dict[str, float | None]
    comparison: AucComparison | None  # against the row's reference, if that run has finished
    losses: dict[str, float]  # in the last epoch
    cost: InferenceCost

    def to_table_row(self, title: str) -> dict[str, object]:
        return {
            "row": title,
            "seed": self.seed,
            **{key: value for key, value in self.overall.items() if key != "class"},
            **self.class_aucs,
            **(self.comparison or {}),
            **{f"loss_{name}": float(f"{value:.3g}") for name, value in self.losses.items()},
            **self.cost,
        }


def read_seed_results(row: StudyRow, result_paths: Mapping[PixelSettings, Path]) -> list[SeedResult]:
    """Return the row's result for each finished seed, or under the paper's protocol for the best seed."""
    measurement = row.measurement
    seed_results = []
    for seed, path in _find_seed_paths(measurement, result_paths).items():
        result = read_run_result(path)
        auc_rows = result["auc"][measurement.name]
        by_class = {auc_row["class"]: auc_row for auc_row in auc_rows if auc_row["horizon"] == measurement.horizon}
        seed_results.append(
            SeedResult(
                seed=seed,
                overall=by_class["any"],
                class_aucs={name: auc_row["auc"] for name, auc_row in by_class.items() if name != "any"},
                comparison=_compare_with_reference(row, seed, path, result_paths),
                losses=result["epochs"][-1]["losses"],
                cost=result["cost"],
            )
        )
    return seed_results


def _find_seed_paths(measurement: Measurement, result_paths: Mapping[PixelSettings, Path]) -> dict[int, Path]:
    paths = {
        settings.seed: path
        for settings, path in result_paths.items()
        if replace(settings, seed=0) == measurement.settings
    }
    if measurement.settings.protocol == "sound" or not paths:
        return paths
    best_seed = max(paths, key=lambda seed: _read_selection_auc(paths[seed]))
    return {best_seed: paths[best_seed]}


def _read_selection_auc(path: Path) -> float:
    """Return the AUC by which the paper selects a seed: on the target videos if the run has one, else on validation."""
    by_set = read_run_result(path)["auc"]
    set_name = next((name for name in by_set if name not in ("validation", "test")), "validation")
    return by_set[set_name][0]["auc"] or 0.0


def _compare_with_reference(
    row: StudyRow, seed: int, path: Path, result_paths: Mapping[PixelSettings, Path]
) -> AucComparison | None:
    """Test against the reference run with the same seed, or under the paper's protocol against its best seed."""
    if row.reference is None or row.reference == row.measurement:
        return None
    reference_paths = _find_seed_paths(row.reference, result_paths)
    if row.measurement.settings.protocol == "sound":
        reference_path = reference_paths.get(seed)
    else:
        reference_path = next(iter(reference_paths.values()), None)
    if reference_path is None:
        return None
    labels, scores, videos = read_run_scores(path, row.measurement.name, row.measurement.horizon)
    _, reference_scores, _ = read_run_scores(reference_path, row.reference.name, row.reference.horizon)
    return compare_scores(labels, scores, reference_scores, videos)
