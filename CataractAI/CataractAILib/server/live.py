"""Runs a live trial for Slicer: results go to the ring, poses and problems to events, and the trial to the store."""

import logging
import threading
from contextlib import ExitStack, closing

import cv2

from CataractAILib.analysis.stored.options import build_analysis_options
from CataractAILib.analysis.stored.updates import score_trials
from CataractAILib.domain.summary import LiveAlertEntry
from CataractAILib.ipc import protocol
from CataractAILib.ipc.ring import FrameRing
from CataractAILib.live import LiveResult, LiveTrial
from CataractAILib.recording.acquisition import Acquisition
from CataractAILib.server.call import ServerCall
from CataractAILib.server.display import compute_display_size, create_display_metadata
from CataractAILib.server.tracking import ToolPoseBuffer
from CataractAILib.streaming.camera import CameraSource
from CataractAILib.streaming.igtl.receiver import IgtlSource
from CataractAILib.streaming.igtl.replay import ReplayServer
from CataractAILib.streaming.live_source import LiveSource
from CataractAILib.streaming.ring_source import RingSource
from CataractAILib.tracking.calibration_store import CalibrationStore
from CataractAILib.tracking.calibrations import CALIBRATIONS_FILE, read_calibrations

_MONITOR_INTERVAL_S = 0.05
_MAX_LAG_FRAMES = 20
_LOGGER = logging.getLogger(__name__)


def record_live_trial(request: protocol.LiveTrialRequest, call: ServerCall) -> None:
    """Record until the call is stopped or the source ends, then analyze and score the trial, which is not cancelable.

    A trial that recorded nothing is deleted from the store.
    """
    store = call.store
    directory = store.folder(request.trial_id)
    stored_trial = store.trial(request.trial_id)
    try:
        with ExitStack() as stack:
            ring = stack.enter_context(closing(FrameRing(request.ring_path, protocol.DisplayFrameMetadata)))
            publisher = _LivePublisher(call, ring)
            live_trial = LiveTrial(
                _open_source(request.source, stack),
                directory,
                build_analysis_options(store, stored_trial, call.options),
                on_result=publisher.publish_result,
                guidance=stored_trial.guidance,
                progress=lambda fraction, text: call.emit(protocol.ProgressEvent(text, fraction)),
            )
            call.emit(protocol.ToolTipsEvent(_load_tip_transforms(request.source, stored_trial.setup)))
            monitor = threading.Thread(target=publisher.monitor_trial, args=[live_trial])
            monitor.start()
            stack.callback(monitor.join)
            stack.callback(call.stop_event.set)
            live_trial.run(publisher.recording_stop_event)
    finally:
        if directory.video_path is None and not directory.poses_path.exists():
            store.delete_trial(request.trial_id)
    store.index_trial(request.trial_id)
    score_trials(store, [request.trial_id])


def _open_source(spec: protocol.SourceSpec, stack: ExitStack) -> LiveSource:
    match spec:
        case protocol.PlusSourceSpec(addresses):
            return IgtlSource(addresses)
        case protocol.CameraSourceSpec(device):
            return CameraSource(device)
        case protocol.FileSourceSpec(path):
            return IgtlSource([stack.enter_context(ReplayServer(path)).address], once=True, is_replay=True)
        case protocol.RingSourceSpec(ring_path):
            return RingSource(str(ring_path))
    raise TypeError(f"unsupported video source: {spec}")


def _load_tip_transforms(spec: protocol.SourceSpec, setup: str | None) -> dict[str, protocol.Matrix]:
    """Return the calibrations of a replayed trial directory, or else those of `setup`."""
    if isinstance(spec, protocol.FileSourceSpec) and (spec.path / CALIBRATIONS_FILE).is_file():
        calibrations = read_calibrations(spec.path / CALIBRATIONS_FILE)
    else:
        calibrations = CalibrationStore().load(setup)
    return {tool: calibration.tip_to_tool.tolist() for tool, calibration in calibrations.items()}


class _LivePublisher:
    """Sends a live trial's results and status to the client.

    The status is sent from its own thread, so that it continues while no video arrives.
    """

    def __init__(self, call: ServerCall, ring: FrameRing[protocol.DisplayFrameMetadata]) -> None:
        self.recording_stop_event = threading.Event()
        self._call = call
        self._ring = ring
        self._pose_buffer = ToolPoseBuffer()
        self._last_frame_index = 0
        self._last_status: protocol.LiveStatusEvent | None = None

    def publish_result(self, result: LiveResult) -> None:
        """Write an analyzed frame to the ring."""
        rgb = result.frame.rgb
        size = (result.record.width, result.record.height)
        if (display_size := compute_display_size(size)) != size:
            rgb = cv2.resize(rgb, display_size, interpolation=cv2.INTER_LINEAR)
        alerts = [
            LiveAlertEntry(error=alert.error, start=alert.start, end=alert.end, cause=alert.cause)
            for alert in result.alerts
        ]
        metadata = create_display_metadata(
            result.record.to_json(),
            alerts,
            result.scores,
            calibrated=result.calibrated,
            names_checked=result.names_checked,
            skipped_count=result.skipped,
        )
        self._ring.write(rgb, metadata)
        self._last_frame_index = result.frame.index

    def monitor_trial(self, live_trial: LiveTrial) -> None:
        """Forward markers to `live_trial` and its status to the client, until the recording ends."""
        is_stopping = False
        while not is_stopping and not (live_trial.acquisition and live_trial.acquisition.ended):
            is_stopping = self._call.stop_event.wait(_MONITOR_INTERVAL_S)
            while not self._call.inputs.empty():  # before stopping, so that a last marker is kept
                if isinstance(message := self._call.inputs.get(), protocol.AddMarker):
                    live_trial.mark(message.text)
            if live_trial.acquisition is not None:
                try:
                    self._publish_status(live_trial.acquisition)
                except Exception:  # a display error must not end the trial, or prevent stopping it
                    _LOGGER.exception("Failed to publish the tool poses and stream status")
        self.recording_stop_event.set()
        self._call.emit(protocol.RecordingEndedEvent())

    def _publish_status(self, acquisition: Acquisition) -> None:
        for device, (timestamp, matrix) in acquisition.poses.items():
            self._pose_buffer.add_pose(device, timestamp, matrix)
        recording = acquisition.get_status()
        status = protocol.LiveStatusEvent(
            poses=self._pose_buffer.take_new_poses(),
            problems=recording["problems"],
            is_analysis_lagging=recording["frames"]["received"] - self._last_frame_index > _MAX_LAG_FRAMES,
        )
        if status != self._last_status:
            self._call.emit(status)
            self._last_status = status
