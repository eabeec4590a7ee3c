"""A simulated user of the panels, who can operate only the widgets that are visible and enabled."""

import time

import qt
import slicer
from PySide6 import QtCore, QtWidgets
from PySide6.QtTest import QTest

TIMEOUT_S = 180


class User:
    def __init__(self, application):
        self._window = application.window
        self.questions = []
        self.accepts_confirmations = True

    def wait_until(self, condition):
        deadline = time.monotonic() + TIMEOUT_S
        while not (result := condition()):
            assert not qt.slot_errors
            assert time.monotonic() < deadline, f"timed out; visible text: {self.get_visible_text()}"
            slicer.app.processEvents()
            time.sleep(0.01)
        return result

    def wait_for_text(self, text):
        self.wait_until(lambda: text in self.get_visible_text())

    def get_visible_text(self):
        labels = [widget.text() for widget in self._find_visible(QtWidgets.QLabel, QtWidgets.QAbstractButton)]
        pages = [widget.toPlainText() for widget in self._find_visible(QtWidgets.QTextBrowser)]
        rows = [
            " | ".join(tree.topLevelItem(row).text(index) for index in range(tree.columnCount()))
            for tree in self._find_visible(QtWidgets.QTreeWidget)
            for row in range(tree.topLevelItemCount())
        ]
        return "\n".join(labels + pages + rows)

    def click(self, text, answers=()):
        """`answers` are entered, in order, into the dialogs that open."""
        button = self.wait_until(lambda: self._find_button(text))
        self._run_and_answer_dialogs(
            answers, lambda: QTest.mouseClick(button, QtCore.Qt.LeftButton, pos=QtCore.QPoint(8, 8))
        )

    def trigger_menu_item(self, title, text, answers=()):
        actions = self.wait_until(lambda: self._find_button(title)).menu().actions()
        self._run_and_answer_dialogs(
            answers, next(action for action in actions if action.text().startswith(text)).trigger
        )

    def open_tab(self, title):
        for bar in self._find_visible(QtWidgets.QTabBar):
            for index in range(bar.count()):
                if bar.tabText(index) == title:
                    return QTest.mouseClick(bar, QtCore.Qt.LeftButton, pos=bar.tabRect(index).center())
        raise LookupError(title)

    def select_item(self, text):
        def find_match():
            boxes = self._find_visible(QtWidgets.QComboBox)
            return next(
                (box for box in boxes if box.isEnabled() and box.findText(text, QtCore.Qt.MatchContains) >= 0), None
            )

        box = self.wait_until(find_match)
        box.setCurrentIndex(box.findText(text, QtCore.Qt.MatchContains))
        box.activated.emit(box.currentIndex())

    def select_row(self, text):
        def find_match():
            for tree in self._find_visible(QtWidgets.QTreeWidget):
                for column in range(tree.columnCount()):
                    if items := tree.findItems(text, QtCore.Qt.MatchContains, column):
                        return tree, items[0]
            return None

        tree, item = self.wait_until(find_match)
        tree.scrollToItem(item)
        QTest.mouseClick(tree.viewport(), QtCore.Qt.LeftButton, pos=tree.visualItemRect(item).center())

    def enter_text(self, line_edit, text):
        assert line_edit.visible
        line_edit.real.setText(text)

    def press_key(self, key):
        self._window.activateWindow()
        slicer.app.processEvents()
        QTest.keyClick(self._window, getattr(QtCore.Qt, f"Key_{key}"))

    def _find_visible(self, *widget_types):
        slicer.app.processEvents()
        return [
            widget
            for widget_type in widget_types
            for widget in self._window.findChildren(widget_type)
            if widget.isVisible()
        ]

    def _find_button(self, text):
        buttons = self._find_visible(QtWidgets.QPushButton, QtWidgets.QCheckBox)
        return next((widget for widget in buttons if widget.text().startswith(text) and widget.isEnabled()), None)

    def _run_and_answer_dialogs(self, answers, action):
        remaining_answers = list(answers)

        def answer_dialog():
            if (dialog := QtWidgets.QApplication.activeModalWidget()) is None:
                return
            if isinstance(dialog, QtWidgets.QMessageBox):
                self.questions.append(dialog.text())
                dialog.button(
                    dialog.StandardButton.Ok if self.accepts_confirmations else dialog.StandardButton.Cancel
                ).click()
                return
            if not remaining_answers:
                qt.slot_errors.append(AssertionError(f"an unexpected dialog: {dialog.windowTitle()}"))
                dialog.reject()
                return
            if isinstance(dialog, QtWidgets.QFileDialog):
                dialog.findChild(QtWidgets.QLineEdit, "fileNameEdit").setText(str(remaining_answers.pop(0)))
            else:
                dialog.setTextValue(remaining_answers.pop(0))
            dialog.accept()

        timer = QtCore.QTimer(interval=10)
        timer.timeout.connect(answer_dialog)
        timer.start()
        action()
        timer.stop()
        assert not remaining_answers, self.get_visible_text()
