"""The controls that select the setup and the video source."""

from collections.abc import Callable
from typing import Any

from CataractAILib.errors import InputError
from CataractAILib.ipc.tasks import Task
from CataractAISlicer.logic.base import BaseLogic
from CataractAISlicer.logic.guidance import GuidanceLogic
from CataractAISlicer.logic.source import Source
from CataractAISlicer.scene.nodes import list_user_nodes
from CataractAISlicer.widgets import controls, dialogs
from CataractAISlicer.widgets.status_bar import StatusBar

NO_SETUP_MESSAGE = "Choose or name the setup first."
_SOURCE_TITLES = {
    "plus": "PLUS server",
    "camera": "Camera or capture card",
    "file": "Video file",
    "volume": "Volume in the scene",
    "demo": "Simulated demo",
}


class SetupPicker:
    """Selects or adds a setup. The selection is stored in the settings, so all pickers share it."""

    def __init__(self, logic: BaseLogic, status_bar: StatusBar, on_change: Callable[[], object] = lambda: None) -> None:
        self._logic = logic
        self._on_change = on_change
        self._combo_box: controls.ValueComboBox[str] = controls.ValueComboBox(
            on_select=lambda: self._select_setup(self._combo_box.get_selected_value())
        )
        tooltip = "A setup names a rig: microscope, eye model and zoom. Scores and calibrations belong to one."
        self._combo_box.widget.setToolTip(tooltip)
        add_button = status_bar.create_button("New setup…", self._add_setup, tooltip)
        self.widget = controls.create_field("Setup", self._combo_box.widget, add_button)

    @property
    def value(self) -> str | None:
        return self._combo_box.value or None

    def require_value(self, message: str = NO_SETUP_MESSAGE) -> str:
        """Return the selected setup, or raise `InputError` with `message`."""
        if (setup := self.value) is None:
            raise InputError(message)
        return setup

    def reload(self) -> None:
        self._combo_box.set_items([("Not named", ""), *((name, name) for name in self._logic.store.setups.names())])
        self._combo_box.select(self._logic.workspace.settings.setup)

    def _add_setup(self) -> None:
        if name := dialogs.ask_text("A name for this microscope, eye model and zoom:"):
            self._select_setup(self._logic.store.setups.add(name))

    def _select_setup(self, setup: str) -> None:
        self._logic.workspace.update_settings(setup=setup)
        self.reload()
        self._on_change()


class SourcePicker:
    """Selects the kind of video source, its address or path, and the setup."""

    def __init__(self, logic: GuidanceLogic, status_bar: StatusBar) -> None:
        self._logic = logic
        self._setup_picker = SetupPicker(logic, status_bar)
        kinds = [(title, kind) for kind, title in _SOURCE_TITLES.items()]
        self._kind_combo_box = controls.ValueComboBox(kinds, self._show_selected_field)
        self.addresses_edit = controls.create_line_edit(placeholder="host:port, host:port")
        self._camera_edit = controls.create_line_edit(placeholder="0 for the first")
        self.file_edit = controls.create_line_edit()
        self._volume_combo_box: controls.ValueComboBox[Any] = controls.ValueComboBox()
        self._fields = {
            "plus": controls.create_field("Address", self.addresses_edit),
            "camera": controls.create_field("Camera", self._camera_edit),
            "file": controls.create_field("File", self.file_edit, status_bar.create_button("Browse…", self._browse)),
            "volume": controls.create_field("Volume", self._volume_combo_box.widget),
        }
        kind_field = controls.create_field("Video", self._kind_combo_box.widget)
        self.widget = controls.create_column(kind_field, *self._fields.values(), self._setup_picker.widget)
        self._loaded_settings: tuple[str, ...] = ()

    def reload(self) -> None:
        settings = self._logic.workspace.settings
        source_settings = (settings.source, settings.addresses, settings.camera)
        if source_settings != self._loaded_settings:  # otherwise keep the user's unsaved values
            self._loaded_settings = source_settings
            self._kind_combo_box.select(settings.source)
            self.addresses_edit.setText(settings.addresses)
            self._camera_edit.setText(settings.camera)
        self._setup_picker.reload()
        self._show_selected_field()

    def refresh(self) -> None:
        if self._kind_combo_box.value == "volume":
            volumes = list_user_nodes("vtkMRMLScalarVolumeNode")
            self._volume_combo_box.set_items((node.GetName(), node) for node in volumes)

    def start_trial(self, trainee: str | None = None, *, guidance: bool = True) -> Task[str]:
        """Store the selection in the settings, and start recording from it."""
        kind = self._kind_combo_box.get_selected_value()
        source = self._create_source(kind)
        self._logic.configure(source=kind, addresses=self.addresses_edit.text, camera=self._camera_edit.text)
        setup = None if kind == "demo" else self._setup_picker.value
        return self._logic.start(source, trainee, setup, guidance=guidance)

    def _create_source(self, kind: str) -> Source:
        match kind:
            case "plus":
                return Source.plus(self.addresses_edit.text)
            case "camera":
                return Source.camera(self._camera_edit.text.strip() or 0)
            case "file":
                return Source.file(self.file_edit.text.strip().strip('"'))
            case "volume":
                return Source.volume(self._volume_combo_box.value)
            case _:
                return Source.demo()

    def _show_selected_field(self) -> None:
        selected_kind = self._kind_combo_box.value
        for kind, field in self._fields.items():
            field.setVisible(kind == selected_kind)
        self._setup_picker.widget.setVisible(selected_kind != "demo")
        self.refresh()

    def _browse(self) -> None:
        if paths := dialogs.ask_files("Choose a video"):
            self.file_edit.setText(paths[0])
