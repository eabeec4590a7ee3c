"""The rows of the result tables."""

import math
from collections.abc import Mapping

type TableRow = dict[str, str | float | None]  # cells by column name


def round_for_json(statistics: Mapping[str, float]) -> dict[str, float | None]:
    """Round each value to four decimals, and replace NaN and infinity with None."""
    return {name: round(value, 4) if math.isfinite(value) else None for name, value in statistics.items()}
