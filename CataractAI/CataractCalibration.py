"""Slicer module: tool calibration, and the check of a setup's video."""

from typing import Any

from slicer.ScriptedLoadableModule import ScriptedLoadableModule

from CataractAISlicer.description import set_module_metadata
from CataractAISlicer.logic.calibration import CalibrationLogic
from CataractAISlicer.selftest.runner import SelfTest
from CataractAISlicer.selftest.tracking_checks import TRACKING_CHECKS
from CataractAISlicer.selftest.trial_checks import CROP_CHECKS
from CataractAISlicer.widgets.calibration import CalibrationPanel
from CataractAISlicer.widgets.panel import PanelWidget

_HELP_TEXT = (
    "Finds the tip and shaft of each tracked tool by pivot and spin, with SlicerIGT. <b>Check my setup</b> measures "
    "how well tools are recognised in your own video, and adapts the model to it."
)


class CataractCalibration(ScriptedLoadableModule):
    """The module's entry in Slicer's module list."""

    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        set_module_metadata(parent, "CataractCalibration", _HELP_TEXT)


class CataractCalibrationLogic(CalibrationLogic):
    """The module's Python API, which docs/research/console.md documents."""


class CataractCalibrationWidget(PanelWidget):
    """The module's panel."""

    logic_type = CataractCalibrationLogic
    panel_type = CalibrationPanel


class CataractCalibrationTest(SelfTest):
    """The test that Slicer's Reload and Test button runs."""

    def runTest(self) -> None:  # noqa: N802
        self.run_checks(CataractCalibrationWidget, TRACKING_CHECKS | CROP_CHECKS)
