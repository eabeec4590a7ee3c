"""The section on the targets for a large trial store."""

from collections.abc import Iterator

from CataractAILib.store.trial_store import TrialStore
from CataractAITraining.benchmark.context import BenchmarkContext
from CataractAITraining.benchmark.report import MeasurementRow
from CataractAITraining.benchmark.synthetic_stores import create_store, write_graded_tables
from CataractAITraining.benchmark.timing import CATARACTAI, CATARACTAI_TRAIN, measure_process


def measure_large_store(context: BenchmarkContext) -> Iterator[MeasurementRow]:
    trial_count = 3 if context.toy else 1000
    root = create_store(context, trial_count).root
    rescore_s = measure_process(*CATARACTAI, "rescore", root / "trials", *context.model_options).seconds
    workload = f"`rescore` of {trial_count:,} trials, reports redrawn"
    yield MeasurementRow(workload, f"{rescore_s:.1f} s", "≤ 60 s", rescore_s <= 60)

    list_s = context.measure_median_seconds(lambda: TrialStore(root).trials(), repeat_count=5)
    yield MeasurementRow("Listing them", f"{list_s * 1000:.0f} ms", "≤ 0.2 s", list_s <= 0.2)

    graded_count = 15 if context.toy else 250
    options = (*write_graded_tables(context, graded_count), "--out", context.create_directory())
    evaluate_s = measure_process(*CATARACTAI_TRAIN, "skill", "evaluate", *options).seconds
    workload = f"`skill evaluate`, nested, of {graded_count} trials"
    yield MeasurementRow(workload, f"{evaluate_s:.1f} s", "≤ 30 s", evaluate_s <= 30)
