"""Reads Perk Tutor's XML transform buffers: a `TransformRecorderLog` of transforms and messages, in any order."""

from pathlib import Path
from xml.etree import ElementTree

from CataractAILib.errors import InputError
from CataractAILib.formats.sequence.frame_fields import FrameFields

_ROOT_TAG = "TransformRecorderLog"


def read_transform_buffer(path: Path) -> FrameFields:
    """Return the buffer's transforms, each as a frame of its own. Messages are ignored."""
    try:
        root = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, LookupError, ValueError) as error:  # the last two: an unsupported encoding
        raise InputError(f"{path}: invalid XML ({error})") from error
    if root.tag != _ROOT_TAG:
        raise InputError(f"{path}: its root element is {root.tag}, expected Perk Tutor's {_ROOT_TAG}")
    fields = FrameFields()
    for index, element in enumerate(root.iterfind("log"), start=1):
        if element.get("type") != "transform":
            continue
        attributes = element.attrib
        try:
            timestamp = float(attributes["TimeStampSec"]) + float(attributes["TimeStampNSec"]) / 1e9
            fields.add_field(index, "Timestamp", str(timestamp))
            fields.add_field(index, f"{attributes['DeviceName']}Transform", attributes["transform"])
        except KeyError as error:
            raise InputError(f"{path}: log element {index} has no attribute {error}") from error
        except ValueError as error:
            raise InputError(f"{path}: log element {index}: {error}") from error
    if not fields.timestamps:
        raise InputError(f"{path}: holds no transforms")
    return fields
