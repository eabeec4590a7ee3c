"""A row of level buttons for each criterion, above the level descriptions of the criterion being graded."""

from collections.abc import Mapping
from functools import partial
from html import escape
from typing import Any

import qt

from CataractAILib.domain.rubric import Criterion, load_rubric
from CataractAISlicer.formatting import get_short_title
from CataractAISlicer.widgets import controls

_TITLE_STYLE = "QPushButton {{ border: none; text-align: left; font-weight: {} }}"
_LEVEL_STYLE = (
    f"QPushButton:checked {{ background: {controls.PRIMARY_COLOR}; "
    "color: white; font-weight: bold; border-radius: 3px }"
)


class RubricForm:
    """Edits `scores`, which maps a criterion's number to its level."""

    def __init__(self) -> None:
        self.scores: dict[str, int] = {}
        self.level_buttons: dict[tuple[str, int], Any] = {}
        self._title_buttons: dict[str, Any] = {}
        self._rubric = load_rubric()
        grid = qt.QWidget()
        layout = qt.QGridLayout(grid)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setVerticalSpacing(2)
        layout.setColumnStretch(0, 1)
        for row, criterion in enumerate(self._rubric.criteria):
            title = f"{criterion.number}. {get_short_title(criterion.number, criterion.title)}"
            title_button = controls.create_button(title, partial(self._show_levels, criterion), criterion.title)
            self._title_buttons[criterion.number] = title_button
            layout.addWidget(title_button, row, 0)
            for column, level in enumerate(self._rubric.levels, start=1):
                level_button = self._create_level_button(criterion, level)
                self.level_buttons[criterion.number, level] = level_button
                layout.addWidget(level_button, row, column)
        self._levels_browser = qt.QTextBrowser()
        self._levels_browser.setFixedHeight(11 * self._levels_browser.fontMetrics().height())
        self.widget = controls.create_column(grid, self._levels_browser)
        self.load({})

    def load(self, scores: Mapping[str, int]) -> None:
        """Set `scores`, and show the levels of the first criterion that has no score."""
        self.scores = dict(scores)
        for (number, level), button in self.level_buttons.items():
            button.setChecked(self.scores.get(number) == level)
        criteria = self._rubric.criteria
        unscored_criteria = (criterion for criterion in criteria if criterion.number not in self.scores)
        self._show_levels(next(unscored_criteria, criteria[-1]))

    def _create_level_button(self, criterion: Criterion, level: int) -> Any:
        on_click = partial(self._toggle_score, criterion, level)
        button = controls.create_button(str(level), on_click, self._format_level(criterion, level))
        button.setCheckable(True)
        button.setFixedSize(44, 24)
        button.setStyleSheet(_LEVEL_STYLE)
        return button

    def _toggle_score(self, criterion: Criterion, level: int) -> None:
        """Set the criterion's score to `level` or, if it has that score, leave the criterion not assessed."""
        scores = dict(self.scores)
        if scores.pop(criterion.number, None) != level:
            scores[criterion.number] = level
        self.load(scores)

    def _show_levels(self, criterion: Criterion) -> None:
        for number, button in self._title_buttons.items():
            button.setStyleSheet(_TITLE_STYLE.format("bold" if number == criterion.number else "normal"))
        levels = "<br>".join(self._format_level(criterion, level) for level in self._rubric.levels)
        self._levels_browser.setHtml(f"<b>{escape(criterion.title)}</b><br>{levels}")

    def _format_level(self, criterion: Criterion, level: int) -> str:
        return f"<b>{level} {escape(self._rubric.levels[level])}.</b> {escape(criterion.descriptions.get(level, ''))}"
