"""The output of a command's result: as JSON, as indented text, and as an event for Slicer."""

import json
from collections.abc import Mapping
from typing import Annotated

import typer

from CataractAILib.ipc.event_channel import get_event_writer
from CataractAILib.ipc.protocol import ResultEvent

JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def emit_result(result: Mapping[str, object]) -> None:
    """Send the JSON-serializable `result` to Slicer, if Slicer started this command. Nothing is printed."""
    get_event_writer().write(ResultEvent(dict(result)))


def print_result(result: Mapping[str, object], as_json: bool) -> None:
    """Print `result` on stdout, and emit it as an event."""
    if as_json:
        typer.echo(json.dumps(result, allow_nan=False))
    else:
        _print_mapping(result, indent="")
    emit_result(result)


def _print_mapping(mapping: Mapping[str, object], indent: str) -> None:
    for key, value in mapping.items():
        if isinstance(value, Mapping):
            typer.echo(f"{indent}{key}:")
            _print_mapping(value, indent + "  ")
        elif value is not None:
            typer.echo(f"{indent}{key}: {_round_floats(value)}")


def _round_floats(value: object) -> object:
    if isinstance(value, list):
        return [_round_floats(item) for item in value]
    return round(value, 3) if isinstance(value, float) else value
