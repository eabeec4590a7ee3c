"""The column beside the video: risk by error and horizon, and the score estimates with their intervals."""

import textwrap
from collections.abc import Mapping, Sequence
from statistics import mode

from CataractAILib.core.constants import HORIZONS_S, RISK_CLASSES, RISK_TITLES
from CataractAILib.domain.summary import ScoreEstimate
from CataractAILib.forecasting.risk_levels import get_risk_levels
from CataractAISlicer.formatting import get_short_title
from CataractAISlicer.overlay.drawing import (
    BACKGROUND,
    DARK_GRAY,
    GRAY,
    SKY,
    VERMILION,
    WHITE,
    YELLOW,
    Alignment,
    Color,
    Drawing,
)
from CataractAISlicer.overlay.state import OverlayLayout, OverlayState

_RISK_COLORS = {"low": SKY, "raised": YELLOW, "high": VERMILION}
_RISK_BAR_FRACTIONS = {"low": 0.15, "raised": 0.55, "high": 1.0}
_SCORE_LEVELS = (2, 3, 4, 5)
_CONTENT_WIDTH = 298
_RISK_SECTION_HEIGHT = 372


class Sidebar:
    """Draws the sidebar. Positions are in layout units, from its left margin and the top of the current section."""

    def __init__(self, drawing: Drawing, state: OverlayState, layout: OverlayLayout) -> None:
        self._drawing = drawing
        self._state = state
        self._layout = layout
        self._section_top = 0.0

    def draw(self) -> None:
        self._drawing.add_box(*self._layout.sidebar, BACKGROUND)
        if "risk" in self._state.layers:
            self._draw_risk()
            self._section_top += _RISK_SECTION_HEIGHT
        if "scores" in self._state.layers:
            self._draw_scores(self._state.scores)

    def _draw_risk(self) -> None:
        risk = None if self._state.record is None else self._state.record.risk
        self._draw_text("Risk ahead", 0, 26, 22, WHITE, bold=True)
        if risk is None:
            self._draw_paragraph("Forecasts appear during the capsulorhexis, while a tool is in the eye.", 58)
            return
        subtitle = "Calibrated on this setup" if self._state.calibrated else "Trained on simulation"
        self._draw_text(subtitle, _CONTENT_WIDTH, 28, 14, GRAY, align="right")
        for column, horizon in enumerate(HORIZONS_S):
            heading = f"{'' if column else 'in '}{horizon}-{horizon + 1} s"
            self._draw_text(heading, column * 60 + 28, 56, 14, GRAY, align="center")
        alerting_errors = [alert.error for alert in self._state.alerts]
        levels_by_horizon = [get_risk_levels(risk, alerting_errors, horizon) for horizon in HORIZONS_S]
        for row, error in enumerate(RISK_CLASSES):
            probabilities = [risk[str(horizon)][error] for horizon in HORIZONS_S]
            levels = [horizon_levels[error] for horizon_levels in levels_by_horizon]
            self._draw_risk_row(error, probabilities, levels, 84 + row * 57)

    def _draw_risk_row(self, error: str, probabilities: Sequence[float], levels: Sequence[str], y: float) -> None:
        calibrated = self._state.calibrated
        is_imminent = levels[0] != "low"
        summary = levels[0] if is_imminent or set(levels) == {"low"} else "rises later"
        summary_color = YELLOW if is_imminent else GRAY
        self._draw_text(RISK_TITLES[error], 0, y, 18, WHITE, bold=is_imminent)
        self._draw_text(summary, _CONTENT_WIDTH, y, 18, summary_color, align="right", bold=is_imminent)
        for column, (probability, level) in enumerate(zip(probabilities, levels, strict=True)):
            x = column * 60
            bar_height = 27 * _RISK_BAR_FRACTIONS[level]
            self._draw_box(x, y + 13, 57, 27, DARK_GRAY)
            self._draw_box(x, y + 40 - bar_height, 8 if calibrated else 57, bar_height, _RISK_COLORS[level])
            if calibrated:
                self._draw_text(f"{probability:.0%}", x + 12, y + 27, 16, WHITE, bold=level != "low")

    def _draw_scores(self, scores: Mapping[str, ScoreEstimate]) -> None:
        is_provisional = any(estimate.get("provisional") for estimate in scores.values())
        subtitle = "Provisional estimates" if is_provisional else "Estimates"
        self._draw_text("ICO-OSCAR", 0, 26, 22, WHITE, bold=True)
        self._draw_text(subtitle, _CONTENT_WIDTH, 28, 14, GRAY, align="right")
        if all(estimate["score"] is None for estimate in scores.values()):
            reasons = [f"Withheld: {estimate['withheld']}." for estimate in scores.values()]
            self._draw_paragraph(mode(reasons) if reasons else "None yet.", 58)
            return
        for column, level in enumerate(_SCORE_LEVELS):
            self._draw_text(str(level), 195 + column * 22, 56, 14, GRAY, align="center")
        for row, (criterion_number, estimate) in enumerate(scores.items()):
            self._draw_score_row(criterion_number, estimate, 82 + row * 33)

    def _draw_score_row(self, criterion_number: str, estimate: ScoreEstimate, y: float) -> None:
        score = estimate["score"]
        title = get_short_title(criterion_number, estimate["title"])[:24]
        score_text = "-" if score is None else str(score)
        self._draw_text(title, 0, y, 17, GRAY if score is None else WHITE)
        self._draw_text(score_text, _CONTENT_WIDTH, y, 24, WHITE, align="right", bold=score is not None)
        self._draw_box(184, y - 3, 88, 6, DARK_GRAY)
        if score is not None:
            low_index = estimate["low"] - _SCORE_LEVELS[0]
            high_index = estimate["high"] - _SCORE_LEVELS[0]
            self._draw_box(184 + low_index * 22, y - 5, (high_index - low_index + 1) * 22, 10, SKY)
            self._draw_box(192 + (score - _SCORE_LEVELS[0]) * 22, y - 10, 6, 20, WHITE)

    def _draw_paragraph(self, text: str, y: float) -> None:
        for index, line in enumerate(textwrap.wrap(text, 36)):
            self._draw_text(line, 0, y + 23 * index, 17, GRAY)

    def _draw_text(
        self, text: str, x: float, y: float, size: float, color: Color, *, align: Alignment = "left", bold: bool = False
    ) -> None:
        self._drawing.add_text(text, *self._map_to_view(x, y), size * self._layout.unit, color, align=align, bold=bold)

    def _draw_box(self, x: float, y: float, width: float, height: float, color: Color) -> None:
        unit = self._layout.unit
        self._drawing.add_box(*self._map_to_view(x, y), width * unit, height * unit, color)

    def _map_to_view(self, x: float, y: float) -> tuple[float, float]:
        unit = self._layout.unit
        return self._layout.sidebar.x + (16 + x) * unit, (self._section_top + y) * unit
