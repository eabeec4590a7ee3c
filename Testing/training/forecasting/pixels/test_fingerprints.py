"""The release computed the expected digests. Users' caches, checkpoints and study results are named by them."""

from pathlib import Path

import numpy as np
import pytest

from CataractAILib.forecasting.pixel_view import View
from CataractAILib.formats.trials_table import TrialRow
from CataractAILib.records import Interval
from CataractAITraining.forecasting.pixels.data.cache import Clip, SamplingConfig, compute_index_path
from CataractAITraining.forecasting.pixels.data.dataset import LabeledClips
from CataractAITraining.forecasting.pixels.settings import SMALL
from CataractAITraining.forecasting.pixels.training.run import TrainingData, compute_run_fingerprint

pytestmark = pytest.mark.slow


def test_clip_fingerprint_matches_the_release(tmp_path):
    (tmp_path / "video.mp4").write_bytes(b"video content")
    trial = TrialRow("one", video=tmp_path / "video.mp4", start=1.5)
    assert compute_index_path(trial, SamplingConfig("eye", 48, 6), tmp_path).stem == "b48048ea6005902ca9b14aaa"


def test_run_fingerprint_matches_the_release():
    def make_clip(name):
        return Clip(
            TrialRow(name), SamplingConfig("eye", 48, 6), Path(f"{name}.mjpeg"), 0, np.zeros(1), np.zeros((1, 2))
        )

    train = LabeledClips([make_clip("a")], [[Interval("tear", 1.0, 1.0), Interval("red_reflex", 2.0, 3.5)]])
    data = TrainingData(
        train, LabeledClips([make_clip("b")], [[]]), [make_clip("c")], View("central", False, ((0.5, 1.0),))
    )
    assert compute_run_fingerprint(SMALL, data, 12.5) == "e51a5b830764401d"
