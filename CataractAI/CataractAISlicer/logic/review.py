"""Replay of a stored trial: alone, beside a reference trial, or blinded for grading."""

from collections.abc import Sequence
from dataclasses import replace

from CataractAILib.errors import InputError
from CataractAILib.ipc.client import Call
from CataractAILib.ipc.protocol import DisplayFrameMetadata, Event, PlaybackEndedEvent, ReplayRequest, StartPlayback
from CataractAILib.ipc.ring import create_ring
from CataractAILib.ipc.tasks import TaskGenerator, run_with_idle_callback
from CataractAILib.records import Interval
from CataractAISlicer.logic.frame_receiver import FrameReceiver
from CataractAISlicer.overlay.state import LAYER_TITLES, Lane, OverlayState, Timeline
from CataractAISlicer.scene.video_view import VideoView
from CataractAISlicer.workspace import Workspace

LEAD_IN_S = 2.0  # a jump to an error or a marker starts this much earlier, to show what led to it
_END_TOLERANCE_S = 0.3  # playback that starts this close to the end restarts from the beginning


class Player:
    """Plays one trial in `view`, with its results added to `base_state`, until the view is closed."""

    def __init__(
        self, workspace: Workspace, trial_id: str, view: VideoView, base_state: OverlayState, *, masked: bool
    ) -> None:
        self.view = view
        self.base_state = base_state
        self.is_playing = False
        self._pending_playback: StartPlayback | None = StartPlayback(time=0.0, speed=0.0)
        self.task = workspace.start_task(self._run(workspace, trial_id, masked=masked))
        view.on_close = self.task.cancel

    def play_from(self, time: float, speed: float) -> None:
        """Play from `time`. A `speed` of 0 shows that one frame."""
        self._pending_playback = StartPlayback(time, speed)
        self.is_playing = speed > 0

    def _run(self, workspace: Workspace, trial_id: str, *, masked: bool) -> TaskGenerator[None]:
        with create_ring(DisplayFrameMetadata) as ring:
            request = ReplayRequest(trial_id=trial_id, ring_path=ring.path, masked=masked)
            call = yield from workspace.start_engine_call(request)
            receiver = FrameReceiver(ring)
            yield from run_with_idle_callback(call.receive_result(self._on_event), lambda: self._update(call, receiver))

    def _on_event(self, event: Event) -> None:
        if isinstance(event, PlaybackEndedEvent):
            self.is_playing = False

    def _update(self, call: Call[None], receiver: FrameReceiver) -> None:
        if self._pending_playback is not None:
            call.send(self._pending_playback)
            self._pending_playback = None
        if (frame := receiver.read(self.base_state)) is not None:
            self.view.show(frame.state, frame.rgb, frame.original_size)


