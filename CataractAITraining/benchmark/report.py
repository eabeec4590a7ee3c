"""The rows that sections yield, and their Markdown format."""

import platform
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib.metadata import version
from itertools import groupby
from pathlib import Path

from CataractAILib.core.jobs import get_cpu_count


@dataclass(frozen=True)
class MeasurementRow:
    """One measurement and, if it has a target, whether the target is met."""

    workload: str
    measured: str
    target: str = ""
    is_met: bool | None = None


@dataclass(frozen=True)
class ScalingRow:
    """The time of one feature on a small input, and on an input ten times as large."""

    workload: str
    small_input: str
    small_s: float
    large_s: float


type ReportRow = MeasurementRow | ScalingRow

_HEADINGS = {
    MeasurementRow: ("Work", "Measured", "Target", "Met"),
    ScalingRow: ("Work", "Small input", "Time", "At ten times the size"),
}


def format_report(rows: Iterable[ReportRow], *, toy: bool = False) -> Iterator[str]:
    """Yield a description of the machine, and then the lines of `format_tables`."""
    libraries = ", ".join(f"{name} {version(name)}" for name in ("onnxruntime", "av"))
    machine = f"{_read_processor_name()}, {get_cpu_count()} cores, {platform.system()}"
    yield f"{machine}, Python {platform.python_version()}, {libraries}."
    if toy:
        yield "Toy sizes: these figures mean nothing."
    yield from format_tables(rows, toy=toy)


def format_tables(rows: Iterable[ReportRow], *, toy: bool = False) -> Iterator[str]:
    """Yield Markdown lines as `rows` are measured: a table for each run of one type. `toy` leaves "Met" empty."""
    for row_type, table_rows in groupby(rows, key=type):
        headings = _HEADINGS[row_type]
        yield f"\n| {' | '.join(headings)} |\n{'|---' * len(headings)}|"
        for row in table_rows:
            yield f"| {' | '.join(_format_cells(row, toy=toy))} |"


def _format_cells(row: ReportRow, *, toy: bool) -> list[str]:
    if isinstance(row, ScalingRow):
        return [row.workload, row.small_input, _format_seconds(row.small_s), _format_seconds(row.large_s)]
    met = "" if row.is_met is None or toy else "yes" if row.is_met else "**no**"
    return [row.workload, row.measured, row.target, met]


def _format_seconds(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 0.1 else f"{seconds:.2f} s"


def _read_processor_name() -> str:
    cpu_info_path = Path("/proc/cpuinfo")
    match = re.search(r"model name\s*: (.+)", cpu_info_path.read_text()) if cpu_info_path.exists() else None
    return match[1] if match else platform.processor()
