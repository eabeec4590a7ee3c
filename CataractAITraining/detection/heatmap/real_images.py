"""Training examples from real frames that are labeled with outlines or only with boxes."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from numpy.random import Generator

from CataractAILib.core.constants import LIMBUS_DIAMETER_MM
from CataractAILib.perception import output_channels as maps
from CataractAILib.perception.heatmap_detector import HeatmapDetector
from CataractAITraining.datasets.labels import LENS, LIMBUS, LabeledFrame, LabeledObject
from CataractAITraining.detection.heatmap.example import MAX_TOOL_COUNT, TRAINING_SIZE, DetectionExample, ToolMask
from CataractAITraining.detection.heatmap.tool_scatter import scatter_tools
from CataractAITraining.detection.heatmap.traced_shapes import TracedShapes, find_far_end, is_on_border
from CataractAITraining.simulator.rendering.camera import OrthographicCamera
from CataractAITraining.simulator.rendering.canvas import RgbaCanvas, rasterize
from CataractAITraining.simulator.rendering.patterns import create_ribbon, to_unit_vector
from CataractAITraining.simulator.scene import Scene

_EXAMPLE_PIXEL_COUNT = 400 * 300


def create_example(frame: LabeledFrame, detector: HeatmapDetector) -> DetectionExample:
    """Convert `frame` to a training example. `detector` estimates the mask of a tool that has only a box."""
    scale = (_EXAMPLE_PIXEL_COUNT / np.prod(frame.size)) ** 0.5
    size = round(frame.size[0] * scale), round(frame.size[1] * scale)
    rgb = cv2.resize(frame.read_rgb(), size, interpolation=cv2.INTER_AREA)
    lens, limbus = (_create_disc_mask(frame.find_object(name), scale, size) for name in (LENS, LIMBUS))
    if lens is None:
        lens = np.zeros(size[::-1], np.uint8)
        limbus = np.zeros(size[::-1], np.uint8)
    eye_center = np.argwhere(lens).mean(axis=0)[::-1] if lens.any() else np.divide(size, 2)
    output = detector.run_network(cv2.resize(rgb, detector.get_working_size(*size), interpolation=cv2.INTER_AREA))
    tool_probability = cv2.resize(maps.sigmoid(maps.assemble_tool_logits(output)), size)
    return DetectionExample(
        rgb, lens, limbus, [_create_tool_mask(tool, scale, eye_center, tool_probability) for tool in frame.tools]
    )


def generate_real_examples(
    rng: Generator, examples: Sequence[DetectionExample], traced_shapes: TracedShapes
) -> Iterator[DetectionExample]:
    """Yield randomly rotated, scaled and translated `examples`, some with a rendered tool added."""
    while True:
        source = examples[int(rng.integers(len(examples)))]
        size = np.array(source.lens.shape[::-1])
        angle_deg = rng.uniform(0, 360) if rng.random() < 0.4 else rng.normal(0, 8)
        zoom = np.divide(TRAINING_SIZE, size).prod() ** 0.5 * rng.lognormal(0.08, 0.2)
        transform = cv2.getRotationMatrix2D((size / 2).tolist(), angle_deg, zoom)
        transform[:, 2] += np.multiply(TRAINING_SIZE, rng.normal(0.5, 0.09, 2)) - size / 2
        example = source.warp_affine(transform, TRAINING_SIZE)
        if len(example.tools) < MAX_TOOL_COUNT - 1 and rng.random() < (0.3 if example.tools else 0.7):
            _add_rendered_tool(rng, example, traced_shapes)
        yield example


def _add_rendered_tool(rng: Generator, example: DetectionExample, traced_shapes: TracedShapes) -> None:
    if example.limbus is None or not example.limbus.any():
        return
    left, top, width, height = cv2.boundingRect(example.limbus)
    camera = OrthographicCamera(*TRAINING_SIZE, max(width, height, 50) / LIMBUS_DIAMETER_MM)
    center_mm = (np.array([left + width / 2, top + height / 2]) - np.divide(camera.size, 2)) / camera.pixels_per_mm
    layer = RgbaCanvas(
        np.zeros((*example.lens.shape, 4), np.uint8), camera.compute_plane_transform(np.zeros(2), to_unit_vector(0))
    )
    scene = Scene(time=0, step=None, eye_center_mm=np.append(center_mm, 0), tilt_deg=(0, 0), pupil_radius_mm=3.5)
    example.tools += scatter_tools(rng, layer, camera, scene, 1, traced_shapes)
    brightness = cv2.blur(example.rgb.max(axis=2), (41, 41))
    layer.apply_gain((brightness / np.float32(170)).clip(0.1, 1.3))  # match the local illumination
    frame = RgbaCanvas(cv2.cvtColor(example.rgb, cv2.COLOR_RGB2RGBA), layer.transform)
    frame.composite(layer)
    example.rgb = cv2.cvtColor(frame.pixels, cv2.COLOR_RGBA2RGB)


def _create_disc_mask(label: LabeledObject | None, scale: float, size: tuple[int, int]) -> np.ndarray | None:
    if label is None:
        return None
    if label.polygons:
        return rasterize([np.array(polygon) * scale for polygon in label.polygons], size[::-1])
    low, high = np.reshape(label.box, (2, 2)) * scale
    # Where the frame clips the box, extend the disc beyond the frame.
    missing = (high - low).max() - (high - low)
    low = low - missing * (low < 1)
    high = high + missing * (high > np.subtract(size, 1))
    return rasterize([(low + high) / 2 + to_unit_vector(np.linspace(0, 2 * np.pi, 64)) * (high - low) / 2], size[::-1])


def _create_tool_mask(
    label: LabeledObject, scale: float, eye_center: np.ndarray, tool_probability: np.ndarray
) -> ToolMask:
    size = tool_probability.shape[1], tool_probability.shape[0]
    if label.polygons:
        mask = rasterize([np.array(polygon) * scale for polygon in label.polygons], tool_probability.shape)
    else:
        mask = _estimate_mask_in_box(np.reshape(label.box, (2, 2)) * scale, eye_center, tool_probability)
    if label.tip is not None or not mask.any():
        return ToolMask(label.name, mask, np.multiply(label.tip or label.box[:2], scale))
    points = np.argwhere(mask > mask.max() / 2)[:, ::-1] + 0.5
    border_points = points[is_on_border(points, size)]
    handle = border_points.mean(axis=0) if len(border_points) else find_far_end(points, eye_center)
    return ToolMask(label.name, mask, find_far_end(points, handle))


def _estimate_mask_in_box(corners: np.ndarray, eye_center: np.ndarray, tool_probability: np.ndarray) -> np.ndarray:
    """Return the predicted tool pixels in the box, plus a rod along the likelier diagonal if they do not span it."""
    (x0, y0), (x1, y1) = corners
    box = rasterize([np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1)])], tool_probability.shape)
    predicted_mask = np.where(tool_probability > 0.3, box, 0).astype(np.uint8)
    span = np.array(cv2.boundingRect(predicted_mask)[2:])
    if (span > 0.85 * (corners[1] - corners[0])).all():
        return predicted_mask

    def rasterize_rod(ends: np.ndarray) -> np.ndarray:
        return np.asarray(
            cv2.min(rasterize([create_ribbon(ends, 0.018 * len(tool_probability))], tool_probability.shape), box)
        )

    def compute_likelihood(ends: np.ndarray) -> float:
        along = ends[1] - ends[0]
        to_eye = eye_center - ends.mean(axis=0)
        alignment = abs(along @ to_eye) / max(np.hypot(*along) * np.hypot(*to_eye), 1e-6)  # tools point at the eye
        return float(cv2.mean(tool_probability, rasterize_rod(ends))[0] + 0.3 * alignment)

    diagonals = (corners, np.array([(x0, y1), (x1, y0)]))
    return np.maximum(predicted_mask, rasterize_rod(max(diagonals, key=compute_likelihood)))
