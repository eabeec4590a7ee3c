"""The header (step, timer and alerts), the footer (checklist or timeline), and the notice that covers the video."""

import textwrap
from dataclasses import dataclass

from CataractAILib.core.constants import RISK_TITLES, STEPS, TITLES
from CataractAILib.domain.formatting import format_duration, format_error_title
from CataractAISlicer.formatting import capitalize_first_letter
from CataractAISlicer.overlay.drawing import (
    BACKGROUND,
    DARK_GRAY,
    GRAY,
    GREEN,
    PINK,
    SKY,
    TRANSLUCENT_BLACK,
    VERMILION,
    WHITE,
    YELLOW,
    Color,
    Drawing,
)
from CataractAISlicer.overlay.state import LANE_HEIGHT, Lane, OverlayLayout, OverlayState, Timeline

_LANE_TITLES = {Lane.STEPS: "Steps", Lane.ERRORS: "Errors", Lane.ALERTS: "Alerts", Lane.MARKERS: "Markers"}
_LANE_COLORS = {Lane.STEPS: SKY, Lane.ERRORS: VERMILION, Lane.ALERTS: YELLOW, Lane.MARKERS: PINK}


@dataclass(frozen=True)
class _Banner:
    title: str
    detail: str
    background_color: Color = BACKGROUND
    title_color: Color = WHITE
    detail_color: Color = GRAY


def draw_header(drawing: Drawing, state: OverlayState, layout: OverlayLayout) -> None:
    unit = layout.unit
    banner = _select_banner(state)
    detail = textwrap.shorten(banner.detail, 72, placeholder="...")
    drawing.add_box(*layout.header, banner.background_color)
    drawing.add_text(banner.title, 18 * unit, 27 * unit, 30 * unit, banner.title_color, bold=True)
    drawing.add_text(detail, 18 * unit, 59 * unit, 18 * unit, banner.detail_color)
    if state.time is None:
        return
    right = layout.header.width - 18 * unit
    timer_y = (27 if state.caption else 38) * unit
    timer = format_duration(state.time)
    drawing.add_text(timer, right, timer_y, 40 * unit, banner.title_color, align="right", bold=True)
    if state.caption:
        drawing.add_text(state.caption, right, 61 * unit, 18 * unit, banner.title_color, align="right", bold=True)


def draw_footer(drawing: Drawing, state: OverlayState, layout: OverlayLayout) -> None:
    drawing.add_box(*layout.footer, BACKGROUND)
    if state.timeline is not None:
        _draw_timeline(drawing, state.timeline, state.time or 0.0, layout)
    elif "steps" in state.layers:
        _draw_checklist(drawing, state, layout)


def draw_notice(drawing: Drawing, state: OverlayState, layout: OverlayLayout) -> None:
    unit = layout.unit
    video = layout.video
    lines = [line for text in state.notice_lines for line in textwrap.wrap(text, 68) or [""]]
    x = video.width / 2
    y = video.y + video.height / 2 - len(lines) * 15 * unit
    drawing.add_box(*video, TRANSLUCENT_BLACK)
    drawing.add_box(0, y - 38 * unit, video.width, 76 * unit, VERMILION if state.notice_is_error else DARK_GRAY)
    drawing.add_text(state.notice, x, y, 38 * unit, WHITE, align="center", bold=True)
    for index, line in enumerate(lines):
        drawing.add_text(line, x, y + (68 + 30 * index) * unit, 21 * unit, WHITE, align="center")


def _select_banner(state: OverlayState) -> _Banner:
    """Return the most urgent of: missing video, an active error, an alert, the current step, the state's title."""
    record = state.record
    if record is None:
        return _Banner(state.title, state.status)
    if record.missing_image is not None:  # shown in exams too, since it is a failure of the rig
        detail = "Nothing is measured until the video returns"
        return _Banner(TITLES[record.missing_image], detail, VERMILION, WHITE, WHITE)
    if "alerts" in state.layers and record.errors_now:
        title = format_error_title(record.errors_now[0], calibrated=state.calibrated)
        detail = "Happening now" + "".join(f", with {TITLES[error].lower()}" for error in record.errors_now[1:2])
        return _Banner(title, detail, VERMILION, WHITE, WHITE)
    if "alerts" in state.layers and state.alerts:
        alert = state.alerts[-1]
        detail = capitalize_first_letter(alert.cause) + ("" if state.calibrated else " (trained on simulation)")
        return _Banner(f"Risk of {RISK_TITLES[alert.error].lower()}", detail, YELLOW, BACKGROUND, BACKGROUND)
    if "steps" not in state.layers:
        return _Banner(state.title, state.status)
    title = "No eye in view" if record.lens is None else TITLES.get(record.step or "", state.title)
    return _Banner(title, state.status)


def _draw_checklist(drawing: Drawing, state: OverlayState, layout: OverlayLayout) -> None:
    unit = layout.unit
    cell_width = (layout.footer.width - 12 * unit) / len(STEPS)
    y = layout.footer.y + 11 * unit
    current_step = None if state.record is None else state.record.step
    for index, step in enumerate(STEPS):
        x = 12 * unit + index * cell_width
        is_current = step == current_step
        is_done = step in state.observed_steps and not is_current
        drawing.add_box(x, y, cell_width - 12 * unit, 38 * unit, SKY if is_current else DARK_GRAY)
        if is_done:
            drawing.add_box(x, y + 33 * unit, cell_width - 12 * unit, 5 * unit, GREEN)
        label = f"{TITLES[step]}: done" if is_done else f"{index + 1}  {TITLES[step]}"
        color = BACKGROUND if is_current else WHITE if is_done else GRAY
        center_x = x + cell_width / 2 - 6 * unit
        drawing.add_text(label, center_x, y + 18 * unit, 17 * unit, color, align="center", bold=is_current)


def _draw_timeline(drawing: Drawing, timeline: Timeline, time: float, layout: OverlayLayout) -> None:
    unit = layout.unit
    left = 90 * unit
    top = layout.footer.y + 13 * unit
    lane_width = layout.footer.width - left - 18 * unit
    pixels_per_second = lane_width / max(timeline.duration, 1e-3)
    for index, (lane, intervals) in enumerate(timeline.lanes.items()):
        y = top + LANE_HEIGHT * index * unit
        text_y = y + 11 * unit
        drawing.add_text(_LANE_TITLES[lane], 18 * unit, text_y, 15 * unit, GRAY)
        drawing.add_box(left, y, lane_width, 22 * unit, DARK_GRAY)
        for interval in intervals:
            x = left + interval.start * pixels_per_second
            width = (interval.end - interval.start) * pixels_per_second
            drawing.add_box(x, y, max(width - unit, 4 * unit), 22 * unit, _LANE_COLORS[lane])
            if lane == Lane.STEPS and width > 7.5 * unit * len(TITLES[interval.name]):
                drawing.add_text(TITLES[interval.name], x + width / 2, text_y, 14 * unit, BACKGROUND, align="center")
    cursor_height = (LANE_HEIGHT * len(timeline.lanes) + 8) * unit
    drawing.add_box(left + time * pixels_per_second - unit, top - 6 * unit, 3 * unit, cursor_height, WHITE)
