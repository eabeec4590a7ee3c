"""The actions of the Import menu: videos, a directory, a trials table, or a sequence in the scene."""

from collections.abc import Callable
from typing import NamedTuple

from CataractAILib.domain.store_results import ImportResult
from CataractAILib.errors import InputError
from CataractAISlicer.formatting import format_count
from CataractAISlicer.logic.tutor import TutorLogic
from CataractAISlicer.scene.nodes import list_user_nodes
from CataractAISlicer.widgets import dialogs
from CataractAISlicer.widgets.status_bar import StatusBar

TRAINEE_QUESTION = "Whose is it?"
_ENCODED_TABLE_TITLE = "A table in another encoding…"
_ENCODING_TITLES = {  # the encodings of Excel's plain CSV, which depend on the language of Windows
    "cp1252": "Western European (Windows-1252)",
    "cp1250": "Central European (Windows-1250)",
    "cp1251": "Cyrillic (Windows-1251)",
    "cp1253": "Greek (Windows-1253)",
    "cp1254": "Turkish (Windows-1254)",
    "cp1255": "Hebrew (Windows-1255)",
    "cp1256": "Arabic (Windows-1256)",
    "cp1257": "Baltic (Windows-1257)",
    "cp1258": "Vietnamese (Windows-1258)",
    "cp874": "Thai (Windows-874)",
    "cp932": "Japanese (Shift JIS)",
    "gb18030": "Chinese, simplified (GB 18030)",
    "cp950": "Chinese, traditional (Big5)",
    "cp949": "Korean (Windows-949)",
    "mac_roman": "Western European (Mac)",
    "utf-16": "Unicode text (UTF-16)",
}
_MAX_MESSAGE_LINES = 8

type MenuItem = tuple[str, Callable[[], object]]


class _TrialLabels(NamedTuple):
    trainee: str | None
    setup: str | None


class TrialImporter:
    """Asks what to import and for whom, and reports the result."""

    def __init__(self, logic: TutorLogic, status_bar: StatusBar) -> None:
        self._logic = logic
        self._status_bar = status_bar
        self.menu_items: list[MenuItem] = [
            ("Videos, or a trials table…", lambda: self._import_paths(dialogs.ask_files("Videos, or a trials table"))),
            ("A folder of videos…", self._import_directory),
            (_ENCODED_TABLE_TITLE, self._import_encoded_table),
            ("A sequence in the scene…", self._import_sequence),
        ]

    def _ask_labels(self, no_trainee_title: str) -> _TrialLabels | None:
        """Ask for the trainee and the setup, with the current setup first. Return None if the user cancels."""
        store = self._logic.store
        trainees: list[tuple[str, str | None]] = [(str(trainee), trainee.pseudonym) for trainee in store.trainees()]
        if (trainee := dialogs.ask_choice(TRAINEE_QUESTION, [(no_trainee_title, None), *trainees])) is None:
            return None
        current_setup = self._logic.workspace.settings.setup
        names = sorted(store.setups.names(), key=lambda name: name != current_setup)
        setups: list[tuple[str, str | None]] = [(name, name) for name in names]
        if (setup := dialogs.ask_choice("On which setup was it recorded?", [*setups, ("Not named", None)])) is None:
            return None
        return _TrialLabels(trainee.value, setup.value)

    def _import_paths(self, paths: list[str], encoding: str | None = None) -> None:
        if paths and (labels := self._ask_labels("No one yet, or as the table says")):
            task = self._logic.import_videos(paths, labels.trainee, labels.setup, encoding=encoding)
            self._status_bar.monitor_task(task, self._show_result)

    def _import_directory(self) -> None:
        if directory := dialogs.ask_directory("Videos"):
            self._import_paths([directory])

    def _import_encoded_table(self) -> None:
        paths = dialogs.ask_files("A trials table", "Text tables (*.csv *.tsv *.txt)")
        encodings = [(title, encoding) for encoding, title in _ENCODING_TITLES.items()]
        if paths and (encoding := dialogs.ask_choice("In which encoding was it saved?", encodings)):
            self._import_paths(paths, encoding.value)

    def _import_sequence(self) -> None:
        browsers = list_user_nodes("vtkMRMLSequenceBrowserNode")
        if not browsers:
            raise InputError("There is no sequence in the scene. Load the recording first, with File › Add Data.")
        items = [(f"{node.GetName()} ({node.GetID()})", node) for node in browsers]
        browser = dialogs.Selection(browsers[0]) if len(browsers) == 1 else dialogs.ask_choice("Which sequence?", items)
        if browser and (labels := self._ask_labels("No one yet")):
            task = self._logic.import_sequence(browser.value, labels.trainee, labels.setup)
            self._status_bar.monitor_task(task, lambda _: self._status_bar.show_message("Imported 1 trial."))

    def _show_result(self, result: ImportResult) -> None:
        lines = [f"Imported {format_count(len(result['trials']), 'trial')}."]
        if result["corrected"]:
            lines.append(f"Corrected {format_count(len(result['corrected']), 'trial')}.")
        if result["skipped"]:
            lines.append(f"Already here: {', '.join(_truncate(result['skipped']))}.")
        lines += result["failed"]
        if result["needs_encoding"]:
            lines.append(f"To name the encoding here, use Import › {_ENCODED_TABLE_TITLE}")
        lines += result["notes"]
        self._status_bar.show_message("\n".join(_truncate(lines)), is_error=bool(result["failed"]))
        if len(lines) > _MAX_MESSAGE_LINES:
            dialogs.show_text("\n".join(lines))


def _truncate(items: list[str]) -> list[str]:
    """Return the first `_MAX_MESSAGE_LINES` of `items`, and the count of the rest."""
    omitted_count = len(items) - _MAX_MESSAGE_LINES
    return items if omitted_count <= 0 else [*items[:_MAX_MESSAGE_LINES], f"and {omitted_count} more"]
