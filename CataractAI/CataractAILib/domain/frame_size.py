"""Detection of a PLUS video stream whose frame size differs from its configuration.

If a device lacks the requested size, PLUS opens camera 0 at 640×480 and does not notify its clients. Our configuration
therefore puts the requested size into the stream's name, such as `Image_Size1280x720`.
"""

import re
from collections.abc import Iterable

from CataractAILib.domain.samples import StreamError

_PLUS_FALLBACK_SIZE = (640, 480)
_MESSAGE_PREFIX = "Video is "
_REMEDY = "Set a size that the device supports with `cataractai rig files --microscope-size`."


def format_size_frame_name(size: tuple[int, int]) -> str:
    """Return the name of the PLUS coordinate frame that declares `size`."""
    return f"Size{size[0]}x{size[1]}"


def find_frame_size_error(device: str, size: tuple[int, int]) -> StreamError | None:
    """Return an error if `size` differs from the size in the name `device`, or else if it is PLUS's fallback size."""
    prefix = f"{_MESSAGE_PREFIX}{size[0]}×{size[1]}"
    if match := re.search(r"_Size(\d{1,5})x(\d{1,5})$", device):
        if size != (int(match[1]), int(match[2])):
            return StreamError("wrong_size", f"{prefix}, not {match[1]}×{match[2]}: check the camera. {_REMEDY}")
    elif size == _PLUS_FALLBACK_SIZE:
        return StreamError("fallback_size", f"{prefix}, PLUS's fallback: check the camera. {_REMEDY}")
    return None


def find_frame_size_warning(problems: Iterable[str]) -> str | None:
    """Return the first sentence of the frame size error among a recording's `problems`, for a status line."""
    return next((problem.partition(". ")[0] for problem in problems if problem.startswith(_MESSAGE_PREFIX)), None)
