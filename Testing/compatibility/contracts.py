"""Compare today's interface with the released one. Additions pass; removals and changes of type fail."""

import inspect
import json
from collections import defaultdict
from pathlib import Path

EXPECTED_DIRECTORY = Path(__file__).with_name("expected")
_JSON_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", list: "array", dict: "object"}
_POSITIONAL_KINDS = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def read_json(path):
    return json.loads(path.read_bytes())


def read_json_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def read_expected(name):
    return read_json(EXPECTED_DIRECTORY / f"{name}.json")


def infer_schema(documents):
    """Return {key path: JSON types other than null} over all `documents`. Array items have the path `key[]`."""
    schema = defaultdict(set)

    def visit(path, value):
        schema[path] |= set() if value is None else {_JSON_TYPES[type(value)]}
        if isinstance(value, dict):
            for key, item in value.items():
                visit(f"{path}.{key}", item)
        elif isinstance(value, list):
            for item in value:
                visit(f"{path}[]", item)

    for document in documents:
        visit("$", document)
    return {path: "|".join(sorted(names)) for path, names in schema.items()}


def find_schema_breaks(expected, actual):
    """List the paths of the schema `expected` that `actual` lacks or gives another type. A value may become null."""
    breaks = [f"{path}: missing" for path in expected if path not in actual]
    for path, types in expected.items():
        if types and actual.get(path) and not set(actual[path].split("|")) <= set(types.split("|")):
            breaks.append(f"{path}: expected {types}, got {actual[path]}")
    return breaks


def find_data_loss(expected, actual, path="$"):
    """List the values of the JSON document `expected` that `actual` lacks or changes. Objects may gain keys."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        losses = [f"{path}.{key}: missing" for key in expected if key not in actual]
        pairs = [(expected[key], actual[key], f"{path}.{key}") for key in expected if key in actual]
    elif isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        losses = []
        pairs = [(item, actual[index], f"{path}[{index}]") for index, item in enumerate(expected)]
    else:
        return [] if expected == actual else [f"{path}: expected {expected!r}, got {actual!r}"]
    return losses + [loss for pair in pairs for loss in find_data_loss(*pair)]


def find_signature_breaks(stub, function):
    """List the ways in which `function` rejects or reinterprets a call that is valid for `stub`.

    A parameter of `stub` before `/` fixes a position, one after `*` fixes a name, and any other fixes both.
    A default of `...` means that the parameter is optional, with any default.
    """
    actual = inspect.signature(function).parameters
    positional = [parameter for parameter in actual.values() if parameter.kind in _POSITIONAL_KINDS]
    breaks = []
    matched_names = set()
    for index, expected in enumerate(inspect.signature(stub).parameters.values()):
        parameter = _match_parameter(expected, index, actual, positional)
        if parameter is None:
            breaks.append(f"{expected.name}: removed, renamed or moved")
            continue
        matched_names.add(parameter.name)
        if expected.default is ...:
            breaks += [f"{expected.name}: now required"] if _is_required(parameter) else []
        elif expected.default is not expected.empty and parameter.default != expected.default:
            breaks.append(f"{expected.name}: expected the default {expected.default!r}, got {parameter.default!r}")
    added = [parameter for name, parameter in actual.items() if name not in matched_names]
    return breaks + [f"{parameter.name}: new and required" for parameter in added if _is_required(parameter)]


def _match_parameter(expected, index, actual, positional):
    if expected.kind in (expected.VAR_POSITIONAL, expected.VAR_KEYWORD):
        return next((parameter for parameter in actual.values() if parameter.kind == expected.kind), None)
    by_position = positional[index] if index < len(positional) else None
    if expected.kind == expected.POSITIONAL_ONLY:
        return by_position
    by_name = actual.get(expected.name)
    if by_name is None or by_name.kind == expected.POSITIONAL_ONLY:
        return None
    return by_name if expected.kind == expected.KEYWORD_ONLY or by_name is by_position else None


def _is_required(parameter):
    is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    return parameter.default is parameter.empty and not is_variadic
