"""Metrics that compare a detector's output with labels. Every model and every table uses these definitions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import dist
from statistics import fmean, median
from typing import TYPE_CHECKING, Protocol

import numpy as np

from CataractAILib.core.constants import SIX_TOOLS
from CataractAILib.records import Box, Region, ToolDetection, compute_box_center, compute_box_iou
from CataractAITraining.datasets.labels import LENS, LabeledFrame, LabeledObject

if TYPE_CHECKING:
    from CataractAILib.perception.detector import Detector

PAPER_CLASSES = (*SIX_TOOLS, LENS)
MAP_IOU = 0.5
TOOL_IOU = 0.4
GOOD_LENS_IOU = 0.8


class FrameDetections(Protocol):
    """The detections in one frame: a `Detection` or a `FrameRecord`."""

    @property
    def lens(self) -> Region | None: ...
    @property
    def tools(self) -> Sequence[ToolDetection]: ...


@dataclass(frozen=True)
class ScoredBox:
    name: str
    box: Box
    confidence: float


@dataclass(frozen=True)
class Ratio:
    """A fraction with its counts, because a percentage alone is misleading for a small sample."""

    count: int
    total: int

    @property
    def rate(self) -> float | None:
        return self.count / self.total if self.total else None

    def __str__(self) -> str:
        return f"{self.count}/{self.total} ({self.rate:.0%})" if self.total else "–"


@dataclass(frozen=True)
class DetectionEvaluation:
    """A detector's metrics on a set of labeled frames. The field names are stored keys."""

    frames: int  # the frame count
    ap50: dict[str, float]  # for each of the paper's classes that the labels hold
    map50: float | None
    lens_good: Ratio  # labeled lenses that are detected with a box IoU of at least `GOOD_LENS_IOU`
    lens_centre_error: float | None  # median over detected lenses, as a fraction of the labeled width
    false_lenses: Ratio  # detected lenses in the frames with no lens label
    tool_recall: Ratio  # regardless of the predicted name
    tool_precision: Ratio
    tools_named: Ratio  # matched tools, of the six named ones, whose name is correct
    tip_error_px: float | None  # median over matched tools that have a tip label
    tip_error_mm: float | None


def evaluate_detector(
    detector: Detector, frames: Iterable[LabeledFrame], tool_iou: float = TOOL_IOU
) -> DetectionEvaluation:
    """Run `detector` on `frames` and compare its output with their labels."""
    return evaluate_detections([(frame, detector.detect(frame.read_rgb(), frame.size)) for frame in frames], tool_iou)


def evaluate_detections(
    pairs: Sequence[tuple[LabeledFrame, FrameDetections]], tool_iou: float = TOOL_IOU
) -> DetectionEvaluation:
    """Compare each frame's labels with its detections. Tools match at a box IoU of at least `tool_iou`."""
    lenses = [(frame.find_object(LENS), detections.lens) for frame, detections in pairs]
    lens_box_pairs = [(label.box, lens.box) for label, lens in lenses if label is not None and lens is not None]
    unlabeled_lenses = [lens for label, lens in lenses if label is None]
    tool_matches = [
        (frame, label, tool)
        for frame, detections in pairs
        for tool, label in zip(detections.tools, _match_labels(detections.tools, frame.tools, tool_iou), strict=True)
        if label is not None
    ]
    is_name_correct = [label.name == tool.name for _, label, tool in tool_matches if label.name in SIX_TOOLS]
    tip_errors = [
        (dist(label.tip, tool.tip), frame.mm_per_pixel) for frame, label, tool in tool_matches if label.tip is not None
    ]
    ap50 = compute_average_precisions([(frame, _to_scored_boxes(detections)) for frame, detections in pairs])
    return DetectionEvaluation(
        frames=len(pairs),
        ap50=ap50,
        map50=fmean(ap50.values()) if ap50 else None,
        lens_good=Ratio(
            sum(compute_box_iou(*boxes) >= GOOD_LENS_IOU for boxes in lens_box_pairs),
            len(pairs) - len(unlabeled_lenses),
        ),
        lens_centre_error=_compute_median(
            [
                dist(compute_box_center(expected), compute_box_center(actual)) / (expected[2] - expected[0])
                for expected, actual in lens_box_pairs
            ]
        ),
        false_lenses=Ratio(sum(lens is not None for lens in unlabeled_lenses), len(unlabeled_lenses)),
        tool_recall=Ratio(len(tool_matches), sum(len(frame.tools) for frame, _ in pairs)),
        tool_precision=Ratio(len(tool_matches), sum(len(detections.tools) for _, detections in pairs)),
        tools_named=Ratio(sum(is_name_correct), len(is_name_correct)),
        tip_error_px=_compute_median([error for error, _ in tip_errors]),
        tip_error_mm=_compute_median([error * scale for error, scale in tip_errors if scale is not None]),
    )


def compute_average_precisions(pairs: Sequence[tuple[LabeledFrame, Sequence[ScoredBox]]]) -> dict[str, float]:
    """Return the all-point interpolated average precision at `MAP_IOU` for each class that has labels."""
    result = {}
    for name in PAPER_CLASSES:
        label_count = 0
        outcomes: list[tuple[float, bool]] = []
        for frame, all_predictions in pairs:
            labels = [item for item in frame.objects if item.name == name]
            predictions = [prediction for prediction in all_predictions if prediction.name == name]
            matches = _match_labels(predictions, labels, MAP_IOU)
            label_count += len(labels)
            outcomes += [
                (prediction.confidence, label is not None)
                for prediction, label in zip(predictions, matches, strict=True)
            ]
        if label_count:
            # For equal confidence, false positives sort first, so that the result is independent of frame order.
            outcomes.sort(key=lambda item: (-item[0], item[1]))
            is_hit = np.array([hit for _, hit in outcomes], dtype=bool)
            precision = np.cumsum(is_hit) / np.arange(1, len(is_hit) + 1)
            envelope = np.maximum.accumulate(precision[::-1])[::-1]
            result[name] = float(envelope[is_hit].sum() / label_count)
    return result


def _match_labels(
    predictions: Sequence[ScoredBox | ToolDetection], labels: Sequence[LabeledObject], min_iou: float
) -> list[LabeledObject | None]:
    """Return each prediction's label or None, matching greedily by descending confidence, each label at most once."""
    unmatched_labels = list(labels)
    matches: list[LabeledObject | None] = [None] * len(predictions)
    for index in sorted(range(len(predictions)), key=lambda index: -predictions[index].confidence):
        overlaps = [compute_box_iou(predictions[index].box, label.box) for label in unmatched_labels]
        if overlaps and max(overlaps) >= min_iou:
            matches[index] = unmatched_labels.pop(overlaps.index(max(overlaps)))
    return matches


def _to_scored_boxes(detections: FrameDetections) -> list[ScoredBox]:
    lens = [] if detections.lens is None else [ScoredBox(LENS, detections.lens.box, detections.lens.confidence)]
    return lens + [ScoredBox(tool.name, tool.box, tool.confidence) for tool in detections.tools]


def _compute_median(values: Sequence[float]) -> float | None:
    return median(values) if values else None
