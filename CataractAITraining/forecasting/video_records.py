"""Tracking of a training video within the microscope's image, as `analyze` does it."""

from collections.abc import Iterator

from CataractAILib.domain.frame import crop_rgb, get_decode_size
from CataractAILib.forecasting.windows import SampleClock
from CataractAILib.formats.video.reader import VideoReader
from CataractAILib.perception.detector import Detector
from CataractAILib.perception.microscope_image import find_microscope_image
from CataractAILib.perception.tracker import Tracker
from CataractAILib.records import FrameRecord


def track_video(
    video: VideoReader, detector: Detector, start: float | None, end: float | None, rate_hz: float | None = None
) -> Iterator[FrameRecord]:
    """Yield the records from `start` to `end` with the file's timestamps, for every frame or at `rate_hz`."""
    image = find_microscope_image(video, start, end)
    image_box = None if image is None else image.box
    size = video.size if image is None else image.frame_size or video.size
    box = image_box or (0, 0, size[0], size[1])
    box_size = round(box[2] - box[0]), round(box[3] - box[1])
    tracker = Tracker()
    clock = None if rate_hz is None else SampleClock(rate_hz)
    for frame in video.read_frames(get_decode_size(size, box, detector.get_working_size(*box_size)), start, end):
        if clock is None or clock.advance(frame.time):
            detection = detector.detect(crop_rgb(frame.rgb, box, size), box_size)
            yield tracker.update(frame.index, frame.time, size, detection, image_box=image_box)
