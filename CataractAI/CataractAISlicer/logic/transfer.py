"""Imports trials into the store, and exports results from it. An export replaces a file only if told to."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from CataractAILib.core.files import ensure_absent, ensure_empty_directory
from CataractAILib.domain.store_results import ArchiveImportResult, ImportResult
from CataractAILib.ipc import protocol
from CataractAILib.ipc.ring import FrameRing, create_ring
from CataractAILib.ipc.tasks import TaskGenerator, TaskProgress, run_with_idle_callback
from CataractAISlicer.logic.base import BaseLogic, run_as_task
from CataractAISlicer.scene.recordings import BrowserRecording

_RING_SLOT_COUNT = 8
_MAX_UNREAD_FRAMES = _RING_SLOT_COUNT - 2


class TransferLogic(BaseLogic):
    """The import and export operations of CataractTutor."""

    @run_as_task
    def import_videos(
        self,
        inputs: Sequence[Path | str] | Path | str,
        trainee: str | None = None,
        setup: str | None = None,
        encoding: str | None = None,
    ) -> TaskGenerator[ImportResult]:
        """Copy and analyze videos, directories of videos or trials tables.

        A table's participants and setups take precedence over `trainee` and `setup`. `encoding` is that of a CSV table.
        """
        paths = [Path(path).absolute() for path in ([inputs] if isinstance(inputs, Path | str) else inputs)]
        request = protocol.ImportVideosRequest(input_paths=paths, trainee=trainee, setup=setup, encoding=encoding)
        return (yield from self.workspace.call_engine(request))

    @run_as_task
    def import_sequence(self, browser: Any, trainee: str | None = None, setup: str | None = None) -> TaskGenerator[str]:
        """Import the video and tool poses of a sequence browser node. The result is the trial's id."""
        recording = BrowserRecording(browser)
        pixel_count = next(recording.iter_frames()).size // 3
        with create_ring(protocol.CapturedFrameMetadata, slot_count=_RING_SLOT_COUNT, max_pixels=pixel_count) as ring:
            poses_path = ring.path.with_name("poses.npz")
            pose_rows: dict[str, Any] = recording.read_poses()
            np.savez(poses_path, **pose_rows)
            request = protocol.ImportSequenceRequest(
                ring_path=ring.path,
                frame_count=len(recording.times),
                poses_path=poses_path,
                trainee=trainee,
                setup=setup,
                origin=browser.GetName(),
            )
            call = yield from self.workspace.start_engine_call(request)
            sender = _SequenceSender(ring, zip(recording.times, recording.iter_frames(), strict=True))
            yield TaskProgress("Reading the sequence")
            return (yield from run_with_idle_callback(call.receive_result(sender.on_event), sender.fill_ring))

    @run_as_task
    def import_trainee(self, archive: Path | str) -> TaskGenerator[ArchiveImportResult]:
        """Import a trainee's archive. The result has their `pseudonym` and the new `trials`."""
        request = protocol.ImportArchiveRequest(archive_path=Path(archive).absolute())
        return (yield from self.workspace.call_engine(request))

    @run_as_task
    def export_trainee(self, trainee: str, archive: Path | str, *, replace: bool = False) -> TaskGenerator[int]:
        """Write a zip file of their trials and grades, without their name. The result is the number of trials."""
        request = protocol.ExportArchiveRequest(trainee=trainee, output_path=_resolve_output_path(archive, replace))
        return (yield from self.workspace.call_engine(request))

    @run_as_task
    def export_metrics(self, trial: str, table: Path | str, *, replace: bool = False) -> TaskGenerator[None]:
        """Write one trial's metrics in Perk Tutor's layout, as CSV or xlsx."""
        request = protocol.ExportMetricsRequest(trial_id=trial, output_path=_resolve_output_path(table, replace))
        yield from self.workspace.call_engine(request)

    @run_as_task
    def export_cohort(
        self, table: Path | str, setup: str | None = None, *, replace: bool = False
    ) -> TaskGenerator[None]:
        """Write a row for each trial, with its estimates, mean grades and metrics, as CSV or xlsx."""
        request = protocol.ExportCohortRequest(setup=setup, output_path=_resolve_output_path(table, replace))
        yield from self.workspace.call_engine(request)

    @run_as_task
    def export_study(self, folder: Path | str, setup: str) -> TaskGenerator[None]:
        """Write the setup's graded trials as the `metrics.csv` and `scores.csv` that `cataractai-train skill` reads."""
        ensure_empty_directory(Path(folder))
        request = protocol.ExportStudyRequest(setup=setup, output_directory=Path(folder).absolute())
        yield from self.workspace.call_engine(request)

    def export_report(self, trial: str, page: Path | str, *, replace: bool = False) -> None:
        """Write the trial's self-contained report, and return when it is written."""
        request = protocol.ExportReportRequest(trial_id=trial, output_path=_resolve_output_path(page, replace))
        self.workspace.start_task(self.workspace.call_engine(request)).wait()


class _SequenceSender:
    """Writes timed frames to a ring, without overwriting any that the engine has not read."""

    def __init__(
        self, ring: FrameRing[protocol.CapturedFrameMetadata], frames: Iterator[tuple[float, np.ndarray]]
    ) -> None:
        self._ring = ring
        self._frames = frames
        self._written_count = 0
        self._read_count = 0

    def on_event(self, event: protocol.Event) -> None:
        if isinstance(event, protocol.FramesReadEvent):
            self._read_count = event.frame_count

    def fill_ring(self) -> None:
        while self._written_count - self._read_count < _MAX_UNREAD_FRAMES:
            if (frame := next(self._frames, None)) is None:
                return
            time, rgb = frame
            self._ring.write(rgb, protocol.CapturedFrameMetadata(time))
            self._written_count += 1


def _resolve_output_path(path: Path | str, replace: bool) -> Path:
    if not replace:
        ensure_absent(Path(path), remedy="choose another name, or pass replace=True")
    return Path(path).absolute()
