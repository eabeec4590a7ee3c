"""The "Check my setup" tab: confirm or correct frames, evaluate the detector on them, and fine-tune it."""

from collections.abc import Mapping
from typing import Any

from CataractAILib.core.constants import OTHER_TOOL, TITLES, TOOL_NAMES
from CataractAILib.ipc.protocol import FineTuningResult, SetupConfirmation
from CataractAISlicer.logic.calibration import CalibrationLogic
from CataractAISlicer.logic.frame_check import LENS, FrameCheck
from CataractAISlicer.widgets import controls
from CataractAISlicer.widgets.pickers import SetupPicker
from CataractAISlicer.widgets.status_bar import StatusBar

_OBJECT_TITLES = {name: TITLES[name] for name in TOOL_NAMES} | {OTHER_TOOL: "Another instrument", LENS: "Pupil"}
_METRIC_TITLES = {
    "tool_recall": "Tools found",
    "tool_precision": "Reported tools that were real",
    "tools_named": "Tools named rightly",
    "lens_good": "Pupils outlined well",
}


class SetupCheckTab:
    """Drives a `FrameCheck`, and the evaluation and fine-tuning that use its confirmed frames."""

    def __init__(self, logic: CalibrationLogic, status_bar: StatusBar, setup_picker: SetupPicker) -> None:
        self._logic = logic
        self._status_bar = status_bar
        self._setup_picker = setup_picker
        self.frame_check: FrameCheck | None = None

        self._count_combo_box = controls.ValueComboBox([("30 frames, to check", 30), ("80 frames, to fine-tune", 80)])
        self._resume_button = status_bar.create_button("Go on with the last frames", self._resume)
        pick_button = status_bar.create_button("Pick frames", self._pick_frames)
        self._pick_group = controls.create_column(
            controls.create_row(self._count_combo_box.widget, pick_button, stretch_index=0),
            self._resume_button,
            title="1. Take frames from this setup's trials",
        )

        self._object_table: controls.ValueTable[int] = controls.ValueTable(
            ["What is in this frame"], self._on_object_selected, visible_row_count=4
        )
        names = [(title, name) for name, title in _OBJECT_TITLES.items()]
        self._name_combo_box = controls.ValueComboBox(names, self._rename_object)
        self._progress_label = controls.create_label()
        remove_button = status_bar.create_button("Not there", self._remove_object)
        self._frame_group = controls.create_column(
            self._object_table.widget,
            controls.create_field("It is", self._name_combo_box.widget, remove_button),
            status_bar.create_button("Add something that was missed", self._add_object),
            controls.style_primary_button(status_bar.create_button("", self._confirm_frame), "This frame is right"),
            controls.create_row(
                status_bar.create_button("Back", lambda: self._move_by(-1)),
                self._progress_label,
                status_bar.create_button("Skip", lambda: self._move_by(1)),
                stretch_index=1,
            ),
            title="2. Confirm or correct each",
        )

        self._result_label = controls.create_label()
        self._result_group = controls.create_column(
            controls.create_row(
                status_bar.create_button("How often was it right?", self._evaluate),
                status_bar.create_button(
                    "Fine-tune on these frames", self._fine_tune, "Takes minutes, and needs PyTorch."
                ),
            ),
            self._result_label,
            title="Result",
        )
        self.widget = controls.create_column(
            controls.create_label("Advice names a tool only after you have seen the model name your tools rightly."),
            self._pick_group,
            self._frame_group,
            self._result_group,
            add_stretch=True,
        )

    def reload(self) -> None:
        setup = self._setup_picker.value
        has_frames = setup is not None and self._logic.store.setups.find_frames_directory(setup) is not None
        self._resume_button.setVisible(has_frames and not self._is_open())
        self._result_group.setVisible(has_frames)

    def refresh(self) -> None:
        if self._frame_group.isHidden() == self._is_open():
            self._frame_group.setVisible(self._is_open())
            self.reload()
        for group in (self._pick_group, self._frame_group, self._result_group):
            group.setEnabled(not self._status_bar.is_busy)

    def _is_open(self) -> bool:
        return self.frame_check is not None and not self.frame_check.view.is_closed

    def _pick_frames(self) -> None:
        task = self._logic.pick_frames(self._setup_picker.require_value(), self._count_combo_box.get_selected_value())
        self._status_bar.monitor_task(task, self._attach)

    def _resume(self) -> None:
        self._attach(self._logic.check_frames(self._setup_picker.require_value()))

    def _attach(self, frame_check: FrameCheck) -> None:
        self.frame_check = frame_check
        self._list_objects()

    def _list_objects(self, selected_index: int = 0) -> None:
        if (check := self.frame_check) is not None:
            titles = [_OBJECT_TITLES[labeled_object["name"]] for labeled_object in check.objects]
            self._object_table.set_rows((index, [title]) for index, title in enumerate(titles))
            self._object_table.select(selected_index)
            self._on_object_selected()
            self._progress_label.setText(f"{check.confirmed_count} of {len(check.frames)} confirmed")

    def _on_object_selected(self) -> None:
        if self.frame_check is not None and (index := self._object_table.value) is not None:
            self._name_combo_box.select(self.frame_check.objects[index]["name"])

    def _rename_object(self) -> None:
        if self.frame_check is not None and (index := self._object_table.value) is not None:
            self.frame_check.rename(index, self._name_combo_box.get_selected_value())
            self._list_objects(index)

    def _remove_object(self) -> None:
        if self.frame_check is not None and (index := self._object_table.value) is not None:
            self.frame_check.remove(index)
            self._list_objects()

    def _add_object(self) -> None:
        if self.frame_check is not None:
            self.frame_check.add(OTHER_TOOL)
            self._list_objects(len(self.frame_check.objects) - 1)

    def _confirm_frame(self) -> None:
        if self.frame_check is not None:
            self.frame_check.confirm()
            self._list_objects()
            if self.frame_check.confirmed_count == len(self.frame_check.frames):
                self._evaluate()

    def _move_by(self, frame_offset: int) -> None:
        if self.frame_check is not None:
            self.frame_check.show(self.frame_check.index + frame_offset)
            self._list_objects()

    def _evaluate(self) -> None:
        task = self._logic.confirm_setup(self._setup_picker.require_value())
        self._status_bar.monitor_task(task, self._show_confirmation)

    def _show_confirmation(self, result: SetupConfirmation) -> None:
        conclusion = "Tool names are now checked on this setup." if result["names_checked"] else result["reason"]
        self._result_label.setText("\n".join([*_format_evaluations(result["evaluation"]), "", conclusion or ""]))

    def _fine_tune(self) -> None:
        setup = self._setup_picker.require_value()
        task = self._logic.fine_tune(setup)
        self._status_bar.monitor_task(task, lambda result: self._show_fine_tuning_result(setup, result))

    def _show_fine_tuning_result(self, setup: str, result: FineTuningResult) -> None:
        conclusion = "It was no better, so the earlier model is kept."
        if result["improved"]:
            conclusion = "The new model is in use, and the trials were analysed again. "
            if "score_model" in result:
                conclusion += "The score model was fitted again. "
            if self._logic.store.setups.find_model(setup, "forecaster") is not None:
                conclusion += "Calibrate the forecasts again, in CataractTutor. "
            conclusion += result["reason"] or ""
        metric_lines = _format_evaluations(result["before"], result["after"])
        lines = ["On videos kept out of training, before → after:", *metric_lines, "", conclusion]
        self._result_label.setText("\n".join(lines))


def _format_evaluations(*evaluations: Mapping[str, Any]) -> list[str]:
    """Return a line for each metric, with its count and total in each of `evaluations`."""
    lines = []
    for metric, title in _METRIC_TITLES.items():
        ratios = [f"{evaluation[metric]['count']} of {evaluation[metric]['total']}" for evaluation in evaluations]
        lines.append(f"{title}: {' → '.join(ratios)}")
    return lines
