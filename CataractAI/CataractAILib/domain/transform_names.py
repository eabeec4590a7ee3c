"""Transform names in PLUS's form, `<Frame>To<Parent>`.

The names in `MARKER_NAMES` fit OpenIGTLink's limit of 20 bytes with either `TRACKER` or `REFERENCE` as the parent.
"""

import re

TRACKER = "Tracker"
REFERENCE = "Reference"
TIP = "Tip"  # appended to a marker's name, gives the frame of the tool's tip
REFERENCE_TO_TRACKER = f"{REFERENCE}To{TRACKER}"

MARKER_NAMES = {
    "forceps": "Forceps",
    "keratome_straight": "SideKnife",
    "viscoelastic_cannula": "Cannula",
    "cystotome": "Cystotome",
    "keratome_angled": "MainKnife",
    "capsulorhexis_forceps": "Rhexis",
}

_FRAME_TO_PARENT = re.compile(r"(.+?)To([A-Z].*)")


def build_transform_name(tool: str, parent: str = TRACKER) -> str:
    """Return the name of the transform from the marker of `tool` to `parent`."""
    return f"{MARKER_NAMES[tool]}To{parent}"


def split_transform_name(name: str) -> tuple[str, str]:
    """Return the frame and its parent. A bare name, as in a TDATA message, is relative to the tracker."""
    match = _FRAME_TO_PARENT.fullmatch(name)
    return (match[1], match[2]) if match else (name, TRACKER)


def sanitize_transform_name(device: str) -> str:
    """Convert a device name to the form that PLUS and Slicer accept in a sequence file."""
    return "To".join(split_transform_name(re.sub(r"\W", "_", device) or "Unnamed"))


def extract_transform_name(name: str) -> str:
    """Return the transform name inside a Slicer sequence name, such as Recording-CystotomeToTracker-Sequence."""
    return next((part for part in reversed(name.split("-")) if _FRAME_TO_PARENT.fullmatch(part)), name)


def find_tool_for_frame(frame: str) -> str | None:
    """Return the tool that a coordinate frame such as `Rhexis` or `CapsulorhexisForceps` names, ignoring case."""
    normalized_name = frame.replace("_", "").casefold()
    return next(
        (tool for tool, marker in MARKER_NAMES.items() if normalized_name in (marker.lower(), tool.replace("_", ""))),
        None,
    )
