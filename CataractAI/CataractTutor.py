"""Slicer module: trainee sessions, review and grading."""

from typing import Any

from slicer.ScriptedLoadableModule import ScriptedLoadableModule

from CataractAISlicer.description import set_module_metadata
from CataractAISlicer.logic.source import Source
from CataractAISlicer.logic.tutor import TutorLogic
from CataractAISlicer.selftest.runner import SelfTest
from CataractAISlicer.selftest.trial_checks import TUTOR_CHECKS
from CataractAISlicer.widgets.panel import PanelWidget
from CataractAISlicer.widgets.tutor.panel import TutorPanel

__all__ = ["CataractTutorLogic", "Source"]

_HELP_TEXT = (
    "Records a trainee's trials and gives feedback. Instructors replay them, grade them blind on the ICO-OSCAR "
    "rubric, and fit their own site's score model from those grades."
)


class CataractTutor(ScriptedLoadableModule):
    """The module's entry in Slicer's module list."""

    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        set_module_metadata(parent, "CataractTutor", _HELP_TEXT)


class CataractTutorLogic(TutorLogic):
    """The module's Python API, which docs/research/console.md documents."""


class CataractTutorWidget(PanelWidget):
    """The module's panel."""

    logic_type = CataractTutorLogic
    panel_type = TutorPanel

    def enter(self) -> None:
        super().enter()
        self.panel.session_tab.enable_shortcuts()

    def exit(self) -> None:
        super().exit()
        self.panel.session_tab.disable_shortcuts()


class CataractTutorTest(SelfTest):
    """The test that Slicer's Reload and Test button runs."""

    def runTest(self) -> None:  # noqa: N802
        self.run_checks(CataractTutorWidget, TUTOR_CHECKS)
