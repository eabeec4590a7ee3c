"""Detection of missing video: lost frames, a frozen or blank image, and cuts.

Compression removes sensor noise, so the frames of a still eye can be identical to those of a frozen image. A run of
repeated frames therefore counts as frozen only if its context rules out stillness: it ends in a jump, a hand-held tool
is on the eye, or the eye's motion or the sensor's noise stopped at once.
"""

import itertools
import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import Self

import cv2
import numpy as np

from CataractAILib.domain.frame import Frame, Rgb, Size
from CataractAILib.perception.detector import Detection
from CataractAILib.records import GapKind

MIN_GAP_S = 0.3  # the metrics need no more than five frames a second
MIN_FROZEN_S = 1.0

_MIN_LOST_PERIODS = 2.5
_PERIOD_WINDOW_SIZE = 15
_MAX_GRAY_WIDTH = 640
_THUMBNAIL_SIZE = (80, 56)
# In gray levels.
_BLANK_TOLERANCE = 6
_MAX_REPEAT_MEAN_DIFFERENCE = 0.06
_MIN_SENSOR_NOISE = 0.5
_MAX_KEYFRAME_DIFFERENCE = 12  # of a thumbnail pixel, when an encoder refreshes an unchanged image
_CONTRAST_FLOOR = 4
# A change is the mean absolute difference of two standardized thumbnails.
_MIN_MOTION_CHANGE = 0.015
_MAX_COMPRESSION_CHANGE = 0.06
_MIN_JUMP_CHANGE = 0.12  # nine in ten pairs of frames 3 to 10 s apart in real surgery exceed this
_MIN_JUMP_RATIO = 3.0  # to the largest change in the neighboring frames
_NEIGHBOR_COUNT = 2
_NEIGHBOR_WINDOW_S = 0.1  # spans the duplicates of a video whose frame rate was raised
_MIN_BLANK_FRACTION = 0.9  # leaves room for a "No signal" caption
_MAX_STEADY_TIP_SHIFT = 0.05  # in limbus radii


@dataclass(frozen=True)
class DetectedFrame:
    """A frame and its detection, with the reduced copies of the microscope's image that gap detection compares."""

    frame: Frame
    detection: Detection
    gray: np.ndarray
    thumbnail: np.ndarray
    eye_fractions: tuple[float, float, float, float]  # the eye's box over the image's size; the whole image if no eye

    @classmethod
    def create(cls, frame: Frame, image_rgb: Rgb, image_size: Size, detection: Detection) -> Self:
        """Reduce `image_rgb`, which has any scale. `detection` is in pixels of an image of `image_size`."""
        stride = math.ceil(image_rgb.shape[1] / _MAX_GRAY_WIDTH)
        gray = cv2.cvtColor(image_rgb, cv2.COLOR_RGB2GRAY)[::stride, ::stride]
        width, height = image_size
        region = detection.limbus or detection.lens
        x0, y0, x1, y1 = (0, 0, width, height) if region is None else region.box
        thumbnail = cv2.resize(gray, _THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA)
        return cls(frame, detection, gray, thumbnail, (x0 / width, y0 / height, x1 / width, y1 / height))

    @property
    def time(self) -> float:
        return self.frame.time


