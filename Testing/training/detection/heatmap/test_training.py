from itertools import islice

import cv2
import numpy as np
import pytest
import torch
from torch.utils.data import default_collate

from CataractAILib.inference.models import require_model
from CataractAILib.perception.heatmap_detector import HeatmapDetector
from CataractAITraining.datasets.labels import (
    LabeledFrame,
    LabeledObject,
    convert_record_to_labels,
    create_outlined_object,
)
from CataractAITraining.detection.evaluation import evaluate_detections, evaluate_detector
from CataractAITraining.detection.heatmap.augmentation import augment_batch
from CataractAITraining.detection.heatmap.cataract1k import Cataract1K
from CataractAITraining.detection.heatmap.data_loader import TrainingImageDataset
from CataractAITraining.detection.heatmap.export import load_network
from CataractAITraining.detection.heatmap.losses import compute_losses
from CataractAITraining.detection.heatmap.network import HeatmapNetwork
from CataractAITraining.detection.heatmap.pretrained import build_pretrained_detector
from CataractAITraining.detection.heatmap.real_images import create_example
from CataractAITraining.detection.heatmap.traced_shapes import trace_shapes
from CataractAITraining.detection.heatmap.training import TrainingSchedule, train_network
from CataractAITraining.simulator.cohort import plan_cohort
from CataractAITraining.simulator.trial import SimulatedTrial, View

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def model():
    return require_model("perception")


@pytest.fixture(scope="module")
def encoded_examples():
    return list(islice(TrainingImageDataset(5), 6))


def test_seed_determines_the_images(encoded_examples):
    assert np.array_equal(next(iter(TrainingImageDataset(5)))["rgb"], encoded_examples[0]["rgb"])
    assert not np.array_equal(next(iter(TrainingImageDataset(6)))["rgb"], encoded_examples[0]["rgb"])


def test_augmentation_transforms_labels_with_their_image(model, encoded_examples):
    """The pretrained network's loss is low under each flip, compared with its loss on mismatched labels."""
    network = load_network(model).eval()

    def compute_loss(step, shift=0):
        batch = augment_batch(default_collate(encoded_examples), step)
        with torch.no_grad():
            return float(sum(compute_losses(network(batch["image"].roll(shift, 0)), batch).values()))

    torch.manual_seed(0)
    assert max(compute_loss(step) for step in (0, 1, 2, 4, 7)) < compute_loss(0, shift=1) / 3


def test_quantized_network_agrees_with_float_weights(model, encoded_examples):
    rgb = encoded_examples[0]["rgb"]
    with torch.no_grad():
        float_output = load_network(model).eval()(torch.from_numpy(rgb).permute(2, 0, 1)[None] / 255)[0].numpy()
    assert ((HeatmapDetector(model).run_network(rgb)[:7] > 0) == (float_output[:7] > 0)).mean() > 0.995


def test_training_resumes_from_its_checkpoint(tmp_path):
    checkpoint = tmp_path / "checkpoint.safetensors"
    first = HeatmapNetwork()
    second = HeatmapNetwork()
    assert train_network(first, TrainingImageDataset(1), TrainingSchedule(1, 2, 1e-3), checkpoint) == 1
    train_network(second, TrainingImageDataset(1), TrainingSchedule(1, 2, 1e-3), checkpoint)
    assert torch.equal(first.namer.weight, second.namer.weight)
    assert train_network(second, TrainingImageDataset(1), TrainingSchedule(2, 2, 1e-3), checkpoint) == 2
    assert not torch.equal(first.namer.weight, second.namer.weight)


def test_fine_tuning_freezes_the_first_layers_and_batch_norm_statistics(model, tmp_path):
    before = load_network(model)
    tuned = load_network(model)
    train_network(
        tuned,
        TrainingImageDataset(1),
        TrainingSchedule(2, 2, 1e-3, is_fine_tuning=True),
        tmp_path / "checkpoint.safetensors",
    )
    assert torch.equal(tuned.backbone.conv1.weight, before.backbone.conv1.weight)
    assert torch.equal(tuned.backbone.layer3[0].bn1.running_mean, before.backbone.layer3[0].bn1.running_mean)
    assert not torch.equal(tuned.namer.weight, before.namer.weight)


def test_hooks_sutures_and_guidance_lines_cause_few_false_tool_detections(model):
    detector = HeatmapDetector(model)
    pairs = []
    for plan in plan_cohort(4, 9620, 4):
        trial = SimulatedTrial(plan, View("cluttered", (480, 270), fps=0.15))
        pairs += [
            (convert_record_to_labels(truth), detector.detect(rgb, trial.view.size))
            for truth, (_, rgb) in zip(trial.records(), trial.frames(), strict=True)
        ]
    evaluation = evaluate_detections(pairs)
    assert evaluation.tool_precision.rate > 0.7
    assert evaluation.tool_recall.rate > 0.7


def test_a_box_alone_gives_a_mask_and_a_tip_that_point_at_the_eye(model, tmp_path):
    cv2.imwrite(str(tmp_path / "blank.png"), np.zeros((300, 400, 3), np.uint8))
    labels = LabeledObject("lens", (150, 90, 250, 190)), LabeledObject("cystotome", (80, 160, 190, 300))
    example = create_example(LabeledFrame(tmp_path / "blank.png", (400, 300), labels), HeatmapDetector(model))
    assert example.limbus is None
    assert example.tools[0].tip == pytest.approx((190, 160), abs=6)
    assert example.tools[0].mask[230, 135] == 255


def test_a_traced_tool_starts_at_its_tip_and_extends_beyond_the_frame(tmp_path):
    needle = create_outlined_object("cystotome", [[(195, 100), (205, 100), (205, 300), (195, 300)]], "")
    frame = LabeledFrame(tmp_path, (400, 300), (LabeledObject("limbus", (83, 0, 317, 234)), needle))
    [[part]] = trace_shapes([frame])["cystotome"]
    assert part.outlines[0].min(axis=0) == pytest.approx((0, -0.25), abs=0.02)
    assert part.outlines[0].max(axis=0) == pytest.approx((80, 0.25), abs=0.02)


def test_pretrained_build_resumes_and_exports_a_working_detector(model, real_data, tmp_path):
    data = Cataract1K.read(real_data / "cataract1k")
    schedule = TrainingSchedule(1, 8, 1e-6)
    train_network(load_network(model), TrainingImageDataset(1), schedule, tmp_path / "perception.safetensors")
    built_model = build_pretrained_detector(tmp_path / "model", tmp_path, data, schedule)
    assert built_model.covers_setup("simulator")
    assert evaluate_detector(HeatmapDetector(built_model), data.frames[:5]).lens_good.count == 5
