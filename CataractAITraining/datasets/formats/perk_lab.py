"""Reads the Perk Lab's tables: one row per image, with its boxes as a Python literal."""

import ast
from pathlib import Path

from CataractAILib.core.tables import is_blank, log_ignored_columns, read_table
from CataractAILib.errors import InputError
from CataractAITraining.datasets.labels import UNKNOWN_SIZE, LabeledFrame, LabeledObject

_COLUMNS = ("filename", "tool_bounding_box")
_ALIASES = {"file_name": "filename", "label_title": "tool_bounding_box"}


def read_perk_lab(path: Path, *, is_required: bool, encoding: str | None = None) -> list[LabeledFrame]:
    """Return the table's frames. An unrelated table, such as one of scores, has none unless `is_required` is true."""
    try:
        table = read_table(path, _COLUMNS, _ALIASES, encoding)
    except InputError:
        if is_required or b"xmin" in path.read_bytes().replace(b"\0", b""):  # in UTF-16 too
            raise
        return []
    log_ignored_columns(table, (*_COLUMNS, "time_recorded"))
    return [
        LabeledFrame(Path(name), UNKNOWN_SIZE, _parse_objects(boxes, f"{path}, row {row}"), origin=f"{path}, row {row}")
        for row, name, boxes in table[list(_COLUMNS)].itertuples()
    ]


def _parse_objects(cell: str, origin: str) -> tuple[LabeledObject, ...]:
    try:
        return tuple(
            LabeledObject(
                str(box["class"]),
                (float(box["xmin"]), float(box["ymin"]), float(box["xmax"]), float(box["ymax"])),
                origin=origin,
            )
            for box in ([] if is_blank(cell) else ast.literal_eval(" ".join(cell.split())))
        )
    except (SyntaxError, ValueError, TypeError, KeyError, RecursionError, MemoryError) as error:
        raise InputError(f"{origin}: not a list of boxes, each with class, xmin, xmax, ymin and ymax") from error
