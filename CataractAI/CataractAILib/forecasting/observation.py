"""Converts a frame record to the eye's coordinate system, which is independent of zoom, framing and appearance.

Points are complex numbers, x + iy, with y down as in the image.
"""

import cmath
import math
from typing import NamedTuple

from CataractAILib.core.constants import CAPSULORHEXIS, CAPSULORHEXIS_TOOLS, LIMBUS_DIAMETER_MM, OTHER_TOOL
from CataractAILib.perception.steps import is_thin
from CataractAILib.records import Eye, FrameRecord, ToolDetection, compute_box_center


class Observation(NamedTuple):
    """The state of the eye and of the capsulorhexis tool in one frame."""

    center_mm: complex  # of the eye, relative to the image's center
    tilt_deg: complex | None
    red_reflex: float  # 0 from a detector that measures none
    tip_mm: complex | None = None  # of the capsulorhexis tool, relative to the lens's center
    shaft: complex = 0j  # unit vector from that tip toward the handle


def extract_observation(record: FrameRecord) -> Observation | None:
    """Return None if no lens is visible. The tip is set only for a capsulorhexis tool in the eye during that step."""
    eye = record.eye
    lens = record.lens
    if eye is None or lens is None:
        return None
    center_mm = (complex(*eye.centre) - complex(*record.image_center)) * eye.mm_per_pixel
    tilt_deg = None if eye.tilt_deg is None else complex(*eye.tilt_deg)
    observation = Observation(center_mm, tilt_deg, eye.red_reflex or 0.0)
    tools = [tool for tool in record.tools if record.step == CAPSULORHEXIS and _is_capsulorhexis_tool_in_eye(tool, eye)]
    if not tools:
        return observation
    tool = max(tools, key=lambda candidate: (candidate.name in CAPSULORHEXIS_TOOLS, candidate.confidence))
    tip_mm = (complex(*tool.tip) - complex(*lens.centre)) * eye.mm_per_pixel
    return observation._replace(tip_mm=tip_mm, shaft=_compute_shaft_direction(tool))


def to_clock_hour(direction: complex) -> int:
    """Return the hour, 1 to 12, of `direction` on a clock face over the image."""
    return round(math.degrees(cmath.phase(direction)) / 30 + 2) % 12 + 1


def _is_capsulorhexis_tool_in_eye(tool: ToolDetection, eye: Eye) -> bool:
    is_suited = tool.name in CAPSULORHEXIS_TOOLS or (tool.name == OTHER_TOOL and is_thin(tool, eye))
    return is_suited and math.hypot(*eye.to_mm(tool.tip)) < LIMBUS_DIAMETER_MM / 2


def _compute_shaft_direction(tool: ToolDetection) -> complex:
    if tool.heading_deg is None:
        return cmath.rect(1, cmath.phase(complex(*compute_box_center(tool.box)) - complex(*tool.tip)))
    return -cmath.rect(1, math.radians(tool.heading_deg))
