"""The tab that sets, shows and clears a setup's crop: the microscope's image within the frame."""

from CataractAILib.records import Crop
from CataractAISlicer.logic.calibration import CalibrationLogic
from CataractAISlicer.logic.crop_editor import CropEditor
from CataractAISlicer.widgets import controls
from CataractAISlicer.widgets.pickers import NO_SETUP_MESSAGE, SetupPicker
from CataractAISlicer.widgets.status_bar import StatusBar

_MAX_PIXELS = 16384
_FIELD_TITLES = {"x": "Left", "y": "Top", "width": "Width", "height": "Height"}
_EMPTY_CROP: Crop = (0, 0, 0, 0)


class CropTab:
    """Edits a crop through four spin boxes, which stay in sync with the handles of an open `CropEditor`."""

    def __init__(self, logic: CalibrationLogic, status_bar: StatusBar, setup_picker: SetupPicker) -> None:
        self._logic = logic
        self._status_bar = status_bar
        self._setup_picker = setup_picker
        self.editor: CropEditor | None = None
        self.fields = {
            name: controls.create_spin_box(minimum=0, maximum=_MAX_PIXELS, suffix=" px") for name in _FIELD_TITLES
        }
        self._displayed_crop = _EMPTY_CROP
        self._loaded_state: tuple[str | None, Crop | None, Crop | None] | None = None
        self._summary_label = controls.create_label()
        self._clear_button = status_bar.create_button("Detect automatically", lambda: self._save_crop(None))
        save_button = status_bar.create_button("Use this crop", lambda: self._save_crop(self._read_fields()))
        self._crop_group = controls.create_column(
            *(controls.create_field(_FIELD_TITLES[name], field) for name, field in self.fields.items()),
            status_bar.create_button(
                "Show on the newest trial", self._open_editor, "Drag the box's corners on a frame."
            ),
            controls.create_row(save_button, self._clear_button),
            title="Crop",
        )
        introduction = controls.create_label(
            "Everything is measured within the microscope's image, without bars, side panels or a second view. "
            "Set a crop only if that image is detected wrongly. Changing it analyses the setup's trials again."
        )
        self.widget = controls.create_column(introduction, self._summary_label, self._crop_group, add_stretch=True)

    def reload(self) -> None:
        setup = self._setup_picker.value
        crop = None if setup is None else self._logic.get_crop(setup)
        detected_crop = None if setup is None else self._read_detected_crop(setup)
        if setup is None:
            self._summary_label.setText(NO_SETUP_MESSAGE)
        elif crop is not None:
            self._summary_label.setText(f"Cropped to {_format_crop(crop)}.")
        else:
            ending = f"; last {_format_crop(detected_crop)}." if detected_crop else "."
            self._summary_label.setText(f"Detected in each video{ending}")
        self._clear_button.setEnabled(crop is not None)
        state = (setup, crop, detected_crop)
        if state != self._loaded_state:  # otherwise keep the user's unsaved values
            self._loaded_state = state
            self._write_fields(crop or detected_crop or _EMPTY_CROP)
            if self._get_open_editor() is not None:
                self._logic.workspace.close_views()

    def refresh(self) -> None:
        self._crop_group.setEnabled(self._setup_picker.value is not None and not self._status_bar.is_busy)
        if (editor := self._get_open_editor()) is not None:
            if (crop := self._read_fields()) != self._displayed_crop:
                self._displayed_crop = crop
                editor.set_crop(crop)
            editor.refresh()

    def _get_open_editor(self) -> CropEditor | None:
        return None if self.editor is None or self.editor.view.is_closed else self.editor

    def _read_detected_crop(self, setup: str) -> Crop | None:
        if (record := self._logic.read_latest_record(setup)) is None:
            return None
        x0, y0, x1, y1 = map(round, record.image_bounds)
        return x0, y0, x1 - x0, y1 - y0

    def _read_fields(self) -> Crop:
        x, y, width, height = (field.value for field in self.fields.values())
        return x, y, width, height

    def _write_fields(self, crop: Crop) -> None:
        self._displayed_crop = crop
        for field, value in zip(self.fields.values(), crop, strict=True):
            field.setValue(value)

    def _open_editor(self) -> None:
        self.editor = self._logic.edit_crop(self._setup_picker.require_value(), self._read_fields(), self._write_fields)

    def _save_crop(self, crop: Crop | None) -> None:
        task = self._logic.set_crop(self._setup_picker.require_value(), crop)
        self._status_bar.monitor_task(task, lambda _: self.reload())


def _format_crop(crop: Crop) -> str:
    x, y, width, height = crop
    return f"{width}×{height} pixels at {x},{y}"
