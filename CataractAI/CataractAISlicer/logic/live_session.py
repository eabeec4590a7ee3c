"""One live trial, from its first frame to its saved report. It continues in a new trial if the engine is restarted."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace

from CataractAILib.domain.formatting import format_incomplete
from CataractAILib.domain.frame_size import find_frame_size_warning
from CataractAILib.errors import InputError
from CataractAILib.ipc import protocol
from CataractAILib.ipc.client import Call, EngineStoppedError
from CataractAILib.ipc.ring import MAX_DISPLAY_PIXELS, create_ring
from CataractAILib.ipc.tasks import TaskGenerator, run_with_idle_callback
from CataractAISlicer import application
from CataractAISlicer.formatting import format_count
from CataractAISlicer.logic.frame_receiver import FrameReceiver, ReceivedFrame
from CataractAISlicer.logic.source import Source
from CataractAISlicer.overlay.state import LAYER_TITLES, OverlayState
from CataractAISlicer.scene.recordings import VolumeSender, read_volume_frame
from CataractAISlicer.workspace import Workspace

STALE_AFTER_S = 1.0
MAX_RESTARTS = 3
_VOLUME_RING_SLOT_COUNT = 16
_MARKER_DISPLAY_S = 2.0


class LiveSession:
    """The implementation of `RecordingSession`. Constructing it opens the video view and starts `task`."""

    def __init__(
        self, workspace: Workspace, source: Source, *, trainee: str | None, setup: str | None, guidance: bool
    ) -> None:
        self.source = source
        self.guidance = guidance
        self.trials: list[str] = []
        self.is_recording = True
        self.warning = ""
        self._workspace = workspace
        self._trainee = trainee
        self._setup = setup
        self._call: Call[None] | None = None
        self._last_frame_time: float | None = None
        self._stream_problems: list[str] = []
        self._is_analysis_lagging = False
        self._marker_text = ""
        self._marker_expiry_time = 0.0
        (self.view,) = workspace.open_views("video and 3D" if workspace.settings.show_3d else "video")
        self.task = workspace.start_task(self._run())

    @property
    def status_text(self) -> str:
        """The warning, or else the current activity if it is not recording."""
        is_working = not self.task.done and (not self.is_recording or not self.trials)
        return self.warning or (self.task.progress.text if is_working else "")

    def stop(self) -> None:
        """End the recording. `task` continues until the trial is analyzed and saved."""
        self.is_recording = False
        if self._call is not None:
            self._call.stop()

    def mark(self, text: str) -> None:
        """Bookmark the current time."""
        if not self.is_recording or self._call is None or self._last_frame_time is None:
            raise InputError("A marker needs a trial that is being recorded.")
        self._call.send(protocol.AddMarker(text))
        self._marker_text = text
        self._marker_expiry_time = time.monotonic() + _MARKER_DISPLAY_S

    def _run(self) -> TaskGenerator[str]:
        try:
            yield from self._install_engine()
            while self.is_recording:
                yield from self._record_new_trial()
            if self.warning:
                yield from self._recover_interrupted_trials()
            if not self.trials:
                raise InputError("The trial was stopped before it began.")
            trial_id = self.trials[-1]
            self._show_outcome(trial_id)
            yield from self._workspace.show_trial_results(trial_id)
            return trial_id
        except Exception as error:
            self._show_notice("The trial ended", [str(error)], is_error=True)
            raise
        finally:
            self.is_recording = False
            self.view.is_dismissible = True
            self._workspace.tool_nodes.update({})

    def _install_engine(self) -> TaskGenerator[None]:
        with closing(self._workspace.engine.installation.prepare_interpreter()) as installation:
            for progress in installation:
                if not self.is_recording:
                    break
                self._show_notice("Installing the engine", ["This happens once, and takes a few minutes."])
                yield progress

    def _record_new_trial(self) -> TaskGenerator[None]:
        """Record one trial. If the engine crashes, `is_recording` stays True when another should follow."""
        store = self._workspace.store
        trial_id = store.add_trial(self._trainee, self._setup, guidance=self.guidance)
        self.trials.append(trial_id)
        try:
            yield from self._record(trial_id)
            self.is_recording = False
        except EngineStoppedError as error:
            store.set_notes(trial_id, "Cut short: the engine stopped.")
            self.warning = f"{error} The recording so far is kept."
            if store.folder(trial_id).video_path is None:
                store.delete_trial(self.trials.pop())
                raise
            if self.source.kind == "file" or len(self.trials) > MAX_RESTARTS:
                self.is_recording = False
            elif self.is_recording:
                self.warning += " The engine was restarted, and went on in a new trial."

    def _recover_interrupted_trials(self) -> TaskGenerator[None]:
        store = self._workspace.store
        trial_ids = [trial_id for trial_id in self.trials if store.trial(trial_id).duration is None]
        yield from self._workspace.call_engine(protocol.UpdateTrialsRequest(trial_ids=trial_ids))

    def _record(self, trial_id: str) -> TaskGenerator[None]:
        self._last_frame_time = None
        self._call = None
        with ExitStack() as rings:
            display_ring = rings.enter_context(create_ring(protocol.DisplayFrameMetadata))
            source_spec, sender = self._open_source(rings)
            receiver = FrameReceiver(display_ring)
            request = protocol.LiveTrialRequest(trial_id=trial_id, source=source_spec, ring_path=display_ring.path)
            self._call = yield from self._workspace.start_engine_call(request)
            yield from run_with_idle_callback(
                self._call.receive_result(self._on_event), lambda: self._exchange_frames(receiver, sender)
            )

    def _open_source(self, rings: ExitStack) -> tuple[protocol.SourceSpec, VolumeSender | None]:
        """Describe the source to the engine. A volume node needs a ring, which `rings` owns, and a sender."""
        value = self.source.value
        match self.source.kind:
            case "plus":
                return protocol.PlusSourceSpec(value), None
            case "camera":
                return protocol.CameraSourceSpec(value), None
            case "file":
                return protocol.FileSourceSpec(value), None
            case "volume":
                max_pixels = max(MAX_DISPLAY_PIXELS, read_volume_frame(value).size // 3)
                ring = rings.enter_context(
                    create_ring(
                        protocol.CapturedFrameMetadata, slot_count=_VOLUME_RING_SLOT_COUNT, max_pixels=max_pixels
                    )
                )
                return protocol.RingSourceSpec(ring.path), VolumeSender(value, ring)

    def _on_event(self, event: protocol.Event) -> None:
        match event:
            case protocol.ToolTipsEvent():
                self._workspace.tool_nodes.set_tips(event.tip_to_tool)
            case protocol.LiveStatusEvent():
                if self.is_recording:
                    self._workspace.tool_nodes.update(event.poses)
                self._stream_problems = event.problems
                self._is_analysis_lagging = event.is_analysis_lagging
            case protocol.RecordingEndedEvent():
                self.is_recording = False

    def _exchange_frames(self, receiver: FrameReceiver, sender: VolumeSender | None) -> None:
        if not self.is_recording:
            self._show_notice("Saving the trial", [self.task.progress.text])
            return
        if sender is not None:
            sender.send_if_new()
        if (frame := receiver.read(self._create_base_state())) is not None:
            self._show_frame(frame, receiver.skipped_count)
        else:
            self._show_missing_frame_notice()

    def _show_frame(self, frame: ReceivedFrame, skipped_count: int) -> None:
        self._last_frame_time = time.monotonic()
        state = frame.state
        if self._workspace.settings.sound and state.has_new_audible_alert(self.view.overlay_state):
            application.beep()
        has_timer = "steps" in state.layers or not self.guidance
        state = replace(state, time=state.time if has_timer else None, status=self._format_status(skipped_count))
        self.view.show(state, frame.rgb, frame.original_size)

    def _show_missing_frame_notice(self) -> None:
        if self._last_frame_time is None and not self._is_analysis_lagging:
            self._show_notice("Waiting for video", [f"from {self.source}", *self._stream_problems, self.warning])
            return
        elapsed_s = time.monotonic() - (self._last_frame_time or 0)
        if elapsed_s <= STALE_AFTER_S:
            return
        if self._is_analysis_lagging:
            self._show_notice("No live guidance", ["Analysis is not keeping up. The recording goes on."], is_error=True)
        else:
            remedy = f"Check {self.source}. The trial goes on when the video returns."
            self._show_notice(f"No video for {elapsed_s:.0f} s", [remedy, *self._stream_problems], is_error=True)

    def _create_base_state(self) -> OverlayState:
        settings = self._workspace.settings
        if not self.guidance:
            return OverlayState(title="Exam: guidance is off", target_diameter_mm=settings.target_diameter_mm)
        layers = frozenset(LAYER_TITLES.keys() - settings.hidden_layers)
        title = "Eye in view" if "steps" in layers else ""
        return OverlayState(layers, title=title, target_diameter_mm=settings.target_diameter_mm)

    def _format_status(self, skipped_count: int) -> str:
        if time.monotonic() < self._marker_expiry_time:
            return f"Marked: {self._marker_text}"
        if self.warning:
            return "Recording again: the engine stopped and was restarted"
        if size_warning := find_frame_size_warning(self._stream_problems):
            return f"Recording. {size_warning}"
        if skipped_count:
            return f"Recording. {format_count(skipped_count, 'frame')} will be analysed afterwards"
        return "Recording"

    def _show_notice(
        self, notice: str, lines: Sequence[str], *, is_error: bool = False, base_state: OverlayState | None = None
    ) -> None:
        """Cover the frame with `notice`, and remove the frame's results, which are stale."""
        base_state = base_state or self._create_base_state()
        state = replace(base_state, title="", notice=notice, notice_lines=lines, notice_is_error=is_error)
        if state != self.view.overlay_state:
            self.view.show(state)

    def _show_outcome(self, trial_id: str) -> None:
        summary = self._workspace.store.folder(trial_id).summary()
        paragraphs = []
        if reason := format_incomplete(summary.get("incomplete", {})):
            paragraphs.append(f"Incomplete. {reason}.")
        if self.guidance:
            paragraphs += [f"Well done: {point['text']}" for point in summary["feedback"]["strengths"][:1]]
            paragraphs += [f"Practise: {point['text']}" for point in summary["feedback"]["practise"][:2]]
        paragraphs.append(self.warning)
        base_state = self._create_base_state()
        final_state = replace(
            base_state,
            layers=base_state.layers - {"risk"},
            scores=summary["scores"],
            time=summary["duration"],
            observed_steps=[step["name"] for step in summary["steps"]],
        )
        lines = [line for paragraph in paragraphs for line in (paragraph, "")]
        self._show_notice("Trial saved", lines, base_state=final_state)
