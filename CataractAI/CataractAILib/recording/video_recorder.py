"""Encoding of live images into a video file, in a thread behind a bounded queue."""

import queue
import threading
from collections.abc import Callable
from pathlib import Path

import av
import numpy as np

from CataractAILib.domain.frame import Size, resize_image
from CataractAILib.domain.samples import ImageSample
from CataractAILib.formats.video.writer import VideoWriter
from CataractAILib.recording.live_frame import LiveFrame

_MAX_QUEUE_BYTES = 160 << 20
_MAX_QUEUE_FRAMES = 60
_ENQUEUE_TIMEOUT_S = 10.0


class VideoRecorder:
    """Assigns each image an index and a time, and encodes it. `first_image` sets the frame size and time zero."""

    def __init__(
        self, path: Path, first_image: ImageSample, setup: str | None, on_failure: Callable[[Exception], None]
    ) -> None:
        self.size: Size = (first_image.rgb.shape[1], first_image.rgb.shape[0])
        self.start_timestamp = first_image.timestamp
        self.recorded_count = 0
        self.dropped_count = 0
        self.duration = 0.0
        self._next_index = 0
        self._previous_time_ms = -1
        self._on_failure = on_failure
        capacity = max(2, min(_MAX_QUEUE_FRAMES, _MAX_QUEUE_BYTES // first_image.rgb.nbytes))
        self._queue: queue.Queue[LiveFrame | None] = queue.Queue(capacity)
        self._encoder_thread = threading.Thread(target=self._encode_frames, args=[path, setup], daemon=True)
        self._encoder_thread.start()

    def add_image(self, image: ImageSample) -> LiveFrame | None:
        """Queue `image` and return its frame, or None if it was dropped after a timeout.

        A full queue blocks the source. A replay then waits; PLUS or a camera skips frames once its buffer is full.
        """
        time_ms = max(round((image.timestamp - self.start_timestamp) * 1000), self._previous_time_ms + 1)
        rgb = _pad_to_size(image.rgb, self.size)
        frame = LiveFrame(self._next_index, time_ms / 1000, rgb, arrival_time=image.arrival_time)
        try:
            self._queue.put(frame, timeout=_ENQUEUE_TIMEOUT_S)
        except queue.Full:
            self.dropped_count += 1
            return None
        self._next_index += 1
        self._previous_time_ms = time_ms
        return frame

    def close(self) -> None:
        """Encode the queued frames and close the file."""
        self._queue.put(None)
        self._encoder_thread.join()

    def _encode_frames(self, path: Path, setup: str | None) -> None:
        frames = iter(self._queue.get, None)
        try:
            with VideoWriter(path, self.size, setup) as writer:
                for frame in frames:
                    writer.write(frame.rgb, frame.time)
                    self.recorded_count = frame.index + 1
                    self.duration = frame.time
        except Exception as error:
            self._on_failure(error)
        for _ in frames:  # Drain the queue after a failure, so that no producer blocks.
            pass


def count_frames(path: Path) -> tuple[int, float]:
    """Return the frame count of a possibly truncated video, and the time of its last frame."""
    frame_count = 0
    last_time = 0.0
    try:
        with av.open(str(path.absolute())) as container:
            for packet in container.demux(video=0):
                if packet.pts is not None and packet.time_base is not None:
                    frame_count += 1
                    last_time = float(packet.pts * packet.time_base)
    except (av.FFmpegError, IndexError):
        pass  # The file is truncated here, possibly within its header.
    return frame_count, last_time


def _pad_to_size(rgb: np.ndarray, size: Size) -> np.ndarray:
    """Scale and letterbox `rgb` to `size`. The aspect ratio is preserved, so that the eye stays round."""
    height, width = rgb.shape[:2]
    if (width, height) == size:
        return rgb
    scale = min(size[0] / width, size[1] / height)
    scaled_width = max(1, round(width * scale))
    scaled_height = max(1, round(height * scale))
    left = (size[0] - scaled_width) // 2
    top = (size[1] - scaled_height) // 2
    padded = np.zeros((size[1], size[0], 3), np.uint8)
    padded[top : top + scaled_height, left : left + scaled_width] = resize_image(rgb, (scaled_width, scaled_height))
    return padded
