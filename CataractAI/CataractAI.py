"""Slicer module: live guidance at the microscope."""

from typing import Any

from slicer.ScriptedLoadableModule import ScriptedLoadableModule

from CataractAISlicer.description import set_module_metadata
from CataractAISlicer.logic.guidance import GuidanceLogic
from CataractAISlicer.logic.source import Source
from CataractAISlicer.selftest.runner import SelfTest
from CataractAISlicer.selftest.scene_checks import SCENE_CHECKS
from CataractAISlicer.selftest.trial_checks import GUIDANCE_CHECKS
from CataractAISlicer.widgets.guidance import GuidancePanel
from CataractAISlicer.widgets.panel import PanelWidget

__all__ = ["CataractAILogic", "Source"]

_HELP_TEXT = (
    "Shows the microscope's video with the tracked eye and tools, forecasts of capsulorhexis errors and ICO-OSCAR "
    "estimates. Click <b>Try the demo</b>, or choose where your video comes from and click <b>Start</b>."
)


class CataractAI(ScriptedLoadableModule):
    """The module's entry in Slicer's module list."""

    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        set_module_metadata(parent, "CataractAI", _HELP_TEXT)


class CataractAILogic(GuidanceLogic):
    """The module's Python API, which docs/research/console.md documents."""


class CataractAIWidget(PanelWidget):
    """The module's panel."""

    logic_type = CataractAILogic
    panel_type = GuidancePanel


class CataractAITest(SelfTest):
    """The test that Slicer's Reload and Test button runs."""

    def runTest(self) -> None:  # noqa: N802
        self.run_checks(CataractAIWidget, SCENE_CHECKS | GUIDANCE_CHECKS)
