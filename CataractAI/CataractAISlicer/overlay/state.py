"""The state that one view displays, and its layout. Text and bars have bands beside the video, clear of the pupil."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING

from CataractAILib.core.constants import TARGET_DIAMETER_MM
from CataractAILib.records import Alert, FrameRecord, Interval, Point
from CataractAISlicer.overlay.drawing import Rectangle

if TYPE_CHECKING:
    from CataractAILib.domain.summary import ScoreEstimate

LAYER_TITLES = {
    "lens": "Lens outline",
    "centring": "Centring guide",
    "target": "Target ring",
    "tools": "Tools",
    "trails": "Tip trails",
    "risk": "Risk",
    "alerts": "Alerts",
    "steps": "Steps and timer",
    "scores": "Score estimates",
}
LABEL_BOXES_LAYER = "label_boxes"  # for correcting labels: boxes are drawn across the pupil, and without tips
LANE_HEIGHT = 26  # in layout units


class Lane(StrEnum):
    """A row of the timeline. The values are returned by a replay's `events()`; `bands` holds the displayed titles."""

    STEPS = "Steps"
    ERRORS = "Errors"
    ALERTS = "Alerts"
    MARKERS = "Markers"


@dataclass(frozen=True)
class Timeline:
    """A trial's duration in seconds, and its intervals by lane."""

    duration: float
    lanes: dict[Lane, Sequence[Interval]]


@dataclass(frozen=True)
class OverlayState:
    """Everything that is drawn over and around one frame."""

    layers: frozenset[str] = frozenset()
    record: FrameRecord | None = None
    time: float | None = None
    title: str = ""
    status: str = ""
    caption: str = ""  # drawn under the timer, where no alert replaces it
    notice: str = ""  # covers a frame that is stale
    notice_is_error: bool = False
    notice_lines: Sequence[str] = ()
    observed_steps: Sequence[str] = ()
    trails: Sequence[Sequence[Point]] = ()
    alerts: Sequence[Alert] = ()
    scores: Mapping[str, "ScoreEstimate"] = field(default_factory=dict)
    calibrated: bool = False
    names_checked: bool = False
    target_diameter_mm: float = TARGET_DIAMETER_MM
    timeline: Timeline | None = None

    def has_new_audible_alert(self, previous: "OverlayState") -> bool:
        """Return whether an alert began since `previous`, with forecasts calibrated and the alerts layer visible."""
        new_start_times = {alert.start for alert in self.alerts} - {alert.start for alert in previous.alerts}
        return bool(new_start_times) and self.calibrated and "alerts" in self.layers


@dataclass(frozen=True)
class OverlayLayout:
    """The areas of a view, in its pixels."""

    unit: float  # one pixel of a 720-line view; every size is a multiple of it, so text scales with the view
    header: Rectangle
    video: Rectangle
    footer: Rectangle
    sidebar: Rectangle


def compute_layout(state: OverlayState, width: int, height: int) -> OverlayLayout:
    """Divide a view of `width` × `height` pixels into the areas that `state` needs."""
    has_sidebar = bool(state.layers & {"risk", "scores"})
    unit = min(height / 720, width / (1120 if has_sidebar else 790))
    video_width = width - (330 * unit if has_sidebar else 0)
    video_top = 76 * unit
    footer_units = 60 if state.timeline is None else 22 + LANE_HEIGHT * len(state.timeline.lanes)
    video_bottom = height - footer_units * unit
    return OverlayLayout(
        unit,
        header=Rectangle(0, 0, video_width, video_top),
        video=Rectangle(0, video_top, video_width, video_bottom - video_top),
        footer=Rectangle(0, video_bottom, video_width, height - video_bottom),
        sidebar=Rectangle(video_width, 0, width - video_width, height),
    )
