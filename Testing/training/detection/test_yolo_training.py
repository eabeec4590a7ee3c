import hashlib
import json
import os
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import cv2
import pytest
import torch

from CataractAILib.core.tables import read_table
from CataractAILib.errors import InputError
from CataractAILib.inference.models import open_model
from CataractAILib.perception.detector import open_detector
from CataractAILib.records import read_records
from CataractAITraining.datasets.loading import read_labels
from CataractAITraining.detection.video_digests import digest_video_name
from CataractAITraining.detection.yolo import settings
from CataractAITraining.detection.yolo.offline import ultralytics

pytestmark = pytest.mark.slow


def test_killed_training_resumes_from_its_last_epoch(resumed_training):
    assert "epoch 1/14" in resumed_training.killed_log
    assert "epoch 14/14" not in resumed_training.killed_log
    assert "epoch 2/14" not in resumed_training.resumed.stderr
    assert "epoch 14/14" in resumed_training.resumed.stderr
    assert {path.name for path in resumed_training.directory.iterdir()} == {
        "manifest.json",
        "model.onnx",
        "run.json",
        "weights.pt",
    }


def test_training_and_export_on_local_weights_contact_no_host(resumed_training):
    assert "network:" not in resumed_training.killed_log + resumed_training.resumed.stderr


def test_the_model_records_its_starting_weights_and_no_local_path(resumed_training, tiny_weights):
    training = open_model(resumed_training.directory).manifest["training"]
    assert training["weights"] == "tiny.pt"
    assert training["weights_sha256"] == hashlib.sha256(tiny_weights.read_bytes()).hexdigest()
    for file in ("manifest.json", "model.onnx"):
        assert (
            resumed_training.directory.parents[1].name.encode() not in (resumed_training.directory / file).read_bytes()
        )


def test_evaluate_uses_only_the_held_out_video(resumed_training, labeled_videos, run_detector_command):
    result = json.loads(
        run_detector_command("evaluate", labeled_videos, "--models", resumed_training.directory, "--json").stdout
    )
    assert result["frames"] == 20
    assert result["map50"] > 0.9


@pytest.mark.parametrize("size", [(96, 72), (333, 250), (200, 135)])
def test_the_engine_agrees_with_ultralytics(size, resumed_training, labeled_videos):
    engine_detector = open_detector(open_model(resumed_training.directory))
    reference_detector = ultralytics.YOLO(resumed_training.directory / "weights.pt")
    for frame in read_labels(labeled_videos / "v3.json")[:5]:
        rgb = cv2.resize(frame.read_rgb(), size)
        boxes = reference_detector.predict(rgb[..., ::-1].copy(), conf=0.25, verbose=False)[0].boxes.data.tolist()
        expected = {reference_detector.names[row[5]]: row for row in sorted(boxes, key=lambda row: row[4])}
        detection = engine_detector.detect(rgb, size)
        actual = {"lens": detection.lens} | {tool.name: tool for tool in detection.tools}
        assert actual.keys() == expected.keys() == {"lens", "cystotome"}
        for name, item in actual.items():
            assert item.box == pytest.approx(expected[name][:4], abs=0.1)
            assert item.confidence == pytest.approx(expected[name][4], abs=1e-3)


def test_tip_of_a_box_is_the_end_that_points_into_the_frame(resumed_training, labeled_videos):
    frame = read_labels(labeled_videos / "v3.json")[0]
    (tool,) = open_detector(open_model(resumed_training.directory)).detect(frame.read_rgb(), (960, 720)).tools
    assert tool.tip == tool.box[:2]
    assert tool.tip[0] == pytest.approx(10 * frame.tools[0].box[0], abs=50)


def test_other_settings_never_overwrite_a_model(resumed_training, run_detector_command):
    with pytest.raises(InputError, match="holds a run with other seed"):
        run_detector_command("train", *resumed_training.arguments, "--seed", 1)


def test_exported_weights_give_the_same_model(resumed_training, run_detector_command, tmp_path):
    run_detector_command("export", resumed_training.directory / "weights.pt", "--out", tmp_path / "model")
    assert open_model(tmp_path / "model").id == open_model(resumed_training.directory).id


def test_each_trial_is_analyzed_by_the_fold_that_held_out_its_participant(
    resumed_training, labeled_videos, run_detector_command, tmp_path
):
    training_arguments = [
        "--weights",
        resumed_training.directory / "weights.pt",
        "--size",
        96,
        "--epochs",
        1,
        "--set",
        "lr0=0.00001",
    ]
    result = run_detector_command(
        "cross-validate",
        labeled_videos,
        "--trials",
        labeled_videos / "trials.csv",
        "--out",
        tmp_path,
        *training_arguments,
    )
    assert result.exit_code == 0
    table = read_table(tmp_path / "map50.csv").set_index("class")
    assert list(table.columns) == ["mean", "held_out_p0", "held_out_p1"]
    assert float(table.loc["all", "mean"]) > 90
    assert table.loc["forceps", "mean"] == ""

    folds = {model.id: model for model in map(open_model, (tmp_path / "folds").iterdir())}
    assert list(read_table(tmp_path / "trials/metrics.csv")["trial"]) == ["v0", "v1", "v2", "v3"]
    for trial in ("v0", "v1", "v2", "v3"):
        summary = (tmp_path / "trials" / trial / "trial.json").read_text()
        (fold_model,) = (model for name, model in folds.items() if name in summary)
        assert digest_video_name(trial) not in fold_model.manifest["training_videos"]
        assert len(list(read_records(tmp_path / "trials" / trial / "frames.jsonl"))) == 20


@pytest.fixture
def weights_server(tmp_path, monkeypatch):
    """A local server that replaces the host of the COCO weights, with an empty download cache."""
    (tmp_path / "served").mkdir()
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "served"))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setattr(settings, "COCO_WEIGHTS_URL", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield tmp_path / "served"
    server.shutdown()
    server.server_close()


def test_coco_weights_are_downloaded_once_and_recorded(weights_server):
    (weights_server / "yolov8s.pt").write_bytes(b"weights")
    record = settings.YoloSettings().to_json()
    assert (record["weights"], record["weights_sha256"]) == ("coco", hashlib.sha256(b"weights").hexdigest())
    (weights_server / "yolov8s.pt").unlink()
    assert settings.YoloSettings().to_json() == record


def test_without_coco_weights_nothing_is_trained(weights_server, labeled_videos, run_detector_command, tmp_path):
    with pytest.raises(InputError, match=r"cannot be downloaded.*--weights random"):
        run_detector_command("train", labeled_videos, "--out", tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_a_weights_file_cannot_run_code(run_detector_command, tmp_path):
    class DirectoryCreatingPayload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"model": DirectoryCreatingPayload()}, tmp_path / "weights.pt")
    with pytest.raises(InputError, match="holds more than an ultralytics model"):
        run_detector_command("export", tmp_path / "weights.pt", "--out", tmp_path / "model")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--weights", "absent.pt"], "no such .pt file"),
        (["--weights", "random", "--set", "mosiac=0"], "not among ultralytics' settings"),
        (["--weights", "random", "--set", "epochs=3"], "sets that itself"),
    ],
)
def test_invalid_settings_are_rejected_before_anything_is_written(
    arguments, cause, labeled_videos, run_detector_command, tmp_path
):
    with pytest.raises(InputError, match=cause):
        run_detector_command("train", labeled_videos, "--out", tmp_path / "model", *arguments)
    assert not (tmp_path / "model").exists()
