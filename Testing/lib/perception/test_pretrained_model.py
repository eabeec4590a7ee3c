"""The shipped model, on images that it was not trained on."""

import json
from itertools import islice

import cv2
import numpy as np
import pytest

from CataractAILib.formats.video.reader import VideoReader
from CataractAILib.inference.models import require_model
from CataractAILib.perception.detector import open_detector
from CataractAILib.pipeline import AnalysisOptions, Models, Pipeline
from CataractAILib.records import compute_box_iou
from CataractAITraining.datasets.labels import convert_record_to_labels
from CataractAITraining.detection.evaluation import evaluate_detections
from CataractAITraining.simulator.cohort import TrialPlan
from CataractAITraining.simulator.rendering.truth import compute_true_record
from CataractAITraining.simulator.trial import SimulatedTrial, View

SIZE = (640, 360)


@pytest.fixture(scope="module")
def detector():
    return open_detector(require_model("perception"))


def render_examples(render_style, count):
    trial = SimulatedTrial(TrialPlan(31, 0, 50), View(render_style, SIZE))
    renderer = trial.create_renderer()
    scenes = map(trial.operation.compute_scene_at, np.linspace(1, trial.operation.duration_s - 1, count))
    return [(renderer.render(scene), compute_true_record(scene, trial.camera, 0)) for scene in scenes]


@pytest.mark.parametrize("render_style", ["clean", "wet_lab", "real"])
@pytest.mark.slow
def test_finds_the_lens_and_the_tools_in_each_render_style(detector, render_style):
    result = evaluate_detections(
        [
            (convert_record_to_labels(truth), detector.detect(rgb, SIZE))
            for rgb, truth in render_examples(render_style, 30)
        ]
    )
    assert result.lens_good.rate == 1
    assert min(result.tool_recall.rate, result.tool_precision.rate) >= 0.85
    assert result.tip_error_mm < 0.25


def test_finds_no_eye_where_there_is_none(detector):
    bars = np.array([[(r, g, b) for g in (191, 0) for r in (191, 0) for b in (191, 0)]], np.uint8)
    blue = cv2.putText(np.full((360, 640, 3), (0, 0, 200), np.uint8), "NO SIGNAL", (150, 190), 0, 2, (255,) * 3, 4)
    lamp = cv2.GaussianBlur(cv2.circle(np.zeros_like(blue), (320, 180), 130, (250, 225, 190), -1), (0, 0), 5)
    for rgb in (cv2.resize(bars, SIZE, interpolation=cv2.INTER_NEAREST), blue, lamp, np.zeros_like(blue)):
        assert detector.detect(rgb, SIZE).lens is None


@pytest.mark.slow
def test_detect_prints_a_record_for_each_valid_image_in_order(cataractai, tmp_path):
    [(rgb, truth)] = render_examples("real", 1)
    eye_path = tmp_path / "œil.png"
    tiny_path = tmp_path / "tiny.png"
    broken_path = tmp_path / "broken.png"
    cv2.imencode(".png", rgb[..., ::-1])[1].tofile(eye_path)
    cv2.imencode(".png", rgb[:1, :3])[1].tofile(tiny_path)
    broken_path.write_text("not an image")
    result = cataractai("detect", tiny_path, broken_path, eye_path)
    records = [json.loads(line) for line in result.stdout.splitlines()]
    assert result.returncode == 2
    assert result.stderr.splitlines() == [f"Error: {broken_path}: not an image that can be read"]
    assert [record["source"] for record in records] == [str(tiny_path), str(eye_path)]
    assert records[0]["lens"] is None
    assert compute_box_iou(records[1]["lens"]["box"], truth.lens.box) > 0.9


@pytest.mark.parametrize(("clip", "is_forecast"), [("capsulorhexis", True), ("phacoemulsification", False)])
def test_real_surgery_is_forecast_during_the_capsulorhexis_alone(real_data, clip, is_forecast):
    video = VideoReader(real_data / "cataract1k" / "clips" / f"{clip}.mp4")
    options = AnalysisOptions()
    pipeline = Pipeline(Models.find(options), options, setup=None)
    records = [pipeline.analyze(frame) for frame in islice(video.read_frames(), 0, None, 2)]
    assert np.mean([record.lens is not None for record in records]) >= 0.95
    assert np.mean([bool(record.tools) for record in records]) >= 0.8
    forecast = np.mean([record.risk is not None for record in records])
    assert forecast > 0.5 if is_forecast else forecast == 0
