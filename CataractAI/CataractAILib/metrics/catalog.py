"""The registry of metric definitions: each metric's title, unit, kind and scope."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

type BetterDirection = Literal["lower", "higher"] | None
# A total only increases during a trial; an average is valid at any time; an outcome only after its step has ended.
type MetricKind = Literal["total", "average", "outcome"]
type Metrics = Mapping[str, float | None]  # values by metric name; None where there is no value


@dataclass(frozen=True)
class Metric:
    """The definition of one metric."""

    name: str
    title: str
    unit: str
    better: BetterDirection = None
    kind: MetricKind = "average"
    step: str | None = None  # the only step in which it is measured
    tool: str | None = None  # the named tool that it measures
    robust: bool = True  # invariant to zoom, resolution and frame rate
    scored: bool = True  # a score model may use it as a feature


METRIC_CATALOG: dict[str, Metric] = {}


def register_metrics(*metrics: Metric) -> tuple[str, ...]:
    """Add `metrics` to `METRIC_CATALOG` and return their names."""
    METRIC_CATALOG.update({metric.name: metric for metric in metrics})
    return tuple(metric.name for metric in metrics)
