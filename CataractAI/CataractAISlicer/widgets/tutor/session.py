"""The Practise tab: a trainee starts, marks and stops a trial by button, key or foot switch, and reads the feedback."""

from collections.abc import Callable, Sequence
from typing import Any

import qt

from CataractAILib.core.constants import STEPS, TITLES
from CataractAILib.errors import InputError
from CataractAISlicer import application
from CataractAISlicer.logic.tutor import TutorLogic
from CataractAISlicer.widgets import controls, dialogs
from CataractAISlicer.widgets.feedback import FeedbackView
from CataractAISlicer.widgets.pickers import SourcePicker
from CataractAISlicer.widgets.start_button import StartButton
from CataractAISlicer.widgets.status_bar import StatusBar
from CataractAISlicer.widgets.trial_results import open_report


class SessionTab:
    """Records trials. A link in the feedback calls `replay_trial` with the trial's id and the link's time."""

    def __init__(self, logic: TutorLogic, status_bar: StatusBar, replay_trial: Callable[[str, float], None]) -> None:
        self._logic = logic
        self._status_bar = status_bar
        self._saved_trial_id = ""
        self._shortcuts: list[Any] = []
        self._restore_window: Callable[[], None] | None = None  # set while in full screen
        self._trainee_combo_box: controls.ValueComboBox[str | None] = controls.ValueComboBox(
            on_select=self._clear_feedback
        )
        self.source_picker = SourcePicker(logic, status_bar)
        self._exam_check_box = controls.create_check_box("Exam: show no guidance, and record that")
        self._start_button = StartButton(logic, status_bar, self._start_trial, self._on_saved)
        self._marker_button = status_bar.create_button(
            "", logic.mark, "Marks this moment, to find it again in the replay."
        )
        self._checklist_label = controls.create_label(style="font-size: 13pt")
        self._feedback_view = FeedbackView(
            lambda time: status_bar.run_action(lambda: replay_trial(self._saved_trial_id, time))
        )
        self._report_button = status_bar.create_button(
            "Open the full report", lambda: open_report(logic, self._saved_trial_id)
        )
        add_trainee_button = status_bar.create_button("New trainee…", self._add_trainee)
        self._options_section = controls.create_column(
            controls.create_field("Trainee", self._trainee_combo_box.widget, add_trainee_button),
            self.source_picker.widget,
            self._exam_check_box,
        )
        keys_group = controls.create_column(
            controls.create_row(
                qt.QLabel("Start, stop"),
                self._create_key_editor("start_key"),
                qt.QLabel("Marker"),
                self._create_key_editor("marker_key"),
            ),
            controls.create_label("To use a foot switch, click a box and press the switch."),
            title="Keys",
        )
        full_screen_button = status_bar.create_button("Full screen (Esc leaves)", self._enter_full_screen)
        self.widget = controls.create_column(
            self._options_section,
            self._start_button.widget,
            controls.create_row(self._marker_button, full_screen_button),
            self._checklist_label,
            self._feedback_view.widget,
            self._report_button,
            keys_group,
            add_stretch=True,
        )

    def reload(self) -> None:
        trainees = [(str(trainee), trainee.pseudonym) for trainee in self._logic.store.trainees()]
        self._trainee_combo_box.set_items([("Choose…", None), *trainees])
        self.source_picker.reload()
        if self._trainee_combo_box.value is None:
            self._clear_feedback()

    def refresh(self) -> None:
        workspace = self._logic.workspace
        session = workspace.live_session
        self.source_picker.refresh()
        self._start_button.refresh(workspace.settings.start_key)
        self._options_section.setEnabled(self._start_button.is_idle)
        self._marker_button.setText(f"Marker  ({workspace.settings.marker_key})")
        self._marker_button.setEnabled(workspace.is_recording)
        self._checklist_label.setVisible(session is not None and session.is_recording and session.guidance)
        if session is not None and session.is_recording:
            self._checklist_label.setText(_format_checklist(session.view.overlay_state.observed_steps))
        self._report_button.setVisible(bool(self._saved_trial_id))

    def enable_shortcuts(self) -> None:
        """Create the application-wide shortcuts from the settings, replacing any earlier ones."""
        self._remove_shortcuts()
        settings = self._logic.workspace.settings
        actions = {
            settings.start_key: self._on_start_key,
            settings.marker_key: self._status_bar.wrap_action(self._logic.mark),
        }
        if self._restore_window is not None:
            actions["Esc"] = self._exit_full_screen
        self._shortcuts = [application.create_shortcut(key, action) for key, action in actions.items()]

    def disable_shortcuts(self) -> None:
        """Remove the shortcuts. This also exits full screen, which could not be left without them."""
        self._exit_full_screen()
        self._remove_shortcuts()

    def _remove_shortcuts(self) -> None:
        for shortcut in self._shortcuts:
            shortcut.setEnabled(False)
            shortcut.deleteLater()
        self._shortcuts = []

    def _create_key_editor(self, setting: str) -> Any:
        editor = qt.QKeySequenceEdit()
        editor.setKeySequence(qt.QKeySequence(getattr(self._logic.workspace.settings, setting)))

        def save_key() -> None:
            if first_key := editor.keySequence.toString().split(", ")[0]:
                self._logic.configure(**{setting: first_key})
                self.enable_shortcuts()
            editor.clearFocus()  # otherwise the editor would keep consuming the key

        editor.connect("editingFinished()", save_key)
        return editor

    def _on_start_key(self) -> None:
        self._start_button.press()
        if self._status_bar.has_message:  # an error, which full screen would hide
            self._exit_full_screen()

    def _start_trial(self) -> None:
        if (trainee := self._trainee_combo_box.value) is None:
            raise InputError("Choose a trainee first.")
        self._clear_feedback()
        self.source_picker.start_trial(trainee, guidance=not self._exam_check_box.checked)

    def _clear_feedback(self) -> None:
        self._saved_trial_id = ""
        self._feedback_view.show(None)

    def _on_saved(self, trial_id: str) -> None:
        self._saved_trial_id = trial_id
        self._status_bar.run_action(lambda: self._feedback_view.show(self._logic.summary(trial_id)))

    def _add_trainee(self) -> None:
        if name := dialogs.ask_text("Name or study number. It stays on this computer; exports carry a pseudonym."):
            trainee = self._logic.store.add_trainee(name)
            self.reload()
            self._trainee_combo_box.select(trainee.pseudonym)
            self._clear_feedback()

    def _enter_full_screen(self) -> None:
        self._restore_window = self._restore_window or application.enter_full_screen()
        self.enable_shortcuts()

    def _exit_full_screen(self) -> None:
        if self._restore_window is not None:
            self._restore_window()
            self._restore_window = None
            self.enable_shortcuts()


def _format_checklist(observed_steps: Sequence[str]) -> str:
    *completed_steps, current_step = observed_steps or [""]
    lines = []
    for step in STEPS:
        symbol = "✔" if step in completed_steps else "▶" if step == current_step else "○"
        lines.append(f"{symbol}  {TITLES[step]}")
    return "\n".join(lines)
