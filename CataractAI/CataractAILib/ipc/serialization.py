"""JSON encoding of the protocol's messages."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, get_args, get_origin, get_type_hints

_MESSAGE_TYPES: dict[str, type["Message"]] = {}


@dataclass(frozen=True)
class Message:
    """Base class of everything that one process sends to another.

    A subclass is a frozen dataclass with a unique name. Each field is a JSON value, a `Path`, a `Message`, or a list
    of one of those.
    """

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        _MESSAGE_TYPES[cls.__name__] = cls


def encode_message(message: Message) -> str:
    """Return `message` as one line of ASCII JSON."""
    return json.dumps(message, default=_encode_value)


def decode_message[MessageT: Message](text: str | bytes, expected_type: type[MessageT]) -> MessageT:
    """Return the message that `text` encodes.

    Raises:
        TypeError: The message is not an instance of `expected_type`, or its fields are not those of its class.
    """
    return _build_message(json.loads(text), expected_type)


def _encode_value(value: object) -> object:
    if isinstance(value, Message):
        return {"type": type(value).__name__, "fields": vars(value)}
    if isinstance(value, Path):
        return str(value)
    raise TypeError(f"a message field must be a JSON value, a Path or a Message, not {type(value).__name__}")


def _build_message[MessageT: Message](encoded: dict[str, Any], expected_type: type[MessageT]) -> MessageT:
    message_type = _MESSAGE_TYPES.get(encoded["type"])
    if message_type is None or not issubclass(message_type, expected_type):
        raise TypeError(f"expected a message of type {expected_type.__name__}, got {encoded['type']}")
    annotations = _get_field_annotations(encoded["type"])
    fields = {name: _decode_value(value, annotations.get(name)) for name, value in encoded["fields"].items()}
    return message_type(**fields)


def _decode_value(value: Any, annotation: Any) -> Any:
    value_type = get_origin(annotation) or annotation
    if value_type is Path:
        return Path(value)
    if value_type is list:
        (item_annotation,) = get_args(annotation)
        return [_decode_value(item, item_annotation) for item in value]
    if isinstance(value_type, type) and issubclass(value_type, Message):
        return _build_message(value, value_type)
    return value


@cache
def _get_field_annotations(type_name: str) -> dict[str, Any]:
    return get_type_hints(_MESSAGE_TYPES[type_name])
