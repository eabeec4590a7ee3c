"""Tiny videos in which the eye turns white from 2 s to 1 s before a tear, so that there is a signal to learn."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from CataractAILib.formats.error_labels import write_errors
from CataractAILib.formats.trials_table import TrialRow, write_trials
from CataractAILib.formats.video.writer import VideoWriter
from CataractAILib.records import Eye, FrameRecord, Interval
from CataractAITraining.forecasting.pixels.data.collection import read_collection
from CataractAITraining.forecasting.pixels.settings import PixelSettings
from CataractAITraining.forecasting.pixels.train import train_forecaster
from CataractAITraining.forecasting.pixels.training.run import TrainingData
from CataractAITraining.forecasting.pixels.workspace import TrainingWorkspace

TINY_SETTINGS = PixelSettings(
    encoder="test_resnet",
    encoder_stage=1,
    width=16,
    image_size=24,
    length=3,
    stride=6,
    epochs=1,
    snippets_per_epoch=16,
    batch_size=8,
    encoder_rate=1e-2,
    head_rate=1e-2,
)


def _write_trial(directory, tear_s, color=(200, 60, 30), duration_s=12, fps=10, capsulorhexis=(0, 99)):
    directory.mkdir(parents=True)
    records = []
    with VideoWriter(directory / "video.mp4", (64, 48), fps=fps, crf=10) as video:
        for index in range(duration_s * fps):
            time = index / fps
            fill = (255, 255, 255) if tear_s - 2 <= time < tear_s - 1 else color
            frame = cv2.circle(np.full((48, 64, 3), 90, np.uint8), (36, 24), 14, fill, -1)
            video.write(cv2.circle(frame, (28 + index % 16, 24), 3, (0, 0, 0), -1), time)
            step = "capsulorhexis" if capsulorhexis[0] <= time < capsulorhexis[1] else "later"
            records.append(FrameRecord(index, time, 64, 48, eye=Eye((36, 24), 14.5 / 40), step=step).to_json())
    (directory / "frames.jsonl").write_text("\n".join(records))
    write_errors(directory / "errors.csv", [Interval("tear", tear_s, tear_s)])
    return TrialRow(directory.name, video=directory / "video.mp4")


def _write_collection(directory, color):
    rows = [_write_trial(directory / f"t{index}", 7 + index * 0.5, color) for index in range(8)]
    rows = [replace(row, participant=f"p{index % 4}", setup="bench") for index, row in enumerate(rows)]
    write_trials(directory / "trials.csv", rows)
    return directory


@pytest.fixture(scope="session", autouse=True)
def _limit_threads():
    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def tiny_settings():
    return TINY_SETTINGS


@pytest.fixture(scope="session")
def write_trial():
    return _write_trial


@pytest.fixture(scope="session")
def source_directory(tmp_path_factory):
    return _write_collection(tmp_path_factory.mktemp("source"), (200, 60, 30))


@pytest.fixture(scope="session")
def target_directory(tmp_path_factory):
    return _write_collection(tmp_path_factory.mktemp("target"), (40, 90, 160))


@pytest.fixture(scope="session")
def cache_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def workspace(tmp_path, cache_directory):
    return TrainingWorkspace(tmp_path / "out", cache_directory, "random")


@pytest.fixture(scope="session")
def training_data(source_directory, target_directory, cache_directory, tmp_path_factory):
    workspace = TrainingWorkspace(tmp_path_factory.mktemp("data"), cache_directory)
    sampling = workspace.create_sampling("eye", TINY_SETTINGS.image_size, TINY_SETTINGS.sample_stride)
    splits = workspace.load_labeled_splits(workspace.split_source(read_collection(source_directory), "sound"), sampling)
    return TrainingData(
        splits["train"], splits["validation"], workspace.load_clips(read_collection(target_directory), sampling)
    )


@pytest.fixture(scope="session")
def trained_model(source_directory, cache_directory, tmp_path_factory):
    settings = replace(TINY_SETTINGS, epochs=6, patience=6, snippets_per_epoch=None, batch_size=16)
    workspace = TrainingWorkspace(tmp_path_factory.mktemp("trained"), cache_directory, "random")
    return train_forecaster(read_collection(source_directory), settings, workspace).model
