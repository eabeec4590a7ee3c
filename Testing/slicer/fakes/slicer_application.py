"""The parts of the Slicer application that slicer-core lacks, around a real scene and real slice views.

Each has only the calls that the extension makes, named and shaped as in Slicer's source.
"""

import os
import sys
import tempfile
import types
import unittest

import qt
import slicer
import vtk
from PySide6 import QtCore, QtWidgets
from slicer_igt import PivotCalibrationLogic
from vtk.util.numpy_support import vtk_to_numpy

_LOGICS = {
    "Colors": "vtkMRMLColorLogic",
    "Volumes": "vtkSlicerVolumesLogic",
    "Sequences": "vtkSlicerSequencesLogic",
    "Markups": "vtkSlicerMarkupsLogic",
    "Tables": "vtkSlicerTablesLogic",
    "Plots": "vtkSlicerPlotsLogic",
}


class SliceWidget:
    """qMRMLSliceWidget and its qMRMLSliceView.

    As upstream, the view changes only after a render request: from `scheduleRender`, a resize, the slice logic or a
    displayable manager. Upstream merges requests and serves them on a timer; here they are served when a test reads.
    """

    def __init__(self, application_logic, name):
        self._renderer = vtk.vtkRenderer()
        self._window = vtk.vtkRenderWindow()
        self._annotation = vtk.vtkCornerAnnotation()
        self._window.SetOffScreenRendering(True)
        self._window.AddRenderer(self._renderer)
        self._interactor = vtk.vtkGenericRenderWindowInteractor()
        self._interactor.SetRenderWindow(self._window)
        self._logic = slicer.vtkMRMLSliceLogic()
        self._logic.SetMRMLApplicationLogic(application_logic)
        self._logic.SetMRMLScene(slicer.mrmlScene)
        application_logic.GetSliceLogics().AddItem(self._logic)
        self._logic.AddSliceNode(name).SetOrientation("Axial" if name == "Red" else "Sagittal")
        self.resize(1120, 720)
        self._managers = slicer.vtkMRMLDisplayableManagerGroup()
        self._managers.Initialize(slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance(), self._renderer)
        self._managers.SetMRMLDisplayableNode(self._logic.GetSliceNode())
        self._image = vtk.vtkActor2D(mapper=vtk.vtkImageMapper(color_window=255, color_level=127.5))
        self._image.GetProperty().SetDisplayLocationToBackground()
        self._renderer.AddViewProp(self._image)
        self.sliceLogic = lambda: self._logic
        self.sliceView = lambda: self
        self.renderWindow = lambda: self._window
        self.cornerAnnotation = lambda: self._annotation
        self._managers.AddObserver(vtk.vtkCommand.UpdateEvent, self.scheduleRender)
        self._logic.AddObserver(vtk.vtkCommand.ModifiedEvent, self.scheduleRender)

    def scheduleRender(self, *_):  # noqa: N802
        self._are_pixels_stale = True
        self._are_texts_stale = True

    def resize(self, width, height):
        self._window.SetSize(width, height)
        self._logic.ResizeSliceNode(width, height)
        self.scheduleRender()

    def read_pixels(self):
        """Return the RGB image of the last render."""
        slicer.app.processEvents()
        if self._are_pixels_stale:
            self._pixels = self._render()
            self._are_pixels_stale = False
        return self._pixels

    def get_texts(self):
        """Return the strings that were visible in the last render."""
        if self._are_texts_stale:
            actors = [prop for prop in self._renderer.GetViewProps() if prop.IsA("vtkTextActor")]
            self._texts = [actor.GetInput() for actor in actors if actor.GetVisibility()]
            self._are_texts_stale = False
        return self._texts

    def _render(self):
        connection = self._logic.GetImageDataConnection()
        self._image.SetVisibility(connection is not None)
        self._image.GetMapper().SetInputConnection(connection)
        self._window.Render()
        screenshot = vtk.vtkWindowToImageFilter(input=self._window, read_front_buffer=False, should_rerender=False)
        screenshot.Update()
        width, height = self._window.GetSize()
        return vtk_to_numpy(screenshot.GetOutput().GetPointData().GetScalars()).reshape(height, width, 3)[::-1].copy()


class LayoutManager:
    def __init__(self, application_logic):
        self._logic = slicer.vtkMRMLLayoutLogic()
        self.slice_widgets = {name: SliceWidget(application_logic, name) for name in ("Red", "Yellow")}
        self._logic.SetMRMLScene(slicer.mrmlScene)
        self.layoutLogic = lambda: self._logic
        self.setLayout = lambda layout_id: self._logic.GetLayoutNode().SetViewArrangement(layout_id)

    def sliceWidget(self, name):  # noqa: N802
        """Slicer makes a view only once a layout holds it."""
        return (
            self.slice_widgets[name]
            if f'"{name}"' in self._logic.GetLayoutNode().GetCurrentLayoutDescription()
            else None
        )


class ModuleFrame(QtWidgets.QWidget):
    """qSlicerScriptedLoadableModuleWidget."""

    isEntered = QtCore.Property(bool, lambda _: False)  # noqa: N815


class _Module:
    def __init__(self, parent):
        self.parent = parent


class _ModuleWidget:
    """With no `parent`, it creates a plain top-level widget, calls `setup` and shows it. Nothing calls `enter`."""

    def __init__(self, parent=None):
        self.parent = parent or qt.QWidget()
        if not parent:
            self.parent.setLayout(qt.QVBoxLayout())
        self.layout = self.parent.layout()
        if not parent:
            self.setup()
            self.parent.show()

    def setup(self):
        pass


class _ModuleTest(unittest.TestCase):
    def delayDisplay(self, message):  # noqa: N802
        pass


