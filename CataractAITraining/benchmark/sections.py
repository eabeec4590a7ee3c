"""The benchmark's sections by name."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from CataractAITraining.benchmark import analysis, commands, live, store, training
from CataractAITraining.benchmark.context import BenchmarkContext
from CataractAITraining.benchmark.report import MeasurementRow, ReportRow


def _refer_to_script(workload: str, script_name: str, _context: BenchmarkContext) -> Iterator[MeasurementRow]:
    """Name the script that times Slicer's side. It needs the tests' fake application, which is not shipped."""
    yield MeasurementRow(workload, f"not measured here: in a checkout, run `python Testing/slicer/{script_name}`")


SECTIONS: dict[str, Callable[[BenchmarkContext], Iterator[ReportRow]]] = {
    "speed": analysis.measure_speed,
    "start": analysis.measure_startup,
    "live": live.measure_live_trial,
    "forecaster": live.measure_pixel_forecaster,
    "slicer": partial(_refer_to_script, "Slicer's GUI thread, our code for a frame", "benchmark_gui_thread.py"),
    "stored": store.measure_large_store,
    "training": training.measure_training_utilization,
    "memory": analysis.measure_memory,
    "commands": commands.measure_commands,
    "panels": partial(_refer_to_script, "Slicer's logic and panels", "benchmark_panels.py"),
}


def run_sections(context: BenchmarkContext, names: Sequence[str]) -> Iterator[ReportRow]:
    """Yield each row of the named sections as soon as it is measured."""
    for name in names:
        yield from SECTIONS[name](context)
