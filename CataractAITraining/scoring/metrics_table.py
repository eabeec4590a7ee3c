"""Computes a metrics table from existing boxes: frame records, the simulator's truth, or a Perk Lab table."""

from collections import Counter
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from CataractAILib.core.files import ensure_absent
from CataractAILib.core.jobs import map_jobs
from CataractAILib.core.tables import parse_numbers, read_table, write_table
from CataractAILib.domain.formatting import format_incomplete
from CataractAILib.errors import InputError
from CataractAILib.formats.trials_table import TrialRow, read_trials
from CataractAILib.metrics.trial import METRIC_VERSION, measure_records
from CataractAILib.records import FrameRecord, Region, ToolDetection, compute_box_center, read_records
from CataractAILib.scoring.stored_results import INCOMPLETE_COLUMN
from CataractAILib.tracking.tips import load_tips
from CataractAITraining.datasets.class_names import map_classes
from CataractAITraining.datasets.formats.perk_lab import read_perk_lab
from CataractAITraining.datasets.labels import LENS
from CataractAITraining.datasets.loading import LabelSet
from CataractAITraining.scoring.table_rows import TableRow

IMPORTED_PERCEPTION_ID = "imported boxes"  # so that a model fitted on them scores no analyzed trial


def write_metrics_table(
    trials_path: Path,
    output_path: Path,
    *,
    boxes_directory: Path | None = None,
    size: tuple[int, int] | None = None,
    jobs: int = 1,
    encoding: str | None = None,
) -> list[str]:
    """Write a row of metrics for each trial of `trials_path`, and return the distinct notices for the user.

    `boxes_directory` defaults to the directory of `trials_path`. A Perk Lab table needs its frames' `size`.
    """
    ensure_absent(output_path)
    measure_row = partial(
        _measure_trial, boxes_directory=boxes_directory or trials_path.parent, size=size, encoding=encoding
    )
    results = map_jobs(measure_row, read_trials(trials_path, encoding), jobs)
    write_table(output_path, [row for row, _ in results])
    return list(dict.fromkeys(notice for _, notices in results for notice in notices))


def _measure_trial(
    row: TrialRow, boxes_directory: Path, size: tuple[int, int] | None, encoding: str | None = None
) -> tuple[TableRow, list[str]]:
    """Return the trial's row of metrics, and the notices for the user."""
    start = row.start or 0
    end = row.end or float("inf")
    boxes, notices = _read_box_records(row.trial, boxes_directory, size, encoding)
    records = [record for record in boxes if start <= record.time <= end]
    tips = load_tips(row.poses, row.setup) if row.poses else {}
    measurement = measure_records(
        records, {tool: track.select_time_range(row.start, row.end) for tool, track in tips.items()}
    )
    if reason := format_incomplete(measurement.incomplete):
        notices = [*notices, f"{row.trial} is incomplete, so its totals are blank. {reason}."]
    labels = {"trial": row.trial, "participant": row.participant, "setup": row.setup}
    provenance: TableRow = {"perception": IMPORTED_PERCEPTION_ID, "metric_version": METRIC_VERSION}
    return {**labels, **provenance, INCOMPLETE_COLUMN: reason, **measurement.metrics}, notices


def _read_box_records(
    trial: str, boxes_directory: Path, size: tuple[int, int] | None, encoding: str | None
) -> tuple[Iterable[FrameRecord], list[str]]:
    names = (f"{trial}/frames.jsonl", f"{trial}/truth.jsonl", f"{trial}.jsonl", f"{trial}.csv", f"{trial}.xlsx")
    path = next((boxes_directory / name for name in names if (boxes_directory / name).is_file()), None)
    if path is None:
        raise InputError(f"{boxes_directory}: no boxes for trial {trial} (looked for {', '.join(names)})")
    return (read_records(path), []) if path.suffix == ".jsonl" else _read_perk_lab_records(path, size, encoding)


def _read_perk_lab_records(
    path: Path, size: tuple[int, int] | None, encoding: str | None
) -> tuple[list[FrameRecord], list[str]]:
    if size is None:
        raise InputError(f"{path}: does not record its frame size; give --size, such as --size 1280 720")
    frames = read_perk_lab(path, is_required=True, encoding=encoding)
    times = parse_numbers(read_table(path, ["time_recorded"], encoding=encoding), "time_recorded")
    if times.isna().any() or times.duplicated().any():
        raise InputError(
            f"{path}, row {(times.isna() | times.duplicated()).idxmax()}: time_recorded is blank or repeated"
        )
    if 2 * sum(not frame.objects for frame in frames) > len(frames):
        raise InputError(f"{path}: most frames are not labeled, so paths and usage times cannot be measured")
    origins = {item.name: item.origin for frame in frames for item in frame.objects}
    names = map_classes(origins, {})
    if unknown := sorted(origins.keys() - names.keys()):
        raise InputError(f"{origins[unknown[0]]}: unknown class {unknown[0]!r}")

    records = []
    for index, (time, frame) in enumerate(sorted(zip(times - times.min(), frames, strict=True))):
        boxes = {names[item.name]: item.box for item in frame.objects}
        lens = Region(boxes.pop(LENS), 1.0) if LENS in boxes else None
        tools = tuple(ToolDetection(name, box, compute_box_center(box), 1.0) for name, box in boxes.items())
        records.append(FrameRecord(index, time, *size, lens, tools))
    return records, LabelSet(classes=Counter(names.items())).list_notices()
