"""The logic of the CataractAI module: live guidance."""

from typing import Any

from CataractAILib.errors import InputError
from CataractAILib.ipc.tasks import Task, TaskGenerator
from CataractAILib.records import FrameRecord
from CataractAISlicer.logic.base import BaseLogic, run_as_task
from CataractAISlicer.logic.live_session import LiveSession
from CataractAISlicer.logic.source import Source
from CataractAISlicer.overlay.state import LAYER_TITLES
from CataractAISlicer.workspace import RecordingSession


class GuidanceLogic(BaseLogic):
    """Starts, stops and configures live trials."""

    def start(
        self, source: Source, trainee: str | None = None, setup: str | None = None, guidance: bool = True
    ) -> Task[str]:
        """Record and analyze a trial until `stop`, or until a file ends. The result is the trial's id."""
        if self.workspace.has_active_session:
            raise InputError("A trial is still being recorded or saved.")
        pseudonym = None if trainee is None else self.store.get_trainee(trainee).pseudonym
        setup = self.store.setups.add(setup) if setup else None
        session = LiveSession(self.workspace, source, trainee=pseudonym, setup=setup, guidance=guidance)
        self.workspace.live_session = session
        return session.task

    def start_demo(self) -> Task[str]:
        """Play the bundled simulated trial as a live source."""
        return self.start(Source.demo())

    def stop(self) -> Task[str]:
        """End the recording, and return the task of `start`, which ends once the trial is saved."""
        session = self._require_session()
        session.stop()
        return session.task

    def mark(self, text: str = "Marker") -> None:
        """Add a marker at the current time of the trial."""
        self._require_session().mark(text)

    @property
    def record(self) -> FrameRecord | None:
        """The results for the displayed frame, or None while the video is missing or stale."""
        session = self.workspace.live_session
        return None if session is None else session.view.overlay_state.record

    @run_as_task
    def show_results(self, trial: str) -> TaskGenerator[tuple[Any, Any]]:
        """Create a table node of the trial's metrics and a chart node of its time series, which are the result."""
        return (yield from self.workspace.show_trial_results(trial))

    def show_layer(self, layer: str, visible: bool = True) -> None:
        """Show or hide one of `LAYER_TITLES`, now and in later trials."""
        if layer not in LAYER_TITLES:
            raise InputError(f"{layer!r} is not a layer; the layers are {', '.join(LAYER_TITLES)}.")
        hidden_layers = set(self.workspace.settings.hidden_layers)
        self.configure(hidden_layers=sorted(hidden_layers - {layer} if visible else hidden_layers | {layer}))

    def configure(self, **settings: Any) -> None:
        """Change and save fields of `UserSettings`, such as `sound=True` or `target_diameter_mm=5.0`."""
        self.workspace.update_settings(**settings)

    def _require_session(self) -> RecordingSession:
        if self.workspace.live_session is None:
            raise InputError("No trial has been started.")
        return self.workspace.live_session
