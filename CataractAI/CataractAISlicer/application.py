"""The calls that need the Slicer application itself, and not only its scene."""

import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from types import TracebackType
from typing import Any, Literal

import qt
import slicer

from CataractAILib.errors import InputError
from CataractAILib.ipc.installation import get_code_directories
from CataractAILib.ipc.process import Interpreter
from CataractAISlicer.scene.video_view import SliceView

PYTHON_VARIABLE = "CATARACTAI_PYTHON"
_VIDEO_AND_3D_LAYOUT_ID = 7341
_VIDEO_AND_3D_LAYOUT_XML = """<layout type="horizontal" split="true">
 <item splitSize="700"><view class="vtkMRMLSliceNode" singletontag="Red"/></item>
 <item splitSize="300"><view class="vtkMRMLViewNode" singletontag="1"/></item>
</layout>"""
_LAYOUT_ID_BY_ARRANGEMENT = {
    "video": slicer.vtkMRMLLayoutNode.SlicerLayoutOneUpRedSliceView,
    "two videos": slicer.vtkMRMLLayoutNode.SlicerLayoutSideBySideView,
    "video and 3D": _VIDEO_AND_3D_LAYOUT_ID,
}

type ViewArrangement = Literal["video", "two videos", "video and 3D"]


def get_user_python_executable() -> str | None:
    """Return the interpreter in `CATARACTAI_PYTHON`, which already has the engine's packages, or None."""
    return os.environ.get(PYTHON_VARIABLE) or None


def resolve_interpreter() -> Interpreter:
    """Return the interpreter that runs the engine: the user's, or else PythonSlicer."""
    if executable := get_user_python_executable():
        return Interpreter(executable, slicer.util.startupEnvironment(), get_code_directories())
    if not (executable := shutil.which("PythonSlicer")):
        raise InputError(f"PythonSlicer was not found; set {PYTHON_VARIABLE} to a Python that has CataractAI.")
    return Interpreter(executable, dict(os.environ), get_code_directories())


def set_view_arrangement(arrangement: ViewArrangement) -> None:
    if (manager := slicer.app.layoutManager()) is None:
        return
    layout_node = manager.layoutLogic().GetLayoutNode()
    if not layout_node.IsLayoutDescription(_VIDEO_AND_3D_LAYOUT_ID):
        layout_node.AddLayoutDescription(_VIDEO_AND_3D_LAYOUT_ID, _VIDEO_AND_3D_LAYOUT_XML)
    manager.setLayout(_LAYOUT_ID_BY_ARRANGEMENT[arrangement])


def get_layout_id() -> int | None:
    """Return the ID of the current layout, or None if Slicer has no main window."""
    manager = slicer.app.layoutManager()
    return None if manager is None else manager.layoutLogic().GetLayoutNode().GetViewArrangement()


def restore_layout(layout_id: int) -> None:
    """Switch to `layout_id`, unless the user has already left the video layouts."""
    if get_layout_id() in _LAYOUT_ID_BY_ARRANGEMENT.values():
        slicer.app.layoutManager().setLayout(layout_id)


def get_slice_view(name: str) -> SliceView | None:
    """Return the slice view `name`, such as "Red", or None if Slicer has no main window."""
    if (manager := slicer.app.layoutManager()) is None:
        return None
    widget = manager.sliceWidget(name)
    view = widget.sliceView()
    renderer = view.renderWindow().GetRenderers().GetFirstRenderer()
    return SliceView(widget.sliceLogic(), renderer, view.cornerAnnotation(), view.scheduleRender, call_soon)


def call_soon(callback: Callable[[], None]) -> None:
    qt.QTimer.singleShot(0, callback)


def show_chart(chart: Any) -> None:
    if slicer.app.layoutManager() is not None:
        slicer.modules.plots.logic().ShowChartInLayout(chart)


def create_pivot_calibration_logic() -> Any:
    """Return a new instance, so that SlicerIGT's panel keeps its poses; None if SlicerIGT is not installed."""
    logic_class = getattr(slicer, "vtkSlicerPivotCalibrationLogic", None)
    return None if logic_class is None else logic_class()


