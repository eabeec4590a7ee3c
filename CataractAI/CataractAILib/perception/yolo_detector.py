"""Runs an exported YOLOv8 detector without torch, by the rule of Hisey et al.: the best box of each class."""

from math import dist

import cv2
import numpy as np

from CataractAILib.core.constants import TOOL_NAMES
from CataractAILib.inference.manifest import YoloManifest
from CataractAILib.inference.models import Model
from CataractAILib.inference.sessions import get_device_name, open_network
from CataractAILib.perception.detector import Detection
from CataractAILib.records import Box, Point, Region, ToolDetection, compute_box_center

PAPER_CONFIDENCE = 0.25
_STRIDE = 32
_PADDING_GRAY = 114
_EDGE_MARGIN = 0.01  # of the frame's side


class YoloDetector:
    """A `Detector` that gives boxes only: no ellipse, tilt, red reflex or focus."""

    def __init__(self, model: Model, min_confidence: float = PAPER_CONFIDENCE) -> None:
        self.model = model
        self._manifest = model.get_manifest(YoloManifest)
        self._network = open_network(model)
        self.device = get_device_name(self._network)
        self._min_confidence = min_confidence

    def get_working_size(self, width: int, height: int) -> tuple[int, int]:
        scale = self._manifest["preprocessing"]["long_side"] / max(width, height)
        return max(round(width * scale), 1), max(round(height * scale), 1)

    def detect(self, rgb: np.ndarray, size: tuple[int, int]) -> Detection:
        best_boxes = self._detect_best_boxes(rgb, size)
        lens, limbus = (Region(*best_boxes[name]) if name in best_boxes else None for name in ("lens", "limbus"))
        target = compute_box_center((0, 0, *size)) if lens is None else lens.centre
        tools = tuple(
            ToolDetection(name, box, _estimate_tip(box, target, size), confidence)
            for name, (box, confidence) in best_boxes.items()
            if name in TOOL_NAMES
        )
        return Detection(lens=lens, limbus=limbus, tools=tools, tilt_deg=None, red_reflex=None, focus=None)

    def _detect_best_boxes(self, rgb: np.ndarray, size: tuple[int, int]) -> dict[str, tuple[Box, float]]:
        """Return the best box and its confidence by class. Non-maximum suppression would never remove one."""
        width, height = self.get_working_size(*size)
        padding_x = -width % _STRIDE
        padding_y = -height % _STRIDE
        left = padding_x // 2
        top = padding_y // 2
        margins = top, padding_y - top, left, padding_x - left
        resized = cv2.resize(rgb, (width, height))
        padded = cv2.copyMakeBorder(resized, *margins, cv2.BORDER_CONSTANT, value=(_PADDING_GRAY,) * 3)
        output = self._network.run(None, {"images": cv2.dnn.blobFromImage(padded, 1 / 255)})[0][0]

        classes = output[4:].argmax(axis=0)
        confidences = output[4:].max(axis=0)
        best_boxes = {}
        for class_index, name in enumerate(self._manifest["classes"]):
            class_confidences = np.where(classes == class_index, confidences, 0)
            best = class_confidences.argmax()
            center = output[:2, best] - (left, top)
            half_size = output[2:4, best] / 2
            corners = np.array([center - half_size, center + half_size]) / (width, height)
            x0, y0, x1, y1 = (corners.clip(0, 1) * size).round(1).ravel().tolist()
            if name is not None and class_confidences[best] > self._min_confidence and x0 < x1 and y0 < y1:
                best_boxes[name] = (x0, y0, x1, y1), round(float(class_confidences[best]), 4)
        return best_boxes


def _estimate_tip(box: Box, target: Point, size: tuple[int, int]) -> Point:
    """Return the corner of `box` nearest to `target`, preferring corners that do not touch the frame's edge."""

    def count_touched_edges(corner: Point) -> int:
        return sum(
            not _EDGE_MARGIN < coordinate / side < 1 - _EDGE_MARGIN
            for coordinate, side in zip(corner, size, strict=True)
        )

    corners = [(x, y) for x in box[::2] for y in box[1::2]]
    return min(corners, key=lambda corner: (count_touched_edges(corner), dist(corner, target)))
