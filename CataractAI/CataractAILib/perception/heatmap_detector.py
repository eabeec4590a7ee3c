"""The heatmap detector, which runs the pretrained perception network or one fine-tuned from it."""

import cv2
import numpy as np

from CataractAILib.inference.manifest import HeatmapManifest
from CataractAILib.inference.models import Model
from CataractAILib.inference.sessions import get_device_name, open_network
from CataractAILib.perception import output_channels as channels
from CataractAILib.perception.detector import Detection
from CataractAILib.perception.image_quality import measure_focus, measure_red_reflex
from CataractAILib.perception.regions import find_region
from CataractAILib.perception.tilt import measure_tilt_deg
from CataractAILib.perception.tools import find_tools
from CataractAILib.records import Region

_SIDE_MULTIPLE = 32
_MAX_SIDE = 640
_MIN_EYE_CONFIDENCE = 0.75


def compute_working_size(width: int, height: int, pixels: int) -> tuple[int, int]:
    """Return a valid network input size with about `pixels` pixels and about the frame's aspect ratio."""
    scale = (pixels / (width * height)) ** 0.5 / _SIDE_MULTIPLE
    working_width, working_height = (
        min(max(1, round(side * scale)) * _SIDE_MULTIPLE, _MAX_SIDE) for side in (width, height)
    )
    return working_width, working_height


class HeatmapDetector:
    """A `Detector` for a network whose output has the layout in `output_channels`."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._network = open_network(model)
        self.device = get_device_name(self._network)

    def get_working_size(self, width: int, height: int) -> tuple[int, int]:
        return compute_working_size(width, height, self.model.get_manifest(HeatmapManifest)["preprocessing"]["pixels"])

    def detect(self, rgb: np.ndarray, size: tuple[int, int]) -> Detection:
        working_size = self.get_working_size(*size)
        if rgb.shape[1::-1] != working_size:
            interpolation = cv2.INTER_AREA if rgb.shape[1] > working_size[0] else cv2.INTER_CUBIC
            rgb = cv2.resize(rgb, working_size, interpolation=interpolation)
        return decode_output(self.run_network(rgb), rgb, size)

    def run_network(self, rgb: np.ndarray) -> np.ndarray:
        """Return the (channels, rows, columns) output for `rgb`, which has the working size."""
        return np.asarray(self._network.run(None, {"rgb": np.ascontiguousarray(rgb)[None]})[0][0])


def decode_output(output: np.ndarray, rgb: np.ndarray, size: tuple[int, int]) -> Detection:
    """Decode the network's `output` for `rgb` into a detection in pixels of a frame of `size`."""
    lens = find_region(output[channels.LENS], size)
    limbus = find_region(output[channels.LIMBUS], size)
    tools = find_tools(output, size)
    if lens is None or limbus is None or not _is_plausible_eye(lens, limbus):
        return Detection(tools=tools)
    limbus_corners = np.reshape(limbus.box, (2, 2)) * rgb.shape[1::-1] / size
    x0, y0, x1, y1 = limbus_corners.astype(int).ravel().tolist()
    reflex = measure_red_reflex(rgb, output[channels.LENS] > 0)
    tilt = measure_tilt_deg(output[channels.GLINT], limbus, size)
    return Detection(lens, limbus, tools, tilt, reflex, measure_focus(rgb, (x0, y0, x1, y1)))


def _is_plausible_eye(lens: Region, limbus: Region) -> bool:
    is_nested = np.hypot(*np.subtract(lens.centre, limbus.centre)) < limbus.radius
    return bool(is_nested and (lens.confidence + limbus.confidence) / 2 >= _MIN_EYE_CONFIDENCE)