class GapDetector:
    """Classifies the interval before each frame of one trial. Frames must be given in order."""

    def __init__(self) -> None:
        self.has_image = True  # False if the latest frame is frozen or blank
        self.repeat_count = 0  # frames in the current run of repeats
        self._history: deque[DetectedFrame] = deque()
        self._periods_s: deque[float] = deque(maxlen=_PERIOD_WINDOW_SIZE)
        self._first: DetectedFrame | None = None
        self._run_start: DetectedFrame | None = None
        self._before_run: list[DetectedFrame] = []
        self._was_exact_repeat = False
        self._gap: GapKind | None = None

    def update(self, current: DetectedFrame, following: Sequence[DetectedFrame] = ()) -> GapKind | None:
        """Return why the video between the previous frame and `current` is missing, or None.

        Cuts are detected only with `following`, the next few frames. A skip in the frame index is not a gap.
        """
        self._first = self._first or current
        previous = self._history[-1] if self._history else None
        ongoing_gap = None if self.has_image else self._gap
        run_duration_s = 0.0 if previous is None or self._run_start is None else previous.time - self._run_start.time
        is_lost = previous is not None and self._are_frames_lost(previous, current, following)
        self._update_run(previous, current)

        image_gap = self._classify_image(current)
        self.has_image = image_gap is None
        self._gap = image_gap or ongoing_gap or ("lost" if is_lost else None)
        if self._gap is None and not self.repeat_count and self._is_jump(current, following):
            self._gap = "frozen" if run_duration_s >= MIN_GAP_S else "cut"

        self._history.append(current)
        while len(self._history) > _NEIGHBOR_COUNT + 1 and self._history[1].time < current.time - _NEIGHBOR_WINDOW_S:
            self._history.popleft()
        return self._gap

    def _are_frames_lost(
        self, previous: DetectedFrame, current: DetectedFrame, following: Sequence[DetectedFrame]
    ) -> bool:
        frame_count = max(1, current.frame.index - previous.frame.index)
        interval_s = current.time - previous.time
        periods_s = [*self._periods_s, *np.diff([frame.time for frame in (current, *following)])]
        self._periods_s.append(interval_s / frame_count)
        if not periods_s:
            return False
        period_s = median(periods_s)
        return bool(interval_s - (frame_count - 1) * period_s > max(MIN_GAP_S, _MIN_LOST_PERIODS * period_s))

    def _update_run(self, previous: DetectedFrame | None, current: DetectedFrame) -> None:
        """Extend the run of frames that repeat `_run_start`, or start a new run at `current`."""
        start = self._run_start
        if previous is not None and start is not None and current.gray.shape == start.gray.shape:
            is_exact = _compute_eye_difference(previous.gray, current.gray, start).mean() <= _MAX_REPEAT_MEAN_DIFFERENCE
            may_be_keyframe = self._was_exact_repeat and self.repeat_count > 1
            self._was_exact_repeat = is_exact
            if (is_exact or may_be_keyframe) and (
                _compute_eye_difference(start.thumbnail, current.thumbnail, start).max() <= _MAX_KEYFRAME_DIFFERENCE
            ):
                self.repeat_count += 1
                return
        self._run_start = current
        self.repeat_count = 0
        self._was_exact_repeat = False
        self._before_run = list(self._history)

    def _is_stillness_plausible(self, run_start: DetectedFrame) -> bool:
        """Return whether a static scene can explain the run of repeats that begins at `run_start`.

        A hand cannot hold a tool motionless, and neither eye motion nor sensor noise stops within one frame.
        """
        assert self._first is not None
        if _get_tips_on_eye(run_start.detection):
            return _measure_change(self._first, run_start) < _MAX_COMPRESSION_CHANGE  # nothing has moved yet
        previous_frames = [frame for frame in self._before_run if frame.detection.lens is not None]
        was_moving = any(_measure_change(frame, run_start) >= _MIN_MOTION_CHANGE for frame in previous_frames)
        was_noisy = len(previous_frames) > _NEIGHBOR_COUNT and all(
            first.gray.shape == second.gray.shape and cv2.absdiff(first.gray, second.gray).mean() >= _MIN_SENSOR_NOISE
            for first, second in itertools.pairwise([*previous_frames, run_start])
        )
        may_be_tool_leaving = any(frame.detection.tools for frame in previous_frames)
        return may_be_tool_leaving or not (was_moving or was_noisy)

    def _classify_image(self, current: DetectedFrame) -> GapKind | None:
        assert self._run_start is not None
        is_long_run = current.time - self._run_start.time >= MIN_FROZEN_S
        if current.detection.lens is None:
            is_uniform = np.abs(current.thumbnail - np.median(current.thumbnail)) <= _BLANK_TOLERANCE
            return "blank" if is_long_run or is_uniform.mean() >= _MIN_BLANK_FRACTION else None
        return "frozen" if is_long_run and not self._is_stillness_plausible(self._run_start) else None

    def _is_jump(self, current: DetectedFrame, following: Sequence[DetectedFrame]) -> bool:
        """Return whether the change far exceeds that of neighboring frames, and is not a shift or lighting alone."""
        if not self._history or not following:
            return False
        previous = self._history[-1]
        change = _measure_change(previous, current)
        if change < _MIN_JUMP_CHANGE or (previous.detection.lens is None and current.detection.lens is None):
            return False
        neighbors = [*itertools.pairwise(self._history), *itertools.pairwise([current, *following])]
        return (
            change >= _MIN_JUMP_RATIO * max(_measure_change(*pair) for pair in neighbors)
            and _measure_aligned_change(previous, current) >= _MIN_JUMP_CHANGE
            and not _are_tips_steady(previous.detection, current.detection)
        )


