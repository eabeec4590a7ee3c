"""Dialogs that ask for text, a choice or a path, and a window for long messages."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import qt
import slicer

TABLE_FILE_FILTER = "CSV (*.csv);;Excel (*.xlsx)"
_WINDOW_TITLE = "CataractAI"


@dataclass(frozen=True)
class Selection[T]:
    """The result of a dialog that was accepted. `value` may itself be None."""

    value: T


def ask_text(question: str, initial_text: str = "") -> str | None:
    """Return the text without surrounding whitespace, or None if the user cancels."""
    dialog = _create_input_dialog(question)
    dialog.setTextValue(initial_text)
    return dialog.textValue().strip() if dialog.exec_() else None


def ask_choice[T](question: str, items: Sequence[tuple[str, T]]) -> Selection[T] | None:
    """Offer (label, value) `items`, whose labels need not be unique. Return None if the user cancels."""
    dialog = _create_input_dialog(question)
    dialog.setComboBoxItems([label for label, _ in items])
    if not dialog.exec_():
        return None
    (combo_box,) = dialog.findChildren("QComboBox")
    return Selection(items[combo_box.currentIndex][1])


def ask_files(title: str, file_filter: str = "All files (*)") -> list[str]:
    """Return the paths of existing files; none if the user cancels."""
    return list(qt.QFileDialog.getOpenFileNames(None, title, "", file_filter))


def ask_directory(title: str) -> str:
    """Return the path of an existing directory, or "" if the user cancels."""
    return qt.QFileDialog.getExistingDirectory(None, title)


def ask_save_path(default_name: str, file_filter: str) -> str:
    """Return a path to write, or "" if the user cancels. The dialog itself confirms replacing an existing file."""
    return qt.QFileDialog.getSaveFileName(None, "Export", str(Path.home() / default_name), file_filter)


def show_text(text: str) -> None:
    """Open a scrollable window, for a message that is too long for the panel."""
    dialog = qt.QDialog(slicer.util.mainWindow())
    dialog.setWindowTitle(_WINDOW_TITLE)
    dialog.setAttribute(qt.Qt.WA_DeleteOnClose)
    viewer = qt.QTextBrowser()
    viewer.setPlainText(text)
    qt.QVBoxLayout(dialog).addWidget(viewer)
    dialog.resize(640, 420)
    dialog.show()


def _create_input_dialog(question: str) -> Any:
    dialog = qt.QInputDialog()
    dialog.setWindowTitle(_WINDOW_TITLE)
    dialog.setLabelText(question)
    return dialog
