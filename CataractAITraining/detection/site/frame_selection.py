"""Selection of the frames that are most informative to label: diverse, and uncertain for the model."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from CataractAILib.analysis.fingerprints import compute_recording_id
from CataractAILib.core.constants import OTHER_TOOL, TOOL_NAMES
from CataractAILib.core.files import ensure_empty_directory
from CataractAILib.core.progress import ProgressCallback
from CataractAILib.domain.frame import crop_rgb, get_decode_size
from CataractAILib.domain.trial_title import STORE_TRIAL_ID
from CataractAILib.errors import InputError
from CataractAILib.formats.trials_table import TrialRow
from CataractAILib.formats.video.reader import VideoReader
from CataractAILib.masking.masker import mask_stills
from CataractAILib.perception.detector import Detector
from CataractAILib.perception.microscope_image import MicroscopeImage, find_microscope_image
from CataractAILib.perception.tracker import Tracker
from CataractAILib.records import Box, FrameRecord
from CataractAITraining.datasets.formats.cvat import write_cvat_prelabels
from CataractAITraining.datasets.formats.panel import write_panel_labels
from CataractAITraining.datasets.image_resolver import write_image
from CataractAITraining.datasets.labels import LabeledFrame, convert_record_to_labels

_MIN_INTERVAL_S = 0.5
_MAX_CANDIDATE_COUNT = 600  # per video; a long video is sampled at a longer interval
_THUMBNAIL_SIZE = (16, 12)
_RECORDING_ID_LENGTH = 12


@dataclass(frozen=True)
class Candidate:
    """A frame that may be selected for labeling."""

    record: FrameRecord  # the model's prediction
    descriptor: np.ndarray  # similar for redundant frames
    priority: float


def pick_frames(
    detector: Detector,
    trials: Sequence[TrialRow],
    frame_count: int,
    output_directory: Path,
    *,
    progress: ProgressCallback | None = None,
) -> list[LabeledFrame]:
    """Write up to `frame_count` masked frames, with the predictions as prelabels for the panel and for CVAT."""
    ensure_empty_directory(output_directory, ignore_hidden=True)
    videos = [_open_video(trial) for trial in trials]
    images = [find_microscope_image(video, trial.start, trial.end) for trial, video in zip(trials, videos, strict=True)]
    sources = list(zip(trials, videos, images, strict=True))
    candidates = []
    for index, (trial, video, image) in enumerate(sources):
        if progress is not None:
            progress(index / len(sources), f"Looking through {trial.trial}")
        candidates.append(_find_candidates(detector, trial, video, image))
    if not any(candidates):
        raise InputError(
            "No eye was found in any frame, so the surgical field cannot be masked and no frame was picked. "
            "Check that the videos show the whole eye, lit and in focus."
        )
    frames = []
    selections = select_candidates(candidates, frame_count)
    for (trial, video, image), video_name, selection in zip(sources, _get_video_names(trials), selections, strict=True):
        selected_frames = _read_candidates(trial, video, image, selection)
        for (_, record), rgb in zip(selected_frames, mask_stills(selected_frames), strict=True):
            path = output_directory / "images" / f"{video_name}__{record.index:06d}.png"
            write_image(path, rgb)
            # Detect again on the masked image, in which a tool ends at the edge of the surgical field.
            detection = detector.detect(rgb, (record.width, record.height))
            prediction = replace(record, lens=detection.lens, limbus=detection.limbus, tools=detection.tools)
            frames.append(convert_record_to_labels(prediction, path, video_name, trial.participant))
    write_cvat_prelabels(output_directory, frames)
    write_panel_labels(output_directory, frames)
    return frames


def select_candidates(candidates: Sequence[Sequence[Candidate]], count: int) -> list[list[Candidate]]:
    """Select `count` candidates by weighted farthest-point sampling, round-robin over the videos.

    Each pick maximizes the priority times the distance to the nearest previous pick. Both the argument and the result
    have one list per video.
    """
    pool = [candidate for video in candidates for candidate in video]
    video_indices = np.repeat(np.arange(len(candidates)), [len(video) for video in candidates])
    descriptors = np.array([candidate.descriptor for candidate in pool])
    priorities = np.array([candidate.priority for candidate in pool])
    distances = np.full(len(pool), 1e3)
    is_available = np.ones(len(pool), dtype=bool)
    selections: list[list[Candidate]] = [[] for _ in candidates]
    for _ in range(min(count, len(pool))):
        selected_counts = np.array([len(video) for video in selections])[video_indices]
        is_eligible = is_available & (selected_counts == selected_counts[is_available].min())
        best_index = int(np.where(is_eligible, priorities * distances, -1).argmax())
        selections[video_indices[best_index]].append(pool[best_index])
        is_available[best_index] = False
        distances = np.minimum(distances, np.linalg.norm(descriptors - descriptors[best_index], axis=1))
    return selections


def _open_video(trial: TrialRow) -> VideoReader:
    if trial.video is None:
        raise InputError(f"trial {trial.trial}: no video is given")
    return VideoReader(trial.video)


def _get_video_names(trials: Sequence[TrialRow]) -> list[str]:
    """Return a distinct name for each video, for use in image file names, which are all that CVAT preserves.

    A source file's name is never used. A store finds a deleted trial's frames by the trial's id.
    """
    names: list[str] = []
    for trial in trials:
        title = trial.title or (trial.trial if STORE_TRIAL_ID.fullmatch(trial.trial) else "")
        name = re.sub(r"[\W_]+", "_", title).strip("_") or f"video_{compute_recording_id(trial)[:_RECORDING_ID_LENGTH]}"
        while name.casefold() in map(str.casefold, names):
            name += f"_{len(names) + 1}"
        names.append(name)
    return names


def _find_candidates(
    detector: Detector, trial: TrialRow, video: VideoReader, image: MicroscopeImage | None
) -> list[Candidate]:
    """Return sampled frames that show an eye, because masking blanks all others.

    The records are in the coordinates of the microscope image.
    """
    duration_s = (trial.end or video.duration or 0) - (trial.start or 0)
    interval_s = max(_MIN_INTERVAL_S, duration_s / _MAX_CANDIDATE_COUNT)
    frame_size = (None if image is None else image.frame_size) or video.size
    box: Box = (0, 0, frame_size[0], frame_size[1]) if image is None else image.box
    x0, y0, x1, y1 = box
    size = round(x1) - round(x0), round(y1) - round(y0)
    candidates: list[Candidate] = []
    last_time = -math.inf
    decode_size = get_decode_size(frame_size, box, detector.get_working_size(*size))
    for frame in video.read_frames(decode_size, trial.start, trial.end):
        if frame.time - last_time >= interval_s:
            last_time = frame.time
            rgb = crop_rgb(frame.rgb, box, frame_size)
            record = Tracker().update(frame.index, frame.time, size, detector.detect(rgb, size))
            if record.eye is not None:
                previous = candidates[-1].record if candidates else record
                candidates.append(
                    Candidate(record, _compute_descriptor(rgb, record), _compute_priority(record, previous))
                )
    if last_time == -math.inf:
        raise InputError(f"{video.path}: no frames between the start and the end of trial {trial.trial}")
    return candidates


def _read_candidates(
    trial: TrialRow, video: VideoReader, image: MicroscopeImage | None, candidates: Sequence[Candidate]
) -> list[tuple[np.ndarray, FrameRecord]]:
    """Return each candidate's microscope image at full resolution with its record, in chronological order."""
    pending_records = {candidate.record.index: candidate.record for candidate in candidates}
    if not pending_records:
        return []
    frames = []
    for frame in video.read_frames(None if image is None else image.frame_size, trial.start, trial.end):
        if (record := pending_records.pop(frame.index, None)) is not None:
            frames.append((frame.rgb if image is None else crop_rgb(frame.rgb, image.box, frame.size), record))
        if not pending_records:
            break
    return frames


def _compute_descriptor(rgb: np.ndarray, record: FrameRecord) -> np.ndarray:
    """Concatenate a thumbnail, which captures undetected tools, with the presence and tip of each tool class."""
    thumbnail = cv2.resize(rgb, _THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA).ravel() / 255
    tools = np.zeros((len(TOOL_NAMES), 3))
    for tool in record.tools:
        tools[TOOL_NAMES.index(tool.name)] = 0.5, tool.tip[0] / record.width, tool.tip[1] / record.height
    return np.concatenate([thumbnail / 2, tools.ravel()])


def _compute_priority(record: FrameRecord, previous: FrameRecord) -> float:
    """Return a priority that increases with low confidence, unnamed tools and names changed since `previous`."""
    uncertainties = [1.0 if tool.name == OTHER_TOOL else 1 - tool.confidence for tool in record.tools]
    uncertainties.append(1.0 if record.lens is None else 1 - record.lens.confidence)
    has_changed_names = {tool.name for tool in record.tools} != {tool.name for tool in previous.tools}
    return 0.5 + 0.5 * bool(record.tools) + max(uncertainties) + 0.5 * has_changed_names
