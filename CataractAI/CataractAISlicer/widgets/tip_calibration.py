"""The tab that calibrates the tips of tracked tools."""

from typing import Any

import qt

from CataractAILib.core.constants import SIX_TOOLS, TITLES
from CataractAILib.errors import InputError
from CataractAILib.ipc.tasks import Task
from CataractAILib.tracking.calibrations import TipCalibration
from CataractAISlicer import application
from CataractAISlicer.logic.calibration import CalibrationLogic, CalibrationResult
from CataractAISlicer.logic.tool_calibration import MISSING_SLICER_IGT_MESSAGE
from CataractAISlicer.scene.nodes import list_linear_transforms
from CataractAISlicer.widgets import controls
from CataractAISlicer.widgets.pickers import SetupPicker
from CataractAISlicer.widgets.status_bar import StatusBar


class TipCalibrationTab:
    """Connects to PLUS, runs the pivot and spin calibration of the selected tool, and saves an accepted result."""

    def __init__(self, logic: CalibrationLogic, status_bar: StatusBar, setup_picker: SetupPicker) -> None:
        self._logic = logic
        self._status_bar = status_bar
        self._setup_picker = setup_picker
        self._connection_task: Task[None] | None = None
        self._calibration_task: Task[CalibrationResult] | None = None
        self._result: CalibrationResult | None = None
        self._calibration_transform: Any = None  # of the last attempt; None for the PLUS connection
        self._calibrations: dict[str, TipCalibration] = {}
        self._has_slicer_igt = application.create_pivot_calibration_logic() is not None
        self.addresses_edit = controls.create_line_edit(logic.workspace.settings.addresses, "host:port")
        self._connect_button = status_bar.create_button("Connect", self._toggle_connection)
        self._connection_label = controls.create_label(style="font-weight: bold")
        self._tool_table: controls.ValueTable[str] = controls.ValueTable(
            ["Tool", "Marker", "Tip", "Calibrated"], self._clear_result
        )
        self._transform_combo_box: controls.ValueComboBox[Any] = controls.ValueComboBox()
        self.countdown_spin_box = controls.create_spin_box(minimum=0, maximum=60, suffix=" s", value=5)
        self.duration_spin_box = controls.create_spin_box(minimum=1, maximum=60, suffix=" s", value=10)
        self._calibrate_button = status_bar.create_button("", self._toggle_calibration)
        self._restart_button = status_bar.create_button(
            "Start again", self._restart_calibration, "Repeat the pivot too"
        )
        self._instruction_label = controls.create_label(style="font-size: 15pt")
        self._progress_bar = controls.create_progress_bar()
        self._accept_button = controls.style_primary_button(status_bar.create_button("", self._save_result), "Accept")
        warnings = (
            [] if self._has_slicer_igt else [controls.create_label(MISSING_SLICER_IGT_MESSAGE, "font-weight: bold")]
        )
        self.widget = controls.create_column(
            *warnings,
            controls.create_field("PLUS", self.addresses_edit, self._connect_button),
            self._connection_label,
            self._tool_table.widget,
            controls.create_field("Poses", self._transform_combo_box.widget),
            controls.create_row(
                qt.QLabel("Countdown"), self.countdown_spin_box, qt.QLabel("Then move for"), self.duration_spin_box
            ),
            self._instruction_label,
            self._progress_bar,
            self._accept_button,
            self._calibrate_button,
            self._restart_button,
            add_stretch=True,
        )

    def reload(self) -> None:
        self._calibrations = self._logic.calibrations(self._setup_picker.value)
        self.refresh()
        self._tool_table.select(self._get_selected_tool())

    def refresh(self) -> None:
        visible_tools = self._logic.workspace.tool_nodes.visible_tools
        self._tool_table.set_rows(
            (tool, _format_tool_row(tool, self._calibrations.get(tool), is_visible=tool in visible_tools))
            for tool in SIX_TOOLS
        )
        transforms = [(node.GetName(), node) for node in list_linear_transforms()]
        self._transform_combo_box.set_items([("From the PLUS connection", None), *transforms])
        self._connect_button.setText("Disconnect" if _is_running(self._connection_task) else "Connect")
        connection_text = self._get_connection_text()
        self._connection_label.setText(connection_text)
        self._connection_label.setVisible(bool(connection_text))

        is_calibrating = _is_running(self._calibration_task)
        can_accept = self._result is not None and self._result.calibration is not None
        text = "Try again" if self._result else f"Calibrate: {TITLES[self._get_selected_tool()].lower()}"
        can_repeat_spin = self._get_repeatable_attempt() is not None
        if can_repeat_spin:
            text = "Try the spin again"
        self._restart_button.setVisible(can_repeat_spin and not is_calibrating)
        color = controls.WARNING_COLOR if is_calibrating or can_accept else controls.PRIMARY_COLOR
        controls.style_primary_button(self._calibrate_button, "Stop" if is_calibrating else text, color)
        self._calibrate_button.setEnabled(self._has_slicer_igt)
        self._accept_button.setVisible(can_accept)
        self._progress_bar.setVisible(is_calibrating)
        self._tool_table.widget.setEnabled(not is_calibrating)
        if self._calibration_task is not None and is_calibrating:
            progress = self._calibration_task.progress
            self._instruction_label.setText(progress.text)
            self._progress_bar.setValue(round(100 * (progress.fraction or 0)))

    def _get_selected_tool(self) -> str:
        return self._tool_table.value or SIX_TOOLS[0]

    def _get_connection_text(self) -> str:
        task = self._connection_task
        return task.progress.text if task is not None and not task.done else ""

    def _get_repeatable_attempt(self) -> CalibrationResult | None:
        """Return the last attempt if only its spin was rejected, and its transform is still the selected one."""
        if self._result is None or self._result.retained_pivot is None:
            return None
        return self._result if self._transform_combo_box.value is self._calibration_transform else None

    def _toggle_connection(self) -> None:
        if self._connection_task is not None and _is_running(self._connection_task):
            self._connection_task.cancel()
            return
        addresses = self.addresses_edit.text
        self._logic.workspace.update_settings(addresses=addresses)
        self._connection_task = self._logic.connect(addresses, self._setup_picker.value)
        self._status_bar.monitor_task(self._connection_task, show_progress=False)

    def _restart_calibration(self) -> None:
        self._clear_result()
        self._toggle_calibration()

    def _toggle_calibration(self) -> None:
        self._result = self._get_repeatable_attempt()
        self._instruction_label.setText("")
        if self._calibration_task is not None and _is_running(self._calibration_task):
            self._calibration_task.cancel()
            return
        transform = self._transform_combo_box.value
        if transform is None and not _is_running(self._connection_task):
            raise InputError("Connect to PLUS first, or choose the transform that holds this tool's poses.")
        self._calibration_transform = transform
        timing = {"countdown_s": self.countdown_spin_box.value, "duration_s": self.duration_spin_box.value}
        if self._result is None:
            self._calibration_task = self._logic.calibrate(self._get_selected_tool(), transform, **timing)
        else:
            self._calibration_task = self._logic.repeat_spin(self._result, **timing)
        self._status_bar.monitor_task(self._calibration_task, self._show_result, show_progress=False)

    def _show_result(self, result: CalibrationResult) -> None:
        self._result = result
        lines = [
            f"{title} {'passed' if validation.accepted else 'refused'}. {validation.reason}"
            for title, validation in (("Pivot", result.pivot), ("Spin", result.spin))
            if validation is not None
        ]
        self._instruction_label.setText("\n".join(lines))

    def _clear_result(self) -> None:
        self._result = None
        self._instruction_label.setText("")

    def _save_result(self) -> None:
        if self._result is not None:
            self._logic.accept(self._result, self._setup_picker.value)
            self._clear_result()
            self.reload()
            uncalibrated_tools = (tool for tool in SIX_TOOLS if tool not in self._calibrations)
            self._tool_table.select(next(uncalibrated_tools, None))


def _is_running(task: Task[Any] | None) -> bool:
    return task is not None and not task.done


def _format_tool_row(tool: str, calibration: TipCalibration | None, *, is_visible: bool) -> list[str]:
    visibility = "● in view" if is_visible else "○ not seen"
    if calibration is None:
        return [TITLES[tool], visibility, "", "not yet"]
    tip_error = "" if calibration.pivot_rmse_mm is None else f"±{calibration.pivot_rmse_mm:.2f} mm"
    return [TITLES[tool], visibility, tip_error, f"✔ {(calibration.date or '')[:10]}"]
