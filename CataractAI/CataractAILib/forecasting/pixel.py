"""The pixel-based forecaster of Faure et al., which encodes each frame once and caches the features."""

from collections import deque

import numpy as np

from CataractAILib.core.constants import CAPSULORHEXIS, RISK_CLASSES
from CataractAILib.errors import InputError
from CataractAILib.forecasting.pixel_view import Cropper, View, normalize_appearance
from CataractAILib.forecasting.windows import BASE_RATE_HZ, SampleClock
from CataractAILib.inference.manifest import PixelForecasterManifest
from CataractAILib.inference.models import MANIFEST_FILE, Model
from CataractAILib.inference.sessions import open_network
from CataractAILib.records import FrameRecord, Risk

ENCODER_FILE = "encoder.onnx"  # frames (1, size, size, 3) uint8 -> features
HEAD_FILE = "head.onnx"  # features (1, length, ...) -> probabilities (1, horizons, risk classes)

_MAX_GAP_S = 1.0


class PixelForecaster:
    """Forecasts errors from the frames of one trial, which must be given in order."""

    def __init__(self, model: Model, threads: int = 1) -> None:
        manifest = model.get_manifest(PixelForecasterManifest)
        try:
            settings = manifest["settings"]
            self._view = View(**manifest["preprocessing"])
        except (KeyError, TypeError) as error:
            raise InputError(f"{model.directory / MANIFEST_FILE}: damaged, or not a pixel-based forecaster") from error
        self.image_size = settings["image_size"]
        self._horizons = [str(horizon) for horizon in settings["horizons"]]
        self._rate_hz = BASE_RATE_HZ / settings["stride"]
        self._features: deque[np.ndarray] = deque(maxlen=settings["length"])
        self._encoder = open_network(model, ENCODER_FILE, threads)
        self._head = open_network(model, HEAD_FILE)
        self._cropper = Cropper(self._view.crop, self.image_size)
        self._clock = SampleClock(self._rate_hz)
        self._risk: Risk | None = None

    def update(self, time: float, rgb: np.ndarray, record: FrameRecord) -> Risk | None:
        """Return the latest forecast; None outside the capsulorhexis and until a snippet is complete.

        `rgb` is the full frame, at any scale.
        """
        self._cropper.update(record)
        sample_count = self._clock.advance(time)
        if record.step != CAPSULORHEXIS or record.gap is not None or sample_count > max(1, _MAX_GAP_S * self._rate_hz):
            self._features.clear()
            self._risk = None
        elif sample_count:
            square = normalize_appearance(self._cropper.crop_frame(rgb, record.height / record.width), self._view)
            self._features.extend([self._encoder.run(None, {"frames": square[None]})[0]] * sample_count)
            if len(self._features) == self._features.maxlen:
                self._risk = self._predict_risk()
        return self._risk if record.eye is not None else None

    def _predict_risk(self) -> Risk:
        probabilities = self._head.run(None, {"features": np.stack(self._features, axis=1)})[0][0]
        return {
            horizon: {name: round(float(value), 5) for name, value in zip(RISK_CLASSES, row, strict=True)}
            for horizon, row in zip(self._horizons, probabilities, strict=True)
        }
