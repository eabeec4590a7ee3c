"""Describe the commands of a console script as JSON, without importing the modules that define them."""

import enum
import types
import typing
from contextlib import suppress
from importlib.metadata import entry_points
from unittest import mock

import typer

PROGRAMS = ("cataractai", "cataractai-train")


def describe_commands():
    """Return {command line prefix: {"arguments": [...], "options": {flag: ...}}} for both programs."""
    return {name: description for program in PROGRAMS for name, description in _walk(program, _load_command(program))}


def _load_command(program):
    main = entry_points(group="console_scripts")[program].load()
    with (
        mock.patch.object(typer.Typer, "__call__", autospec=True, side_effect=SystemExit) as call,
        mock.patch("signal.signal"),
        suppress(SystemExit),
    ):
        main()
    return typer.main.get_command(call.call_args.args[0])


def _walk(name, command):
    subcommands = getattr(command, "commands", None)
    if subcommands is None or command.invoke_without_command:
        yield name, _describe_command(command)
    for subcommand_name, subcommand in (subcommands or {}).items():
        yield from _walk(f"{name} {subcommand_name}", subcommand)


def _describe_command(command):
    annotations = typing.get_type_hints(command.callback)
    arguments = []
    options = {}
    for parameter in command.params:
        description = _describe_parameter(parameter, annotations[parameter.name])
        if parameter.param_type_name == "argument":
            arguments.append(description)
        else:
            options |= dict.fromkeys(parameter.opts, description)
            options |= {flag: description | {"negates": True} for flag in parameter.secondary_opts}
    return {"arguments": arguments, "options": options}


def _describe_parameter(parameter, annotation):
    """Omit the fields that are None, and `required` and `repeatable` if they are False."""
    default = parameter.default.value if isinstance(parameter.default, enum.Enum) else parameter.default
    description = _describe_type(annotation) | {
        "default": default if isinstance(default, int | float | list | None) else str(default),
        "required": parameter.required or None,
        "repeatable": parameter.multiple or parameter.nargs == -1 or None,
        "value_count": parameter.nargs if parameter.nargs > 1 else None,
        "min": parameter.min,
        "max": parameter.max,
    }
    return {key: value for key, value in description.items() if value is not None}


def _describe_type(annotation):
    origin = typing.get_origin(annotation)
    if isinstance(annotation, typing.TypeAliasType):
        return _describe_type(annotation.__value__)
    if origin is typing.Literal:
        return {"type": "choice", "choices": list(typing.get_args(annotation))}
    if origin in (list, tuple, typing.Annotated, typing.Union, types.UnionType):
        return _describe_type(typing.get_args(annotation)[0])
    if issubclass(annotation, enum.Enum):
        return {"type": "choice", "choices": [member.value for member in annotation]}
    return {"type": annotation.__name__}
