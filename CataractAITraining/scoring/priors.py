"""Resolves a table's columns to metric definitions, and selects those that score models use."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from CataractAILib.core.constants import OTHER_TOOL
from CataractAILib.metrics.catalog import METRIC_CATALOG, Metric
from CataractAILib.metrics.trial import get_metric_info
from CataractAITraining.datasets.class_names import map_classes

_PATH_OR_TIME = re.compile(r"(.*?)(?:(path_?length)|usage_?time)(.*)")


@cache
def resolve_metric(name: str) -> Metric:
    """Return the catalog's metric for `name`, which may be another lab's name for a path length or usage time."""
    metric = get_metric_info(name)
    parts = _PATH_OR_TIME.fullmatch(name)
    if name in METRIC_CATALOG or parts is None:
        return metric
    class_name = parts[1] or parts[3]
    catalog_name = f"{map_classes([class_name], {}).get(class_name)}_{'path_length' if parts[2] else 'usage_time'}"
    unknown_tool = Metric(name, "", "", "lower", "total", tool=OTHER_TOOL, robust=False)
    return replace(METRIC_CATALOG.get(catalog_name, unknown_tool), name=name, title=metric.title)


def filter_usable_metrics(names: Sequence[str]) -> list[str]:
    """Return the scored metrics, without those that depend on resolution and frame rate if robust ones exist."""
    metrics = [metric for metric in map(get_metric_info, names) if metric.scored]
    return [metric.name for metric in metrics if metric.robust or "tip_path_mm" not in names]