def create_timer(interval_ms: int, on_timeout: Callable[[], None]) -> Any:
    timer = qt.QTimer()
    timer.setInterval(interval_ms)
    timer.connect("timeout()", on_timeout)
    return timer


def register_quit_callback(callback: Callable[[], None]) -> None:
    slicer.app.connect("aboutToQuit()", callback)


class _CloseEventFilter(qt.QObject):
    def __init__(self, on_close: Callable[[], None]) -> None:
        super().__init__()
        self._on_close = on_close

    def eventFilter(self, _watched: Any, event: Any) -> bool:  # noqa: N802
        if event.type() == qt.QEvent.Close:
            self._on_close()
        return False


def register_window_close_callback(callback: Callable[[], None]) -> Callable[[], None]:
    """Call `callback` before the main window checks for unsaved nodes. Return a function that unregisters it."""
    if (window := slicer.util.mainWindow()) is None:
        return lambda: None
    event_filter = _CloseEventFilter(callback)
    window.installEventFilter(event_filter)
    return lambda: window.removeEventFilter(event_filter)


def register_slot_error_callback(callback: Callable[[Exception], None]) -> Callable[[], None]:
    """Pass `callback` the exceptions that escape this package's slots. Return a function that unregisters it.

    PythonQt reports them through `sys.excepthook`. The previous hook still runs, so Slicer logs the traceback.
    """
    previous_hook = sys.excepthook
    is_registered = True

    def handle_exception(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        previous_hook(kind, error, traceback)
        slot_module = "" if traceback is None else traceback.tb_frame.f_globals.get("__name__", "")
        if is_registered and isinstance(error, Exception) and slot_module.startswith(f"{__package__}."):
            callback(error)

    def unregister() -> None:
        nonlocal is_registered
        is_registered = False  # a hook that was installed later may still call `handle_exception`
        if sys.excepthook is handle_exception:
            sys.excepthook = previous_hook

    sys.excepthook = handle_exception
    return unregister


def confirm(question: str) -> bool:
    """Ask for confirmation. `slicer.util.confirmOkCancelDisplay` would copy a trainee's name into Slicer's log."""
    box = qt.QMessageBox(slicer.util.mainWindow())
    box.setWindowTitle("CataractAI")
    box.setIcon(qt.QMessageBox.Question)
    box.setTextFormat(qt.Qt.PlainText)
    box.setText(question)
    box.addButton(qt.QMessageBox.Ok)
    box.setDefaultButton(box.addButton(qt.QMessageBox.Cancel))
    is_confirmed = box.exec_() == qt.QMessageBox.Ok
    box.deleteLater()
    return is_confirmed


def beep() -> None:
    qt.QApplication.beep()


def open_in_browser(path: Path) -> None:
    qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(path)))


def create_shortcut(key_sequence: str, on_press: Callable[[], None]) -> Any:
    shortcut = qt.QShortcut(slicer.util.mainWindow())
    shortcut.setKey(qt.QKeySequence(key_sequence))
    shortcut.setContext(qt.Qt.ApplicationShortcut)
    shortcut.setAutoRepeat(False)  # a foot switch that is held down counts as one press
    shortcut.connect("activated()", on_press)
    return shortcut


def enter_full_screen() -> Callable[[], None]:
    """Hide everything but the views, and return a function that restores exactly the widgets that were visible."""
    window = slicer.util.mainWindow()
    class_names = ("QToolBar", "QDockWidget", "QMenuBar", "QStatusBar", "qMRMLSliceControllerWidget")
    hidden_widgets = [widget for name in class_names for widget in window.findChildren(name) if widget.visible]
    restore_window_state = window.showMaximized if window.maximized else window.showNormal
    for widget in hidden_widgets:
        widget.hide()
    window.showFullScreen()

    def restore_window() -> None:
        for widget in hidden_widgets:
            widget.show()
        restore_window_state()

    return restore_window
