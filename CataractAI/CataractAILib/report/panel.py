"""The panel beside the annotated video: step, instruments, forecasts and alerts."""

import textwrap
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from CataractAILib.core.constants import RISK_TITLES, TITLES
from CataractAILib.domain.formatting import format_duration, format_error_title
from CataractAILib.domain.frame import Rgb
from CataractAILib.domain.summary import TrialSummary
from CataractAILib.forecasting.risk_levels import RiskLevel, get_risk_levels
from CataractAILib.records import FrameRecord
from CataractAILib.report.drawing import TOOL_COLOR, Color

PANEL_WIDTH = 368
_MARGIN = 22
_BACKGROUND_COLOR = (20, 27, 36)
_TEXT_COLOR = (240, 244, 248)
_MUTED_COLOR = (150, 163, 177)
_INACTIVE_COLOR = (48, 59, 72)
_LEVEL_STYLES = {"low": (1, _MUTED_COLOR), "raised": (2, (240, 175, 30)), "high": (3, (255, 110, 60))}


class RiskRow(NamedTuple):
    """The forecast for one risk class."""

    title: str
    level: RiskLevel
    text: str  # the percentage, or the level if the forecaster is not calibrated


@dataclass(frozen=True)
class PanelState:
    """The panel's content. It is hashable, so that an unchanged panel is not drawn again."""

    clock: str
    heading: str
    tools: tuple[str, ...]
    risks: tuple[RiskRow, ...]
    alert: tuple[str, str] | None  # title and cause
    errors_now: tuple[str, ...]
    caveats: tuple[str, ...]


def build_panel_state(record: FrameRecord, summary: TrialSummary) -> PanelState:
    """Return the panel's content at `record`. Percentages appear only if the forecaster is calibrated on the setup."""
    is_calibrated = summary["forecasts_calibrated"]
    alerts = [alert for alert in summary["alerts"] if alert["start"] <= record.time < alert["end"]]
    risks = []
    if record.risk:
        for name, level in get_risk_levels(record.risk, [alert["error"] for alert in alerts]).items():
            risks.append(RiskRow(RISK_TITLES[name], level, f"{record.risk['1'][name]:.0%}" if is_calibrated else level))
    if record.eye is None:
        heading = TITLES.get(record.missing_image or "", "No eye in view")
    else:
        heading = TITLES.get(record.step or "", "Eye in view")
    caveats = {
        "Forecasts trained on simulation.": not is_calibrated,
        "Tool names not checked on this setup.": not summary["names_checked"],
        "For training. Not a medical device.": True,
    }
    return PanelState(
        clock=format_duration(record.time),
        heading=heading,
        tools=tuple(TITLES[tool.name] for tool in record.tools[:3]),
        risks=tuple(risks),
        alert=(RISK_TITLES[alerts[0]["error"]], alerts[0]["cause"]) if alerts else None,
        errors_now=tuple(format_error_title(error, is_calibrated) for error in record.errors_now[:2]),
        caveats=tuple(text for text, applies in caveats.items() if applies),
    )


@lru_cache(maxsize=1)
def draw_panel(state: PanelState, height: int) -> Rgb:
    """Return the panel as an image that is `PANEL_WIDTH` wide."""
    image = Image.new("RGB", (PANEL_WIDTH, height), _BACKGROUND_COLOR)
    draw = ImageDraw.Draw(image)
    right = PANEL_WIDTH - _MARGIN

    def draw_text(
        text: str, y: int, size: int, color: Color = _TEXT_COLOR, x: int = _MARGIN, anchor: str = "ls"
    ) -> None:
        draw.text((x, y), text, color, _load_font(size), anchor)

    draw_text(state.heading, 52, 30)
    draw_text(state.clock, 52, 26, _MUTED_COLOR, right, "rs")
    draw_text("INSTRUMENTS", 104, 15, _MUTED_COLOR)
    for row, name in enumerate(state.tools):
        draw_text(name, 134 + 28 * row, 22, TOOL_COLOR)
    if state.risks:
        draw_text("RISK IN 1-2 S", 236, 15, _MUTED_COLOR)
    for row, (title, level, value) in enumerate(state.risks):
        y = 270 + 36 * row
        bar_count, color = _LEVEL_STYLES[level]
        draw_text(title, y, 21)
        draw_text(value, y, 21, color, right, "rs")
        for bar in range(3):
            left = right - 112 + 12 * bar
            draw.rectangle((left, y - 8 - 6 * bar, left + 8, y), color if bar < bar_count else _INACTIVE_COLOR)
    if state.alert is not None:
        draw.rounded_rectangle((_MARGIN - 8, 444, right + 8, 548), 8, _LEVEL_STYLES["raised"][1])
        draw_text(f"Alert: {state.alert[0].lower()}", 478, 25, _BACKGROUND_COLOR)
        for row, line in enumerate(textwrap.wrap(state.alert[1], 30)):
            draw_text(line, 508 + 25 * row, 21, _BACKGROUND_COLOR)
    for row, error in enumerate(state.errors_now):
        draw_text(f"Now: {error.lower()}", 586 + 30 * row, 22, _LEVEL_STYLES["high"][1])
    for row, caveat in enumerate(reversed(state.caveats)):
        draw_text(caveat, height - _MARGIN - 22 * row, 16, _MUTED_COLOR)
    return np.asarray(image)


@cache
def _load_font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
