"""Validates stored JSON against its TypedDict. It imports pydantic, so it must not be called in Slicer's process."""

import json
import reprlib
from functools import cache
from typing import TYPE_CHECKING

from CataractAILib.errors import InputError

if TYPE_CHECKING:
    from pydantic import TypeAdapter


def validate_json_type(value: object, json_type: type, source: object) -> None:
    """Raise `InputError`, naming `source`, for the first key of `value` that does not match `json_type`.

    Numbers must be finite, and undeclared keys are allowed. `value` is not converted.
    """
    from pydantic import ValidationError

    try:
        _create_adapter(json_type).validate_json(json.dumps([value]), strict=True)
    except ValidationError as error:
        detail = error.errors()[0]
        key = ".".join(map(str, detail["loc"][1:])) or "the content"
        if detail["type"] == "missing":
            raise InputError(f"{source}: damaged (no {key})") from error
        raise InputError(f"{source}: damaged ({key} is {reprlib.repr(detail['input'])}: {detail['msg']})") from error


@cache
def _create_adapter(json_type: type) -> "TypeAdapter[object]":
    from pydantic import ConfigDict, TypeAdapter

    # An adapter for a TypedDict itself takes no configuration, but one for a list passes it down.
    return TypeAdapter(list[json_type], config=ConfigDict(allow_inf_nan=False))  # type: ignore[valid-type]
