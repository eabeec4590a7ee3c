"""The error of the measured capsulorhexis geometry, relative to the simulator's ground truth."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypedDict

import numpy as np

from CataractAILib.metrics.capsulorhexis_geometry import GEOMETRY_TITLES, CapsulorhexisGeometry, measure_outline
from CataractAILib.metrics.tear_path import fit_outline
from CataractAITraining.simulator.operation import Operation

type GeometryPair = tuple[dict[str, float], dict[str, float]]  # the measured metrics (empty if none), and the true ones


def compute_true_geometry(operation: Operation) -> CapsulorhexisGeometry:
    edge = operation.tear_path[operation.circle_start_index :]
    outline = fit_outline(edge)
    if outline is None:
        raise ValueError("the simulated capsulorhexis was not finished")
    tilted_s = sum(error.end - error.start for error in operation.errors if error.name == "red_reflex")
    geometry = measure_outline(outline, round(operation.tissue_events["grasps"]) - 1, tilted_s)
    return replace(geometry, largest_radius_mm=float(np.abs(edge).max()))


class GeometryError(TypedDict):
    """The error of one geometry metric over a set of trials."""

    true_mean: float
    bias: float
    mean_absolute_error: float
    error_of_a_constant: float  # the mean absolute error of always predicting the true median


def measure_geometry_errors(pairs: Sequence[GeometryPair]) -> dict[str, int | GeometryError]:
    """Return the trial counts, and the error of each metric that was measured in at least one trial."""
    measured_count = sum(bool(measured) for measured, _ in pairs)
    results: dict[str, int | GeometryError] = {"trials": len(pairs), "with_a_sheet": measured_count}
    for name in GEOMETRY_TITLES:
        if value_pairs := [(measured[name], true[name]) for measured, true in pairs if name in measured]:
            measured_values, true_values = np.array(value_pairs, float).T
            results[name] = GeometryError(
                true_mean=true_values.mean(),
                bias=(measured_values - true_values).mean(),
                mean_absolute_error=np.abs(measured_values - true_values).mean(),
                error_of_a_constant=np.abs(true_values - np.median(true_values)).mean(),
            )
    return results
