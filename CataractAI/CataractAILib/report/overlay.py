"""The annotated video: tracks on the masked video, and a panel beside it so that no text covers the eye."""

import math
from collections import deque
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from CataractAILib.core.progress import ProgressCallback
from CataractAILib.domain.frame import Rgb, Size
from CataractAILib.domain.summary import TrialSummary
from CataractAILib.formats.video.reader import VideoReader
from CataractAILib.formats.video.writer import VideoWriter
from CataractAILib.masking.masker import mask_video
from CataractAILib.records import Box, FrameRecord, Point, Region
from CataractAILib.report.drawing import TOOL_COLOR, TrackCanvas
from CataractAILib.report.panel import PANEL_WIDTH, build_panel_state, draw_panel

ENCODER_THREADS = 3
_HEIGHT = 720
_MAX_WIDTH = 2560
_TRAIL_S = 1.0
_CORNER_FRACTION = 0.15  # of a box's shorter side


class OverlayRenderer:
    """Draws the overlay on a trial's frames, in time order. `frame_size` is the size that its records state."""

    def __init__(self, summary: TrialSummary, frame_size: Size) -> None:
        self._summary = summary
        self._scale = min(_HEIGHT / frame_size[1], _MAX_WIDTH / frame_size[0])
        self.video_size = scale_to_even_size(frame_size, self._scale)
        self.output_size = (self.video_size[0] + PANEL_WIDTH, _HEIGHT)
        self._image = np.zeros((_HEIGHT, self.output_size[0], 3), np.uint8)
        self._recent_records: deque[FrameRecord] = deque()

    def draw_frame(self, rgb: Rgb, record: FrameRecord) -> Rgb:
        """Return `rgb`, a masked frame at `video_size`, with its overlay. The next call overwrites the result."""
        self._recent_records.append(record)
        while self._recent_records[0].time < record.time - _TRAIL_S:
            self._recent_records.popleft()
        width, height = self.video_size
        self._image[:height, :width] = rgb
        self._image[height:] = 0
        canvas = TrackCanvas(self._image, self._scale)
        canvas.draw_tracks(record)
        for tool in record.tools:
            _draw_corners(canvas, tool.box, record.lens)
            canvas.draw_line(_compute_trail(self._recent_records, tool.track), TOOL_COLOR)
        self._image[:, width:] = draw_panel(build_panel_state(record, self._summary), _HEIGHT)
        return self._image


def scale_to_even_size(size: Size, scale: float) -> Size:
    """Return `size` times `scale`, rounded to the even sides that 4:2:0 video requires."""
    width, height = (max(2, 2 * round(side * scale / 2)) for side in size)
    return width, height


def write_overlay(
    path: Path,
    video: VideoReader,
    records: Iterable[FrameRecord],
    summary: TrialSummary,
    progress: ProgressCallback | None = None,
) -> None:
    """Write the annotated video to `path`. It decodes `video` again, so that an overlay cannot change a result."""
    records = iter(records)
    first_record = next(records)
    frame_size = (first_record.width, first_record.height)  # not `video.size` where stereo views are stored squeezed
    renderer = OverlayRenderer(summary, frame_size)
    frames = video.read_frames(renderer.video_size, summary["start"], summary["end"])
    fps = video.fps or 30
    with VideoWriter(
        path, renderer.output_size, fps=fps, crf=25, preset="superfast", threads=ENCODER_THREADS
    ) as writer:
        for frame, record in mask_video(zip(frames, chain([first_record], records), strict=True)):
            writer.write(renderer.draw_frame(frame.rgb, record), record.time)
            if progress is not None and record.index % 30 == 0:
                progress(record.index / summary["frames"], f"Drawing the overlay of {summary['name']}")


def _compute_trail(recent_records: Sequence[FrameRecord], track: int | None) -> list[Point]:
    """Return the track's recent tip positions in the latest frame's pixels, compensated for the eye's motion."""
    eye = recent_records[-1].eye
    if eye is None:
        return [tool.tip for tool in recent_records[-1].tools if tool.track == track]
    tips_mm = [
        record.eye.to_mm(tool.tip)
        for record in recent_records
        if record.eye
        for tool in record.tools
        if tool.track == track
    ]
    return [(eye.centre[0] + x / eye.mm_per_pixel, eye.centre[1] + y / eye.mm_per_pixel) for x, y in tips_mm]


def _draw_corners(canvas: TrackCanvas, box: Box, lens: Region | None) -> None:
    """Draw the corners of `box` that are clear of `lens`, since a full box would cross the pupil."""
    x0, y0, x1, y1 = box
    arm_length = _CORNER_FRACTION * min(x1 - x0, y1 - y0)
    for x, inward_x in ((x0, arm_length), (x1, -arm_length)):
        for y, inward_y in ((y0, arm_length), (y1, -arm_length)):
            if lens is None or math.dist((x, y), lens.centre) > lens.radius + arm_length:
                canvas.draw_line([(x + inward_x, y), (x, y), (x, y + inward_y)], TOOL_COLOR)
