"""The panel of the CataractCalibration module."""

import qt

from CataractAISlicer.logic.calibration import CalibrationLogic
from CataractAISlicer.widgets import controls
from CataractAISlicer.widgets.crop import CropTab
from CataractAISlicer.widgets.pickers import SetupPicker
from CataractAISlicer.widgets.setup_check import SetupCheckTab
from CataractAISlicer.widgets.status_bar import StatusBar
from CataractAISlicer.widgets.tip_calibration import TipCalibrationTab


class CalibrationPanel:
    """A setup picker above the tabs for tool tips, the setup check and the crop."""

    def __init__(self, logic: CalibrationLogic, status_bar: StatusBar) -> None:
        self.setup_picker = SetupPicker(logic, status_bar, self.reload)
        self.tips_tab = TipCalibrationTab(logic, status_bar, self.setup_picker)
        self.setup_check_tab = SetupCheckTab(logic, status_bar, self.setup_picker)
        self.crop_tab = CropTab(logic, status_bar, self.setup_picker)
        tabs = qt.QTabWidget()
        tabs.addTab(self.tips_tab.widget, "Tool tips")
        tabs.addTab(self.setup_check_tab.widget, "Check my setup")
        tabs.addTab(self.crop_tab.widget, "Microscope image")
        self.widget = controls.create_column(self.setup_picker.widget, tabs)

    def reload(self) -> None:
        self.setup_picker.reload()
        self.tips_tab.reload()
        self.setup_check_tab.reload()
        self.crop_tab.reload()

    def refresh(self) -> None:
        self.tips_tab.refresh()
        self.setup_check_tab.refresh()
        self.crop_tab.refresh()
