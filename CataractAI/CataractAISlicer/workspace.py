"""The state that the three modules share: a store, an engine, the views, and the timer that polls the tasks."""

from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Protocol

import slicer

from CataractAILib.core.resources import get_home_directory
from CataractAILib.errors import InputError
from CataractAILib.ipc.client import Call, EngineClient
from CataractAILib.ipc.installation import Installation, read_requirements
from CataractAILib.ipc.protocol import Request, RequestContext, TrialChartsRequest
from CataractAILib.ipc.tasks import Task, TaskGenerator
from CataractAILib.store.trial_store import TrialStore
from CataractAILib.tracking.calibration_store import CalibrationStore
from CataractAISlicer import application
from CataractAISlicer.scene.nodes import hide_owned_nodes
from CataractAISlicer.scene.results import ResultNodes
from CataractAISlicer.scene.tools import ToolNodes
from CataractAISlicer.scene.video_view import VideoView
from CataractAISlicer.settings import UserSettings

_POLL_INTERVAL_MS = 8
_VOLUME_NAME_BY_VIEW = {"Red": "CataractAI video", "Yellow": "CataractAI reference"}


class RecordingSession(Protocol):
    """A live trial, from its start until it is saved."""

    task: Task[str]  # its result is the id of the saved trial
    view: VideoView
    trials: list[str]  # more than one id if the engine was restarted
    guidance: bool
    is_recording: bool
    warning: str

    @property
    def status_text(self) -> str:
        """The warning, or else the current activity if it is not recording."""

    def stop(self) -> None:
        """End the recording. `task` continues until the trial is analyzed and saved."""

    def mark(self, text: str) -> None:
        """Bookmark the current time."""


