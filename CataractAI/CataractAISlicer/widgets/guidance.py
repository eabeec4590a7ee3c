"""The panel of the CataractAI module."""

from functools import partial
from typing import Any

import qt

from CataractAISlicer import application
from CataractAISlicer.logic.guidance import GuidanceLogic
from CataractAISlicer.overlay.state import LAYER_TITLES
from CataractAISlicer.widgets import controls
from CataractAISlicer.widgets.pickers import SourcePicker
from CataractAISlicer.widgets.start_button import StartButton
from CataractAISlicer.widgets.status_bar import StatusBar
from CataractAISlicer.widgets.trial_results import open_report, plot_trial

_LAYER_COLUMN_COUNT = 3


class GuidancePanel:
    """Starts and stops live guidance, and sets its layers and options."""

    def __init__(self, logic: GuidanceLogic, status_bar: StatusBar) -> None:
        self._logic = logic
        self._saved_trial_id = ""
        self.source_picker = SourcePicker(logic, status_bar)
        self.start_button = StartButton(logic, status_bar, self.source_picker.start_trial, self._on_saved)
        self._demo_button = status_bar.create_button(
            "Try the demo", logic.start_demo, "Plays a simulated trial. It needs no equipment."
        )
        self._results_group = controls.create_column(
            controls.create_label("It is kept in CataractTutor, for replay and grading."),
            controls.create_row(
                status_bar.create_button("Open the report", lambda: open_report(logic, self._saved_trial_id)),
                status_bar.create_button("Plot it", lambda: plot_trial(logic, status_bar, self._saved_trial_id)),
            ),
            title="Trial saved",
        )
        self._results_group.hide()
        demo_label = controls.create_label("New here? See it work on a simulated eye.")
        self.widget = controls.create_column(
            controls.create_row(demo_label, self._demo_button, stretch_index=0),
            controls.create_column(self.source_picker.widget, title="Your microscope"),
            self.start_button.widget,
            self._results_group,
            self._create_layers_group(),
            self._create_options_group(),
            controls.create_label("For training and research. Not a medical device.", "font-style: italic"),
            add_stretch=True,
        )

    def reload(self) -> None:
        self.source_picker.reload()

    def refresh(self) -> None:
        self.source_picker.refresh()
        self.start_button.refresh()
        is_idle = self.start_button.is_idle
        self._demo_button.setEnabled(is_idle)
        self.source_picker.widget.setEnabled(is_idle)
        self._results_group.setVisible(bool(self._saved_trial_id) and is_idle)

    def _create_layers_group(self) -> Any:
        hidden_layers = self._logic.workspace.settings.hidden_layers
        group = qt.QGroupBox("Show")
        grid = qt.QGridLayout(group)
        for index, (layer, title) in enumerate(LAYER_TITLES.items()):
            on_change = partial(self._logic.show_layer, layer)
            check_box = controls.create_check_box(title, checked=layer not in hidden_layers, on_change=on_change)
            grid.addWidget(check_box, *divmod(index, _LAYER_COLUMN_COUNT))
        return group

    def _create_options_group(self) -> Any:
        settings = self._logic.workspace.settings
        diameter = self._create_setting_spin_box(
            "target_diameter_mm", minimum=3.0, maximum=7.0, step=0.25, suffix=" mm"
        )
        false_alert_rate = self._create_setting_spin_box(
            "false_alerts_per_minute", minimum=0.5, maximum=6.0, step=0.5, suffix=" a minute"
        )
        sound = controls.create_check_box(
            "Sound with alerts", checked=settings.sound, on_change=lambda checked: self._logic.configure(sound=checked)
        )
        view_3d = controls.create_check_box(
            "Tracked tools in a 3D view", checked=settings.show_3d, on_change=self._set_3d_view_visible
        )
        return controls.create_column(
            controls.create_row(controls.create_label("Target ring diameter"), diameter, stretch_index=0),
            controls.create_row(controls.create_label("False alerts allowed"), false_alert_rate, stretch_index=0),
            controls.create_row(sound, view_3d),
            controls.create_label(
                "Sound, percentages and the false-alert rate hold only once forecasts are calibrated on a setup."
            ),
            title="Options",
        )

    def _create_setting_spin_box(
        self, setting: str, *, minimum: float, maximum: float, step: float, suffix: str
    ) -> Any:
        spin_box = qt.QDoubleSpinBox()
        spin_box.setRange(minimum, maximum)
        spin_box.setSingleStep(step)
        spin_box.setSuffix(suffix)
        spin_box.setValue(getattr(self._logic.workspace.settings, setting))
        spin_box.connect("valueChanged(double)", lambda value: self._logic.configure(**{setting: value}))
        return spin_box

    def _set_3d_view_visible(self, visible: bool) -> None:
        self._logic.configure(show_3d=visible)
        application.set_view_arrangement("video and 3D" if visible else "video")

    def _on_saved(self, trial_id: str) -> None:
        self._saved_trial_id = trial_id
