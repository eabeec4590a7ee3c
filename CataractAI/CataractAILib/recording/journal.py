"""The pose journal: one append-only file per transform, which stays readable if it is truncated at any byte."""

import json
import shutil
from pathlib import Path
from typing import BinaryIO

import numpy as np

from CataractAILib.core.files import move_path
from CataractAILib.domain.poses import PoseTrack
from CataractAILib.domain.samples import PoseSample
from CataractAILib.formats.sequence.sequence_file import write_poses
from CataractAILib.recording.files import RECORDING_FORMAT, RecordingFiles
from CataractAILib.streaming.stream_statistics import MAX_DEVICES

_ENTRY_DTYPE = np.dtype([("time", "<f8"), ("matrix", "<f4", (4, 4))])  # The matrix of a hidden tool is all zeros.


class PoseJournal:
    """Writes poses without buffering, so that they survive a killed process."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._files: dict[str, BinaryIO] = {}

    def append(self, pose: PoseSample) -> bool:
        """Write `pose`, and return whether it was stored. Transforms beyond `MAX_DEVICES` are not."""
        if pose.device not in self._files:
            if len(self._files) >= MAX_DEVICES:
                return False
            self._directory.mkdir(exist_ok=True)
            self._files[pose.device] = (self._directory / f"{len(self._files)}.bin").open("xb", buffering=0)
            header = json.dumps({"format": RECORDING_FORMAT, "name": pose.device})
            self._files[pose.device].write(f"{header}\n".encode())
        entry = np.array((pose.timestamp, 0 if pose.matrix is None else pose.matrix), _ENTRY_DTYPE)
        return self._files[pose.device].write(entry.tobytes()) == _ENTRY_DTYPE.itemsize

    def close(self) -> None:
        for file in self._files.values():
            file.close()


def convert_journal(files: RecordingFiles, setup: str | None, video_start: float | None) -> int:
    """Write the journal's poses to the sequence file, then delete the journal. Return the pose count."""
    tracks: dict[str, PoseTrack] = {}
    for path in sorted(files.journal.glob("*.bin")):
        tracks |= _read_journal_file(path)
    write_poses(files.poses, tracks, setup, video_start)
    if files.journal.is_dir():
        # Rename atomically before deleting, so that recovery never reads a partly deleted journal.
        shutil.rmtree(move_path(files.journal, files.directory / ".converted"))
    return sum(map(len, tracks.values()))


def _read_journal_file(path: Path) -> dict[str, PoseTrack]:
    """Return the file's track by transform name, or nothing if its header is truncated."""
    with path.open("rb") as file:
        header = file.readline()
        if not header.endswith(b"\n"):
            return {}
        entries = np.fromfile(file, _ENTRY_DTYPE)
    track = PoseTrack(entries["time"], entries["matrix"], entries["matrix"][:, 3, 3] == 1)
    return {json.loads(header)["name"]: track.sort_by_time()}
