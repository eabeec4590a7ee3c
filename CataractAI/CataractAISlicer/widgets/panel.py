"""The adapter between a panel and Slicer's scripted module widget."""

from collections.abc import Callable
from typing import Any, Protocol

from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget

from CataractAISlicer import application
from CataractAISlicer.logic.base import BaseLogic
from CataractAISlicer.widgets.status_bar import StatusBar
from CataractAISlicer.workspace import Workspace

_REFRESH_INTERVAL_MS = 150


class Panel(Protocol):
    """A module's panel, or one of its tabs."""

    widget: Any

    def reload(self) -> None:
        """Read the store and the settings again."""

    def refresh(self) -> None:
        """Update the widgets from state in memory. It runs on a timer, so it must be cheap."""


class PanelWidget(ScriptedLoadableModuleWidget):
    """A module widget that shows a `panel_type` over a `logic_type`, below a status bar."""

    logic_type: type[BaseLogic]
    panel_type: Callable[[Any, StatusBar], Any]
    workspace: Workspace | None = None  # Slicer passes no arguments; set this before `setup` to replace the default

    def setup(self) -> None:
        super().setup()
        self.logic = self.logic_type(self.workspace)
        self.status_bar = StatusBar()
        self.panel = self.panel_type(self.logic, self.status_bar)
        self.status_bar.after_action = self._refresh
        self.layout.addWidget(self.status_bar.widget)
        self.layout.addWidget(self.panel.widget)
        self._timer = application.create_timer(_REFRESH_INTERVAL_MS, self._refresh)
        self._unregister_error_callback: Callable[[], None] = lambda: None
        # Slicer calls `enter` neither after Reload, nor for a standalone widget, whose parent lacks `isEntered`.
        if getattr(self.parent, "isEntered", True):
            self.enter()

    def enter(self) -> None:
        self._unregister_error_callback()
        self._unregister_error_callback = application.register_slot_error_callback(self.status_bar.show_error)
        self._timer.start()
        self.status_bar.run_action(self.panel.reload)

    def exit(self) -> None:
        self._timer.stop()
        self._unregister_error_callback()
        self.logic.workspace.close_dismissible_views()

    def cleanup(self) -> None:
        self.exit()
        self.logic.workspace.close()

    def _refresh(self) -> None:
        if self.status_bar.refresh():
            self.panel.reload()
        self.panel.refresh()