def mark_gaps(frames: Iterable[DetectedFrame]) -> Iterator[tuple[Frame, Detection, GapKind | None]]:
    """Yield each frame of a recording with its detection, which is empty if it is frozen or blank, and its gap.

    Repeated frames are held back until their run is classified, so that a gap is marked from its first frame.
    """
    detector = GapDetector()
    repeats: list[tuple[Frame, Detection]] = []
    for current, following in _iter_with_lookahead(frames):
        gap = detector.update(current, following)
        if gap is None and detector.repeat_count:
            # Repeats share one frame's pixels, so that a long run takes little memory.
            source = repeats[0][0] if repeats else current.frame
            repeats.append((replace(source, index=current.frame.index, time=current.time), current.detection))
            continue
        is_run_missing = gap == "frozen" or (gap == "blank" and detector.repeat_count > 0)
        for frame, detection in repeats:
            yield (frame, Detection(), gap) if is_run_missing else (frame, detection, None)
        repeats.clear()
        yield current.frame, current.detection if detector.has_image else Detection(), gap
    for frame, detection in repeats:
        yield frame, detection, None


def _iter_with_lookahead(frames: Iterable[DetectedFrame]) -> Iterator[tuple[DetectedFrame, list[DetectedFrame]]]:
    window: deque[DetectedFrame] = deque()
    for frame in frames:
        window.append(frame)
        while len(window) > _NEIGHBOR_COUNT and frame.time - window[0].time >= _NEIGHBOR_WINDOW_S:
            yield window.popleft(), list(window)
    while window:
        yield window.popleft(), list(window)


def _compute_eye_difference(first: np.ndarray, second: np.ndarray, reference: DetectedFrame) -> np.ndarray:
    """Return the absolute difference within the eye's box, which leaves out a clock that runs beside a frozen image."""
    height, width = first.shape
    x0, y0, x1, y1 = np.multiply(reference.eye_fractions, (width - 1, height - 1) * 2).astype(int)
    return np.asarray(cv2.absdiff(first, second)[y0 : y1 + 1, x0 : x1 + 1])


def _standardize_image(gray: np.ndarray) -> np.ndarray:
    mean, deviation = cv2.meanStdDev(gray)
    return (gray.astype(np.float32) - mean.item()) / (deviation.item() + _CONTRAST_FLOOR)


def _measure_change(first: DetectedFrame, second: DetectedFrame) -> float:
    return float(np.abs(_standardize_image(first.thumbnail) - _standardize_image(second.thumbnail)).mean())


def _measure_aligned_change(first: DetectedFrame, second: DetectedFrame) -> float:
    """Return the change that remains after the best translation, such as a knock to the microscope."""
    source = _standardize_image(first.thumbnail)
    target = _standardize_image(second.thumbnail)
    window = cv2.createHanningWindow(_THUMBNAIL_SIZE, cv2.CV_32F)
    (shift_x, shift_y), _ = cv2.phaseCorrelate(source.copy(), target.copy(), window)  # it modifies its inputs
    translation = np.array([[1, 0, shift_x], [0, 1, shift_y]])
    aligned = cv2.warpAffine(source, translation, _THUMBNAIL_SIZE, borderMode=cv2.BORDER_REPLICATE)
    return float(np.abs(aligned - target).mean())


def _get_tips_on_eye(detection: Detection) -> list[complex]:
    """Return the tool tips within the limbus, in limbus radii from its center."""
    region = detection.limbus or detection.lens
    if region is None:
        return []
    tips = [(complex(*tool.tip) - complex(*region.centre)) / max(region.radius, 1) for tool in detection.tools]
    return [tip for tip in tips if abs(tip) <= 1]


def _are_tips_steady(before: Detection, after: Detection) -> bool:
    tips_before = _get_tips_on_eye(before)
    tips_after = _get_tips_on_eye(after)
    return len(tips_before) == len(tips_after) > 0 and all(
        min(abs(tip - other) for other in tips_before) <= _MAX_STEADY_TIP_SHIFT for tip in tips_after
    )
