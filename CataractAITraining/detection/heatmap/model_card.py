"""The model card's evaluation: on real frames, on perturbed real frames, and on held-out simulated participants."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from itertools import islice

import cv2
import numpy as np

from CataractAILib.core.files import write_json
from CataractAILib.inference.models import MANIFEST_FILE, Model
from CataractAILib.perception.detector import Detection, Detector, open_detector
from CataractAILib.perception.tracker import Tracker
from CataractAILib.records import FrameRecord
from CataractAITraining.datasets.labels import LabeledFrame, LabeledObject, convert_record_to_labels
from CataractAITraining.detection.evaluation import DetectionEvaluation, evaluate_detections
from CataractAITraining.detection.heatmap.negative_examples import generate_negative_examples
from CataractAITraining.simulator.cohort import plan_cohort
from CataractAITraining.simulator.rendering.render_style import RENDER_STYLE_KINDS
from CataractAITraining.simulator.trial import SimulatedTrial, View

type LabeledImage = tuple[LabeledFrame, np.ndarray]
_SEED = 9600
_PARTICIPANTS_PER_STYLE = 8
_SIMULATED_SIZE = (640, 360)
_NEGATIVE_EXAMPLE_COUNT = 300


def _create_color_cast(red: float, green: float, blue: float) -> Callable[[np.ndarray], np.ndarray]:
    return lambda rgb: cv2.transform(rgb, np.diag([red, green, blue]))


_PHOTOMETRIC_TRANSFORMS: list[Callable[[np.ndarray], np.ndarray]] = [
    _create_color_cast(1.2, 0.85, 0.45),
    _create_color_cast(1.15, 0.75, 0.95),
    _create_color_cast(0.7, 1.1, 0.7),
    lambda rgb: (255 * (rgb / 255) ** 0.45).astype(np.uint8),  # brightens the background
    lambda rgb: cv2.cvtColor(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB),
    lambda rgb: cv2.GaussianBlur(rgb, (0, 0), len(rgb) / 200),
]


def evaluate_for_model_card(model: Model, real_frames: Sequence[LabeledFrame]) -> dict[str, DetectionEvaluation]:
    """Evaluate `model` on each image set, and store the results in its manifest."""
    detector = open_detector(model)
    real_images = [(frame, frame.read_rgb()) for frame in real_frames]
    image_sets = {
        "real": iter(real_images),
        "real, recoloured or blurred": (
            (frame, transform(rgb)) for frame, rgb in real_images for transform in _PHOTOMETRIC_TRANSFORMS
        ),
        "real, turned or zoomed in": (
            warped for frame, rgb in real_images for warped in _generate_warped_images(frame, rgb)
        ),
        "no eye": _generate_negative_images(real_frames[0]),
    }
    results = {
        name: evaluate_detections([(frame, detector.detect(rgb, frame.size)) for frame, rgb in images])
        for name, images in image_sets.items()
    }
    for style_kind in RENDER_STYLE_KINDS:
        labels, untracked, tracked = zip(*_detect_in_simulated_trials(detector, style_kind), strict=True)
        results[f"simulated, {style_kind}"] = evaluate_detections(list(zip(labels, untracked, strict=True)))
        results[f"simulated, {style_kind}, tracked"] = evaluate_detections(list(zip(labels, tracked, strict=True)))
    stored_results = {name: asdict(evaluation) for name, evaluation in results.items()}
    write_json(model.directory / MANIFEST_FILE, {**model.manifest, "results": stored_results})
    return results


def _generate_warped_images(frame: LabeledFrame, rgb: np.ndarray) -> Iterator[LabeledImage]:
    """Yield the frame rotated by 180° and by 90°, and zoomed in on its center."""
    width, height = frame.size
    views = [
        ([[-1, 0, width], [0, -1, height]], (width, height)),
        ([[0, 1, 0], [-1, 0, width]], (height, width)),
        ([[1.5, 0, -width / 4], [0, 1.5, -height / 4]], (width, height)),
    ]
    for transform, size in views:
        warped = (_warp_label(label, np.array(transform, float), size) for label in frame.objects)
        objects = tuple(label for label in warped if label is not None)
        yield replace(frame, size=size, objects=objects), cv2.warpAffine(rgb, np.array(transform, float), size)


def _warp_label(label: LabeledObject, transform: np.ndarray, size: tuple[int, int]) -> LabeledObject | None:
    outlines = [cv2.transform(np.array([polygon]), transform).astype(np.int32) for polygon in label.polygons or ()]
    x, y, width, height = cv2.boundingRect(cv2.fillPoly(np.zeros(size[::-1], np.uint8), outlines, 1))
    return LabeledObject(label.name, (x, y, x + width, y + height)) if width else None


def _detect_in_simulated_trials(
    detector: Detector, style_kind: str
) -> Iterator[tuple[LabeledFrame, Detection, FrameRecord]]:
    """Yield each frame's ground truth, its untracked detection, and the record that `analyze` would write."""
    for plan in plan_cohort(
        _PARTICIPANTS_PER_STYLE, _SEED + RENDER_STYLE_KINDS.index(style_kind), _PARTICIPANTS_PER_STYLE
    ):
        trial = SimulatedTrial(plan, View(style_kind, _SIMULATED_SIZE, fps=2))
        tracker = Tracker()
        for truth, (time, rgb) in zip(trial.records(), trial.frames(), strict=True):
            detection = detector.detect(rgb, _SIMULATED_SIZE)
            yield (
                convert_record_to_labels(truth),
                detection,
                tracker.update(truth.index, time, _SIMULATED_SIZE, detection),
            )


def _generate_negative_images(template: LabeledFrame) -> Iterator[LabeledImage]:
    for example in islice(generate_negative_examples(np.random.default_rng(_SEED)), _NEGATIVE_EXAMPLE_COUNT):
        yield replace(template, size=(example.rgb.shape[1], example.rgb.shape[0]), objects=()), example.rgb