class Review:
    """A replay. A blind one shows only the masked video and its steps: no trainee, estimate, alert or error."""

    def __init__(self, workspace: Workspace, trial: str, reference: str | None = None, *, blind: bool = False) -> None:
        self.trial = trial
        self.speed = 1.0
        has_reference = reference is not None
        trial_ids = [trial] if reference is None else [trial, reference]
        self._timelines = [_read_timeline(workspace, trial_id, blind=blind) for trial_id in trial_ids]
        self.duration = self._timelines[0].duration
        base_state = _create_base_state(workspace, blind=blind, has_reference=has_reference)
        views = workspace.open_views("two videos" if has_reference else "video")
        captions = ["This trial", "Reference"] if has_reference else [""]
        self.players = [
            Player(workspace, trial_id, view, replace(base_state, timeline=timeline, caption=caption), masked=blind)
            for trial_id, view, timeline, caption in zip(trial_ids, views, self._timelines, captions, strict=True)
        ]

    @property
    def time(self) -> float:
        """The time of the displayed frame, in seconds."""
        return self.players[0].view.overlay_state.time or 0.0

    @property
    def is_playing(self) -> bool:
        return self.players[0].is_playing

    @property
    def is_open(self) -> bool:
        return not self.players[0].view.is_closed

    def events(self) -> list[tuple[Lane, Interval]]:
        """Return the steps, errors, alerts and markers in order of time, each with its lane."""
        events = [(lane, interval) for lane, intervals in self._timelines[0].lanes.items() for interval in intervals]
        return sorted(events, key=lambda event: event[1].start)

    def play(self, speed: float = 1.0, start: float | None = None) -> None:
        """Play from `start`. The default is the current time, or the beginning if the replay is at its end."""
        self.speed = speed
        if start is None:
            start = 0.0 if self.time > self.duration - _END_TOLERANCE_S else self.time
        self._start_playback(max(start, 0.0), speed)

    def pause(self) -> None:
        """Stop at the displayed frame."""
        self._start_playback(self.time, 0.0)

    def seek(self, time: float) -> None:
        """Go to `time`, and keep playing if the replay is playing."""
        self._start_playback(min(max(time, 0.0), self.duration), self.speed if self.is_playing else 0.0)

    def jump_to(self, lane: Lane, event: Interval) -> None:
        """Go to an item of `events()`."""
        self.seek(event.start - (0.0 if lane == Lane.STEPS else LEAD_IN_S))

    def show_marks(self, errors: Sequence[Interval]) -> None:
        """Show an instructor's marked `errors` on the timeline."""
        timeline = replace(self._timelines[0], lanes=self._timelines[0].lanes | {Lane.ERRORS: errors})
        self._timelines[0] = timeline
        player = self.players[0]
        player.base_state = replace(player.base_state, timeline=timeline)
        player.view.show(replace(player.view.overlay_state, timeline=timeline))

    def close(self) -> None:
        """Close the views, which ends the replay."""
        for player in self.players:
            player.view.close()

    def _start_playback(self, time: float, speed: float) -> None:
        self.players[0].play_from(time, speed)
        for player, timeline in zip(self.players[1:], self._timelines[1:], strict=True):
            player.play_from(_align_time(time, self._timelines[0], timeline), speed)


def _align_time(time: float, source: Timeline, target: Timeline) -> float:
    """Return the time in `target` at the same offset into the same step, or `time` if it lacks that step."""
    started_steps = [step for step in source.lanes[Lane.STEPS] if step.start <= time]
    if not started_steps:
        return time
    current_step = started_steps[-1]
    target_step = next((step for step in target.lanes[Lane.STEPS] if step.name == current_step.name), None)
    return time if target_step is None else time - current_step.start + target_step.start


def _create_base_state(workspace: Workspace, *, blind: bool, has_reference: bool) -> OverlayState:
    diameter_mm = workspace.settings.target_diameter_mm
    if blind:
        status = "The trainee and the estimates are hidden"
        return OverlayState(title="Grading", status=status, target_diameter_mm=diameter_mm)
    hidden_layers = {*workspace.settings.hidden_layers, *(("risk", "scores") if has_reference else ())}
    return OverlayState(frozenset(LAYER_TITLES.keys() - hidden_layers), title="Replay", target_diameter_mm=diameter_mm)


def _read_timeline(workspace: Workspace, trial_id: str, *, blind: bool) -> Timeline:
    if workspace.store.trial(trial_id).duration is None:
        raise InputError("This trial was cut short, or is still being saved. Analyse it to recover what was recorded.")
    summary = workspace.store.folder(trial_id).summary()
    duration = summary["duration"]
    lanes: dict[Lane, Sequence[Interval]] = {
        Lane.STEPS: [Interval(**step) for step in summary["steps"]],
        Lane.ERRORS: [] if blind else [Interval(**error) for error in summary["errors"]],
    }
    if not blind:
        alerts = summary["alerts"]
        markers = summary.get("markers", [])
        lanes[Lane.ALERTS] = [Interval(alert["error"], alert["start"], alert["end"] or duration) for alert in alerts]
        lanes[Lane.MARKERS] = [Interval(marker["text"], marker["time"], marker["time"]) for marker in markers]
    return Timeline(duration, lanes)
