"""The preconditions, the event loop and the temporary workspace that the checks share."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import slicer

from CataractAILib.ipc.client import EngineClient
from CataractAILib.ipc.tasks import Task
from CataractAILib.tracking.calibration_store import CalibrationStore
from CataractAISlicer import application
from CataractAISlicer.workspace import Workspace

_TIMEOUT_S = 120.0
_POLL_INTERVAL_S = 0.005

type Check = Callable[[Workspace], None]


class MissingPrerequisiteError(Exception):
    """A check cannot run. The message is copied into the report, so it must be a string literal."""


def require_engine(workspace: Workspace) -> None:
    """Skip the check unless the engine's packages are installed. A self-test downloads nothing."""
    if not workspace.engine.installation.is_ready:
        raise MissingPrerequisiteError("the engine is not installed; Try the demo installs it")


def require_slicer_igt() -> None:
    """Skip the check unless SlicerIGT is installed."""
    if application.create_pivot_calibration_logic() is None:
        raise MissingPrerequisiteError("SlicerIGT is not installed")


def wait_until(condition: Callable[[], object], task: Task[Any] | None = None) -> None:
    """Run Slicer's event loop until `condition` is true. Fail if `task` finishes first."""
    deadline = time.monotonic() + _TIMEOUT_S
    while not condition():
        if task is not None and task.done:
            raise task.error or AssertionError("task finished before condition was true")
        if time.monotonic() > deadline:
            raise TimeoutError(f"condition was still false after {_TIMEOUT_S:g} s")
        slicer.app.processEvents()
        time.sleep(_POLL_INTERVAL_S)


def wait_for_result[ResultT](task: Task[ResultT]) -> ResultT:
    """Return the result of `task`. Unlike `Task.wait`, this runs the event loop and has a timeout."""
    wait_until(lambda: task.done)
    return task.wait()


@contextmanager
def open_temporary_workspace(home_directory: Path, engine: EngineClient) -> Iterator[Workspace]:
    """Yield a workspace with default settings and an empty store, then remove its nodes and restore the layout."""
    home_directory.mkdir()
    with ExitStack() as cleanup:
        cleanup.callback(_remove_orphaned_display_nodes, set(slicer.util.getNodesByClass("vtkMRMLDisplayNode")))
        if (layout_id := application.get_layout_id()) is not None:
            cleanup.callback(application.restore_layout, layout_id)
        workspace = Workspace(home_directory, engine=engine)
        workspace.calibration_store = CalibrationStore(home_directory / "calibrations")
        cleanup.callback(workspace.tool_nodes.remove)
        cleanup.callback(workspace.result_nodes.remove)
        cleanup.callback(workspace.dispose)
        yield workspace


def _remove_orphaned_display_nodes(initial_nodes: set[Any]) -> None:
    """Remove the display nodes that have no displayable node, except `initial_nodes`."""
    for node in slicer.util.getNodesByClass("vtkMRMLDisplayNode"):
        if node not in initial_nodes and node.GetDisplayableNode() is None:
            slicer.mrmlScene.RemoveNode(node)