class Application:
    applicationVersion = "5.12.4"  # noqa: N815

    def __init__(self, main_window=True):
        os.environ["QT_QPA_PLATFORM"] = "offscreen"
        self.qt_application = QtWidgets.QApplication.instance() or QtWidgets.QApplication([])
        self.processEvents = self.qt_application.processEvents
        self.connect = qt.wrap(self.qt_application).connect
        self.topLevelWidgets = lambda: qt.wrap(self.qt_application.topLevelWidgets())
        self._start_scene()
        self.layout_manager = LayoutManager(self._logic) if main_window else None
        self.layoutManager = lambda: self.layout_manager
        self.window = _create_main_window() if main_window else None
        self.shown_charts = []
        self.exit_status = "still running"
        self.commandOptions = types.SimpleNamespace
        plots = types.SimpleNamespace(ShowChartInLayout=self.shown_charts.append)
        slicer.modules = types.SimpleNamespace(plots=types.SimpleNamespace(logic=lambda: plots))
        slicer.app = self
        slicer.vtkSlicerPivotCalibrationLogic = PivotCalibrationLogic
        sys.modules["slicer.ScriptedLoadableModule"] = types.SimpleNamespace(
            ScriptedLoadableModule=_Module,
            ScriptedLoadableModuleWidget=_ModuleWidget,
            ScriptedLoadableModuleTest=_ModuleTest,
        )

    def exit(self, status):
        self.exit_status = status

    def startupEnvironment(self):  # noqa: N802
        return QtCore.QProcessEnvironment.systemEnvironment()

    def _start_scene(self):
        scene = slicer.mrmlScene = slicer.vtkMRMLScene()
        logic = self._logic = slicer.vtkSlicerApplicationLogic()
        logic.SetMRMLScene(scene)
        logic.GetColorLogic().SetMRMLScene(scene)
        logic.GetColorLogic().AddDefaultColorNodes()
        logic.SetSliceLogics(vtk.vtkCollection())
        logic.SetViewLogics(vtk.vtkCollection())
        slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene, True)
        self._temporary_directory = tempfile.TemporaryDirectory()
        logic.SetTemporaryPath(self._temporary_directory.name)
        cache = slicer.vtkCacheManager()
        io = slicer.vtkDataIOManager()
        cache.SetRemoteCacheDirectory(self._temporary_directory.name)
        io.SetCacheManager(cache)
        scene.SetCacheManager(cache)
        scene.SetDataIOManager(io)
        self._module_logics = {name: getattr(slicer, kind)() for name, kind in _LOGICS.items()}
        for name, module_logic in self._module_logics.items():
            module_logic.SetMRMLApplicationLogic(logic)
            module_logic.SetMRMLScene(scene)
            logic.SetModuleLogic(name, module_logic)
        factory = slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance()
        factory.SetMRMLApplicationLogic(logic)
        factory.RegisterDisplayableManager("vtkMRMLMarkupsDisplayableManager")

    def load_volume(self, voxels):
        """Add a volume as qSlicerVolumesReader does: it becomes the background of every slice, which is fitted."""
        volume = slicer.util.addVolumeFromArray(voxels)
        self._logic.GetSelectionNode().SetActiveVolumeID(volume.GetID())
        self._logic.PropagateVolumeSelection()
        return volume

    def open_module(self, module):
        """Build a module's widget in the module panel and enter it, as Slicer does."""
        frame = ModuleFrame()
        QtWidgets.QVBoxLayout(frame)
        widget = getattr(module, f"{module.__name__}Widget")(qt.wrap(frame))
        widget.setup()
        self.window.findChild(QtWidgets.QScrollArea).setWidget(frame)
        widget.enter()
        return widget


class MainWindow(QtWidgets.QMainWindow):
    """qSlicerMainWindow. A close event records whether Slicer would ask "Save before exit?", and is then canceled."""

    has_asked_to_save = None

    def closeEvent(self, event):  # noqa: N802
        scene = slicer.mrmlScene
        self.has_asked_to_save = scene.GetStorableNodesModifiedSinceRead() or scene.GetModifiedSinceRead()
        event.ignore()


class ResliceDriver:
    """SlicerIGT's Volume Reslice Driver: `transform` moves each slice whose driver attribute is its ID."""

    ATTRIBUTE = "VolumeResliceDriver.Driver"

    def __init__(self, transform, slice_node):
        slice_node.SetAttribute(self.ATTRIBUTE, transform.GetID())
        transform.AddObserver(slicer.vtkMRMLTransformableNode.TransformModifiedEvent, self._update_slices)
        self._update_slices(transform)

    def _update_slices(self, transform, *_):
        matrix = slicer.util.arrayFromTransformMatrix(transform)
        for slice_node in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
            if slice_node.GetAttribute(self.ATTRIBUTE) == transform.GetID():
                slice_node.SetSliceToRASByNTP(*matrix[:3, 2], *matrix[:3, 0], *matrix[:3, 3], 0)
                slice_node.UpdateMatrices()


def _create_main_window():
    window = MainWindow(objectName="qSlicerMainWindow")
    window.menuBar().addMenu("File")
    window.addToolBar("Modules")
    window.addToolBar("Hidden by the user").hide()
    window.setCentralWidget(QtWidgets.QWidget())
    panel = QtWidgets.QDockWidget(objectName="PanelDockWidget", minimumWidth=470, maximumWidth=470)
    panel.setWidget(QtWidgets.QScrollArea(widgetResizable=True))
    window.addDockWidget(QtCore.Qt.LeftDockWidgetArea, panel)
    window.resize(800, 790)
    window.show()
    return window
