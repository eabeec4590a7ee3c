"""The analysis pipeline from frames to records, shared by files, live streams, the command line and Slicer."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from CataractAILib.core.constants import DEFAULT_FALSE_ALERTS_PER_MINUTE, LIMBUS_DIAMETER_MM, SIMULATOR_SETUP
from CataractAILib.core.jobs import get_cpu_count
from CataractAILib.core.setup_name import is_reserved_setup_name, validate_setup_name
from CataractAILib.domain.frame import Frame, Size, crop_rgb, get_decode_size
from CataractAILib.forecasting.monitor import RiskMonitor
from CataractAILib.inference.manifest import Role
from CataractAILib.inference.models import Model, find_model, require_model
from CataractAILib.perception.detector import Detection, Detector, open_detector
from CataractAILib.perception.gaps import DetectedFrame, GapDetector, mark_gaps
from CataractAILib.perception.microscope_image import LiveImageFinder, MicroscopeImage, resolve_crop
from CataractAILib.perception.tracker import Tracker
from CataractAILib.records import Box, Crop, FrameRecord, GapKind

_MAX_THREAD_COUNT = 6  # beyond this the decoder is the limit


@dataclass(frozen=True)
class AnalysisOptions:
    """The user's options for the analysis of a trial."""

    models: Path | None = None  # a model or a directory of models; the pretrained models fill the other roles
    setup: str | None = None
    participant: str | None = None
    overlay: bool = False
    pixel_forecast: bool = False
    fps: float | None = None  # of a directory of images
    limbus_diameter_mm: float = LIMBUS_DIAMETER_MM
    false_alerts_per_minute: float = DEFAULT_FALSE_ALERTS_PER_MINUTE
    threads: int | None = None  # frames analyzed in parallel; by default one per core
    crop: Crop | None = None  # the microscope's image within the frame; detected by default
    target_diameter_mm: float | None = None  # of the report's target ring; by default the trial's own, else 5.25


@dataclass(frozen=True)
class Models:
    """The models that an analysis uses, by role."""

    perception: Model
    forecaster: Model | None
    pixel_forecaster: Model | None
    score: Model | None

    @classmethod
    def find(cls, options: AnalysisOptions) -> Self:
        """Find each role's model in `options.models`, or else among the pretrained models."""
        perception = require_model("perception", options.models)
        pixel = find_model("pixel_forecaster", options.models) if options.pixel_forecast else None
        return cls(perception, find_model("forecaster", options.models), pixel, find_model("score", options.models))

    def index_by_role(self) -> dict[Role, Model]:
        return {model.manifest["role"]: model for model in vars(self).values() if model is not None}


def resolve_setup_name(user_setup: str | None, source_setup: str | None, source: object) -> str | None:
    """Return `user_setup`, or else the setup that `source` declares. Only simulated data may be `simulator`."""
    validate_setup_name(user_setup, source=source, is_simulated=source_setup == SIMULATOR_SETUP)
    if is_reserved_setup_name(user_setup):
        return source_setup
    return (user_setup or "").strip() or source_setup


class Pipeline:
    """Analyzes one trial. Detection is independent per frame; tracking and forecasting need the frames in order."""

    def __init__(
        self, models: Models, options: AnalysisOptions, setup: str | None, detector: Detector | None = None
    ) -> None:
        self.detector = detector or open_detector(models.perception)
        self.risk_monitor = (
            RiskMonitor(models.forecaster, setup, options.false_alerts_per_minute) if models.forecaster else None
        )
        self._tracker = Tracker(options.limbus_diameter_mm)
        self._thread_count = options.threads or min(get_cpu_count(), _MAX_THREAD_COUNT)
        self._crop = options.crop
        self._image_finder = LiveImageFinder()
        self._live_gap_detector = GapDetector()
        self._pixel_forecaster = None
        if models.pixel_forecaster is not None and models.pixel_forecaster.covers_setup(setup):
            from CataractAILib.forecasting.pixel import PixelForecaster

            self._pixel_forecaster = PixelForecaster(models.pixel_forecaster, self._thread_count)

    @property
    def has_pixel_forecast(self) -> bool:
        return self._pixel_forecaster is not None

    def get_decode_size(self, size: Size, image: MicroscopeImage | None) -> Size:
        """Return the size to decode frames of `size` at, so that perception need not scale the microscope's image."""
        if image is None:
            return self.detector.get_working_size(*size)
        working_size = self.detector.get_working_size(*_get_box_size(image.box))
        return get_decode_size(image.frame_size or size, image.box, working_size)

    def analyze(self, frame: Frame) -> FrameRecord:
        """Analyze one live frame, at its full size, without looking ahead."""
        if self._crop is None:
            image = self._image_finder.update(frame)
        else:
            image = resolve_crop(self._crop, frame.size, "the live video")
        detected = self._detect(frame, frame.size, image)
        gap = self._live_gap_detector.update(detected)
        return self._track(
            frame, frame.size, image, detected.detection if self._live_gap_detector.has_image else Detection(), gap
        )

    def analyze_all(
        self, frames: Iterable[Frame], size: Size, image: MicroscopeImage | None = None
    ) -> Iterator[tuple[Frame, FrameRecord]]:
        """Analyze a recording's frames, which are displayed at `size`. The records do not depend on the threads."""
        for frame, detection, gap in mark_gaps(self._detect_all(frames, size, image)):
            yield frame, self._track(frame, size, image, detection, gap)

    def recompute_forecasts(
        self, frames: Iterable[Frame], records: Iterable[FrameRecord]
    ) -> Iterator[tuple[Frame, FrameRecord]]:
        """Yield the result of `analyze_all` from stored `records` of the same perception model and scale."""
        for frame, record in zip(frames, records, strict=True):
            yield frame, self._forecast(frame, replace(record, risk=None, errors_now=(), pixel_risk=None))

    def _detect_all(
        self, frames: Iterable[Frame], size: Size, image: MicroscopeImage | None
    ) -> Iterator[DetectedFrame]:
        pending: deque[Future[DetectedFrame]] = deque()
        with ThreadPoolExecutor(self._thread_count) as pool:
            for frame in frames:
                pending.append(pool.submit(self._detect, frame, size, image))
                if len(pending) > 2 * self._thread_count:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()

    def _detect(self, frame: Frame, size: Size, image: MicroscopeImage | None) -> DetectedFrame:
        """Run perception on the microscope's image. The detection is in that image's coordinates."""
        rgb = frame.rgb
        if image is not None:
            rgb = crop_rgb(rgb, image.box, image.frame_size or size)
            size = _get_box_size(image.box)
        return DetectedFrame.create(frame, rgb, size, self.detector.detect(rgb, size))

    def _track(
        self, frame: Frame, size: Size, image: MicroscopeImage | None, detection: Detection, gap: GapKind | None
    ) -> FrameRecord:
        if image is not None:
            size = image.frame_size or size
        image_box = None if image is None else image.box
        record = self._tracker.update(frame.index, frame.time, size, detection, image_box=image_box, gap=gap)
        return self._forecast(frame, record)

    def _forecast(self, frame: Frame, record: FrameRecord) -> FrameRecord:
        if self.risk_monitor is not None:
            record = self.risk_monitor.update(record)
        if self._pixel_forecaster is not None:
            rgb = frame.render_at_size((record.width, record.height))
            record = replace(record, pixel_risk=self._pixel_forecaster.update(frame.time, rgb, record))
        return record


def _get_box_size(box: Box) -> Size:
    return round(box[2] - box[0]), round(box[3] - box[1])
