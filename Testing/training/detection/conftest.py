import json
import subprocess
import sys
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

from CataractAILib.formats.video.writer import VideoWriter
from CataractAITraining.cli.commands.detector import app
from CataractAITraining.datasets.image_resolver import write_image

NETWORK_AUDITED_SCRIPT = """
import sys

def reject_network_access(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        print("network:", arguments, file=sys.stderr)
        raise OSError("no network in this test")

sys.addaudithook(reject_network_access)
from CataractAITraining.cli.main import main
main()
"""


@pytest.fixture(scope="session")
def run_detector_command():
    """Return a function that runs a `detector` command in this process. Bad input raises `InputError`."""
    return lambda *arguments: CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="session")
def labeled_videos(tmp_path_factory):
    """Four videos by two participants, each with COCO labels, of a disc and a bar that a tiny network can learn."""
    directory = tmp_path_factory.mktemp("labeled videos é")
    rng = np.random.default_rng(0)
    # The background is textured like a camera's image. A flat one would be cropped away as a bar or a panel.
    background = np.random.default_rng(1).integers(32, 49, (72, 96, 1), np.uint8).repeat(3, axis=2)
    (directory / "trials.csv").write_text(
        "trial,participant,video\n" + "".join(f"v{index},P{index % 2},v{index}.mp4\n" for index in range(4))
    )
    for video in (f"v{index}" for index in range(4)):
        categories = [{"id": 0, "name": "pupil"}, {"id": 1, "name": "cystotome needle"}]
        coco = {"images": [], "annotations": [], "categories": categories}
        with VideoWriter(directory / f"{video}.mp4", (96, 72), fps=2) as writer:
            for index in range(20):
                x, y = rng.integers(25, 45, 2).tolist()
                rgb = background.copy()
                cv2.circle(rgb, (x, y), 18, (255, 80, 0), -1)
                cv2.rectangle(rgb, (x + 20, y), (95, y + 20), (255, 255, 255), -1)
                writer.write(rgb, index / 2)
                write_image(directory / "images" / f"{video}_{index}.png", rgb)
                coco["images"].append({"id": index, "file_name": f"{video}_{index}.png", "width": 96, "height": 72})
                for category, box in enumerate(([x - 18, y - 18, 36, 36], [x + 20, y, 76 - x, 20])):
                    coco["annotations"].append({"image_id": index, "category_id": category, "bbox": box})
        (directory / f"{video}.json").write_text(json.dumps(coco))
    return directory


@pytest.fixture(scope="session")
def tiny_weights(tmp_path_factory):
    """An untrained YOLOv8 half as wide as the smallest."""
    import torch

    from CataractAITraining.detection.yolo.offline import ultralytics

    architecture = ultralytics.YOLO("yolov8n.yaml").model.yaml | {"scales": {"n": [0.1, 0.125, 256]}}
    torch.manual_seed(0)
    path = tmp_path_factory.mktemp("weights") / "tiny.pt"
    torch.save(
        {"model": ultralytics.nn.tasks.DetectionModel(architecture, nc=2, verbose=False), "train_args": {}}, path
    )
    return path


@pytest.fixture(scope="session")
def resumed_training(labeled_videos, tiny_weights, tmp_path_factory):
    """A detector of videos 0 to 2, killed after its second epoch and resumed, with network access audited."""
    output_directory = tmp_path_factory.mktemp("trained") / "model"
    fast_settings = ("nbs=4", "optimizer=AdamW", "lr0=0.004", "warmup_epochs=0", "rect=true", "scale=0.0", "fliplr=0.0")
    arguments = [
        *(labeled_videos / f"v{index}.json" for index in range(3)),
        "--out",
        output_directory,
        "--weights",
        tiny_weights,
    ]
    arguments += ["--size", 96, "--epochs", 14, "--batch", 4, *(f"--set={setting}" for setting in fast_settings)]
    command = [sys.executable, "-c", NETWORK_AUDITED_SCRIPT, "detector", "train", *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, encoding="utf-8") as killed_process:
        killed_log = ""
        for line in killed_process.stderr:
            killed_log += line
            if "epoch 2/" in line:
                killed_process.kill()
    resumed = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=600, check=False)
    assert resumed.returncode == 0, killed_log + resumed.stderr
    return SimpleNamespace(directory=output_directory, arguments=arguments, killed_log=killed_log, resumed=resumed)