class Workspace:
    """The resources that the logic classes work with.

    Args:
        home_directory: Holds the settings, the engine's packages and the default store. Default: the user's.
        engine: An engine to share with another workspace. By default, the workspace has its own.
    """

    def __init__(self, home_directory: Path | None = None, *, engine: EngineClient | None = None) -> None:
        self.home_directory = home_directory or get_home_directory()
        self._settings_path = self.home_directory / "settings.json"
        self.settings = UserSettings.read(self._settings_path)
        self.calibration_store = CalibrationStore()
        self.engine = engine or EngineClient(self.create_installation(training=False))
        self.tool_nodes = ToolNodes()
        self.result_nodes = ResultNodes()
        self.live_session: RecordingSession | None = None
        self.views: list[VideoView] = []
        self._user_layout_id: int | None = None
        self._owns_engine = engine is None
        self._tasks: list[Task[Any]] = []
        self._timer = application.create_timer(_POLL_INTERVAL_MS, self.poll_tasks)
        self._scene_observer_tag = slicer.mrmlScene.AddObserver(
            slicer.vtkMRMLScene.StartCloseEvent, lambda *_: self._release_scene()
        )
        application.register_quit_callback(self.close)
        self._unregister_window_close = application.register_window_close_callback(self._on_window_close)

    @cached_property
    def store(self) -> TrialStore:
        """The open trial store."""
        return TrialStore(self.settings.store or self.home_directory / "store")

    @property
    def is_recording(self) -> bool:
        """Whether a live trial is being recorded."""
        return self.live_session is not None and self.live_session.is_recording

    @property
    def has_active_session(self) -> bool:
        """Whether a live trial is being recorded or saved."""
        return self.live_session is not None and not self.live_session.task.done

    def ensure_no_active_session(self) -> None:
        """Raise `InputError` while a live trial is being recorded or saved."""
        if self.has_active_session:
            raise InputError("Wait until the trial is saved.")

    def open_store(self, directory: Path | str, remember: bool = False) -> None:
        """Open or create the store in `directory`. With `remember`, make it the default store."""
        self.ensure_no_active_session()
        self.store = TrialStore(Path(directory).absolute())
        if remember:
            self.update_settings(store=str(self.store.root))

    def update_settings(self, **changes: Any) -> None:
        """Change fields of `settings`, and save them."""
        self.settings = replace(self.settings, **changes)
        self.settings.write(self._settings_path)

    def create_installation(self, training: bool) -> Installation:
        """Return the installation of the engine's packages; with `training`, of PyTorch too."""
        requirements = [] if application.get_user_python_executable() else read_requirements(training)
        return Installation(
            application.resolve_interpreter(), self.home_directory / "engine", requirements, application.confirm
        )

    def call_engine[ResultT](self, request: Request[ResultT]) -> TaskGenerator[ResultT]:
        """Send `request` to the engine, with the open store and the current settings, and return its result."""
        return (yield from self.engine.call(request, self._create_request_context()))

    def start_engine_call[ResultT](self, request: Request[ResultT]) -> TaskGenerator[Call[ResultT]]:
        """Send `request` as `call_engine` does, and return its `Call`."""
        return (yield from self.engine.start_call(request, self._create_request_context()))

    def show_trial_results(self, trial_id: str) -> TaskGenerator[tuple[Any, Any]]:
        """Update the table node and the chart node of a trial, and return them."""
        charts = yield from self.call_engine(TrialChartsRequest(trial_id=trial_id))
        return self.result_nodes.show_trial(charts["metrics"], charts["time_series"])

    def start_task[ResultT](self, generator: TaskGenerator[ResultT]) -> Task[ResultT]:
        """Return a task that runs `generator` from Slicer's event loop."""
        task = Task(generator)
        self._tasks.append(task)
        self._timer.start()
        return task

    def poll_tasks(self) -> None:
        """Advance each task once."""
        for task in list(self._tasks):
            task.poll()
        self._tasks = [task for task in self._tasks if not task.done]
        if not self._tasks:
            self._timer.stop()

    def open_views(self, arrangement: application.ViewArrangement) -> list[VideoView]:
        """Close the open views, which notifies their owners, and return new ones in `arrangement`."""
        if self.is_recording:
            raise InputError("A trial is being recorded. Stop it first.")
        self.close_views()
        self._user_layout_id = application.get_layout_id()
        application.set_view_arrangement(arrangement)
        view_count = 2 if arrangement == "two videos" else 1
        self.views = [
            VideoView(volume_name, application.get_slice_view(view_name), self._restore_layout)
            for view_name, volume_name in list(_VOLUME_NAME_BY_VIEW.items())[:view_count]
        ]
        return self.views

    def close_views(self) -> None:
        """Close the open views."""
        for view in self.views:
            view.close()
        self.views = []

    def close_dismissible_views(self) -> None:
        """Close the views if they only show the outcome of a trial that has ended."""
        if all(view.is_dismissible for view in self.views):
            self.close_views()

    def close(self) -> None:
        """Save any live trial, and end every task and process. The engine restarts when it is next needed."""
        self._release_scene()
        self.engine.close()
        self._cancel_tasks()

    def dispose(self) -> None:
        """Close the workspace permanently. A shared engine keeps running, unless it has a live trial to save."""
        if self._owns_engine or self.has_active_session:
            self.close()
        else:
            self._release_scene()
            self._cancel_tasks()
        slicer.mrmlScene.RemoveObserver(self._scene_observer_tag)
        self._unregister_window_close()

    def _on_window_close(self) -> None:
        self.close_dismissible_views()  # Slicer stores the current layout for its next start
        show_nodes = hide_owned_nodes()
        application.call_soon(show_nodes)  # the user may cancel the exit, or save the scene

    def _restore_layout(self) -> None:
        if self._user_layout_id is not None and all(view.is_closed for view in self.views):
            application.restore_layout(self._user_layout_id)
            self._user_layout_id = None

    def _create_request_context(self) -> RequestContext:
        return RequestContext(
            store_directory=self.store.root,
            false_alerts_per_minute=self.settings.false_alerts_per_minute,
            target_diameter_mm=self.settings.target_diameter_mm,
        )

    def _release_scene(self) -> None:
        if self.live_session is not None:
            self.live_session.stop()
        self.close_views()

    def _cancel_tasks(self) -> None:
        for task in self._tasks:
            task.cancel()
        self.poll_tasks()


@cache
def get_default_workspace() -> Workspace:
    """Return the workspace of the logic classes that are constructed without one, as Slicer and scripts do."""
    return Workspace()
