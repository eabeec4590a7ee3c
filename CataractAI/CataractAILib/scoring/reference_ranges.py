"""The bundled ranges of routine surgery, which `cataractai-train ranges` computes."""

from functools import cache
from typing import TypedDict, cast

from CataractAILib.core.files import read_versioned_json
from CataractAILib.core.resources import get_resource_path

RANGES_FORMAT = 1


class ReferenceRange(TypedDict):
    """The distribution of one measurement, with one value per operation."""

    operation_count: int
    quartiles: list[float]
    limit: float  # a value above it is criticized
    left_out_above_limit: int  # the number of operations above the limit that the others give


class ReferenceRanges(TypedDict):
    """The contents of `Resources/Ranges/cataract-1k.json`."""

    format: int
    description: str
    credit: str
    excluded_operations: list[str]
    metrics: dict[str, ReferenceRange]  # by metric name; each has the definition of that metric
    phase_times_s: dict[str, ReferenceRange]  # by the dataset's phase name; tool exchanges are excluded


@cache
def load_reference_ranges() -> ReferenceRanges:
    """Return the bundled ranges."""
    return cast(ReferenceRanges, read_versioned_json(get_resource_path("Ranges", "cataract-1k.json"), RANGES_FORMAT))
