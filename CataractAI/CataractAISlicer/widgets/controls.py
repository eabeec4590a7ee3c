"""The Qt controls and layouts that every panel uses. Text that a user entered is always displayed as plain text."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import qt

PRIMARY_COLOR = "#0067a3"
WARNING_COLOR = "#b34d00"
_PRIMARY_BUTTON_STYLE = """
    QPushButton {{ font: bold 15pt; padding: 9px; border-radius: 5px; color: white; background: {} }}
    QPushButton:disabled {{ background: #8a929c }}
"""


def create_label(text: str = "", style: str = "") -> Any:
    widget = qt.QLabel(text)
    widget.setTextFormat(qt.Qt.PlainText)
    widget.setWordWrap(True)
    widget.setStyleSheet(style)
    return widget


def create_button(text: str, on_click: Callable[[], object], tooltip: str = "") -> Any:
    widget = qt.QPushButton(text)
    widget.setToolTip(tooltip)
    widget.connect("clicked()", on_click)
    return widget


def style_primary_button(button: Any, text: str, color: str = PRIMARY_COLOR) -> Any:
    """Style `button` as the panel's primary action, and return it. It is restyled only when `text` changes."""
    if button.text != text or not button.styleSheet:
        button.setText(text)
        button.setStyleSheet(_PRIMARY_BUTTON_STYLE.format(color))
    return button


def create_check_box(text: str, *, checked: bool = False, on_change: Callable[[bool], object] = lambda _: None) -> Any:
    widget = qt.QCheckBox(text)
    widget.setChecked(checked)
    widget.connect("toggled(bool)", on_change)
    return widget


def create_line_edit(text: str = "", placeholder: str = "") -> Any:
    widget = qt.QLineEdit(text)
    widget.setPlaceholderText(placeholder)
    return widget


def create_spin_box(*, minimum: int, maximum: int, suffix: str, value: int = 0) -> Any:
    widget = qt.QSpinBox()
    widget.setRange(minimum, maximum)
    widget.setSuffix(suffix)
    widget.setValue(value)
    return widget


def create_progress_bar() -> Any:
    widget = qt.QProgressBar()
    widget.setTextVisible(False)
    return widget


def create_row(*widgets: Any, stretch_index: int | None = None) -> Any:
    """Lay out `widgets` horizontally. The one at `stretch_index` takes the remaining width."""
    container = qt.QWidget()
    layout = qt.QHBoxLayout(container)
    layout.setContentsMargins(0, 0, 0, 0)
    for index, widget in enumerate(widgets):
        layout.addWidget(widget, int(index == stretch_index))
    return container


def create_column(*widgets: Any, title: str = "", add_stretch: bool = False) -> Any:
    """Lay out `widgets` vertically, in a group box if there is a `title`. `add_stretch` aligns them to the top."""
    container = qt.QGroupBox(title) if title else qt.QWidget()
    layout = qt.QVBoxLayout(container)
    if not title and not add_stretch:
        layout.setContentsMargins(0, 0, 0, 0)
    for widget in widgets:
        layout.addWidget(widget)
    if add_stretch:
        layout.addStretch(1)
    return container


def create_field(title: str, *widgets: Any) -> Any:
    """Lay out a label with `title`, followed by `widgets`, of which the first stretches."""
    label = qt.QLabel(title)
    label.setMinimumWidth(64)
    return create_row(label, *widgets, stretch_index=1)


class ValueComboBox[T]:
    """A combo box of (label, value) items, which keeps its selected value when the items are replaced."""

    def __init__(self, items: Iterable[tuple[str, T]] = (), on_select: Callable[[], object] = lambda: None) -> None:
        self.widget = qt.QComboBox()
        self.widget.setSizeAdjustPolicy(qt.QComboBox.AdjustToMinimumContentsLengthWithIcon)
        self.widget.setMinimumContentsLength(10)
        self.widget.connect("activated(int)", lambda _: on_select())
        self._items: list[tuple[str, T]] = []
        self.set_items(items)

    @property
    def value(self) -> T | None:
        """The selected value, or None if there are no items."""
        return self.get_selected_value() if self._items else None

    def get_selected_value(self) -> T:
        """Return the selected value of a combo box that has items."""
        return self._items[self.widget.currentIndex][1]

    def select(self, value: T | None) -> None:
        """Select the item with `value`, or else the first."""
        indexes = (index for index, (_, item_value) in enumerate(self._items) if item_value == value)
        self.widget.setCurrentIndex(next(indexes, 0))

    def set_items(self, items: Iterable[tuple[str, T]]) -> None:
        selected_value = self.value
        items = list(items)
        if items != self._items:
            self._items = items
            self.widget.clear()
            self.widget.addItems([label for label, _ in items])
            self.select(selected_value)


class ValueTable[T]:
    """A table of (value, cells) rows, which keeps its selected value when the rows are replaced."""

    def __init__(
        self, headings: Sequence[str], on_select: Callable[[], object] = lambda: None, *, visible_row_count: int = 6
    ) -> None:
        self.widget = qt.QTreeWidget()
        self.widget.setHeaderLabels(list(headings))
        self.widget.setRootIsDecorated(False)
        self.widget.setUniformRowHeights(True)
        self.widget.setAlternatingRowColors(True)
        self.widget.setFixedHeight((visible_row_count + 2) * (self.widget.fontMetrics().height() + 2))
        self.widget.header().setMinimumSectionSize(30)
        self.widget.connect("itemSelectionChanged()", on_select)
        self._rows: list[tuple[T, Sequence[object]]] = []

    @property
    def value(self) -> T | None:
        """The selected row's value, or None if no row is selected."""
        selected_items = self.widget.selectedItems()
        return self._rows[self.widget.indexOfTopLevelItem(selected_items[0])][0] if selected_items else None

    def select(self, value: T | None) -> None:
        for index, (row_value, _) in enumerate(self._rows):
            if row_value == value:
                self.widget.setCurrentItem(self.widget.topLevelItem(index))

    def set_rows(self, rows: Iterable[tuple[T, Sequence[object]]]) -> None:
        """Replace the rows, without calling `on_select`."""
        selected_value = self.value
        rows = list(rows)
        if rows == self._rows and rows:
            return
        self.widget.blockSignals(True)
        self.widget.clear()
        self._rows = rows
        for _, cells in rows:
            item = qt.QTreeWidgetItem()
            for column, cell in enumerate(cells):
                item.setText(column, "" if cell is None else str(cell))
            self.widget.addTopLevelItem(item)
        self._resize_columns()
        self.select(selected_value)
        self.widget.blockSignals(False)

    def _resize_columns(self) -> None:
        last_column = self.widget.columnCount - 1
        self.widget.resizeColumnToContents(last_column)
        for column in range(last_column):
            self.widget.resizeColumnToContents(column)
            self.widget.setColumnWidth(column, self.widget.columnWidth(column) + 4)
