"""Conversion of a trial directory, video or sequence file into the samples that a rig would have sent."""

import heapq
import json
from collections.abc import Iterator
from pathlib import Path

from CataractAILib.domain.poses import PoseTrack
from CataractAILib.domain.samples import CALIBRATIONS_DEVICE, SETUP_DEVICE, ImageSample, PoseSample, TextSample
from CataractAILib.domain.trial_directory import TrialDirectory
from CataractAILib.errors import InputError
from CataractAILib.formats.sequence.sequence_file import PoseSequence, has_images, is_sequence_file, read_sequence
from CataractAILib.formats.video.reader import VideoReader
from CataractAILib.tracking.calibrations import read_calibrations, serialize_calibrations

VIDEO_DEVICE = "Image_Reference"


class TrialPlayback:
    """The video, poses, setup name and tip calibrations stored at `path`."""

    def __init__(self, path: Path) -> None:
        trial = TrialDirectory(path if path.is_dir() else path.parent)
        video_path = path
        poses_path = path
        if trial.video_path is not None and path in (trial.path, trial.video_path):
            video_path = trial.video_path
            poses_path = trial.poses_path if trial.poses_path.is_file() else video_path
        elif path.is_dir() and trial.is_finished:
            raise InputError(f"{path}: this trial stores no video; serve the video that it was analysed from")
        has_video = not is_sequence_file(video_path) or has_images(video_path)
        self._video = VideoReader(video_path) if has_video else None
        has_poses = is_sequence_file(poses_path) or poses_path.suffix.lower() == ".mkv"
        self._sequence = read_sequence(poses_path) if has_poses else PoseSequence({}, 0.0)
        if self._video is None and not self._sequence.poses:
            raise InputError(f"{video_path}: contains neither video nor poses")

        self.metadata_messages: list[TextSample] = []
        if self._video is not None and self._video.setup is not None:
            self.metadata_messages.append(TextSample(SETUP_DEVICE, 0, self._video.setup))
        if self._sequence.poses and trial.calibrations_path.is_file():
            calibrations = serialize_calibrations(read_calibrations(trial.calibrations_path))
            self.metadata_messages.append(TextSample(CALIBRATIONS_DEVICE, 0, json.dumps(calibrations)))

    def iter_samples(self) -> Iterator[ImageSample | PoseSample]:
        """Yield the frames and poses in time order, with timestamps in seconds from the first frame."""
        frames = self._video.read_frames() if self._video else ()
        images = (ImageSample(VIDEO_DEVICE, frame.time, frame.rgb) for frame in frames)
        streams: list[Iterator[ImageSample | PoseSample]] = [images]
        for name, track in self._sequence.poses.items():
            streams.append(_iter_poses(name, track.shift_times(-self._sequence.start)))
        return heapq.merge(*streams, key=lambda sample: sample.timestamp)


def _iter_poses(name: str, track: PoseTrack) -> Iterator[PoseSample]:
    for time, matrix, is_valid in zip(track.times, track.matrices, track.valid, strict=True):
        yield PoseSample(name, float(time), matrix if is_valid else None)
