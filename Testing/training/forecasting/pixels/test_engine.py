from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from CataractAILib.core.constants import RISK_CLASSES
from CataractAILib.forecasting.pixel import PixelForecaster
from CataractAILib.forecasting.pixel_view import Cropper, View, normalize_appearance
from CataractAILib.formats.video.reader import VideoReader
from CataractAILib.inference.models import open_model, require_model
from CataractAILib.records import read_records
from CataractAITraining.forecasting.pixels.data.dataset import open_dataset
from CataractAITraining.forecasting.pixels.metrics import predict_snippets
from CataractAITraining.forecasting.pixels.model.onnx_files import export_model, load_network, round_to_half
from CataractAITraining.forecasting.pixels.training.run import create_network

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def video_frames(training_data):
    video = training_data.validation.clips[0].trial.video
    records = read_records(video.with_name("frames.jsonl"))
    return [
        (frame.time, frame.rgb, record) for frame, record in zip(VideoReader(video).read_frames(), records, strict=True)
    ]


def stream_forecasts(model, video_frames):
    forecaster = PixelForecaster(model)
    return [forecaster.update(*frame) for frame in video_frames]


def convert_to_array(risk):
    return np.array([[risk[horizon][name] for name in RISK_CLASSES] for horizon in "12345"])


def assert_engine_matches_network(model, network, video_frames):
    cropper = Cropper("eye", network.settings.image_size)
    cropper.update(video_frames[0][2])
    squares = torch.tensor(
        np.stack([normalize_appearance(cropper.crop_frame(rgb, 0.75), View()) for _, rgb, _ in video_frames])
    )
    streamed = stream_forecasts(model, video_frames)
    ends = range(4, len(video_frames), 2)
    with torch.no_grad():
        expected = network.eval()(torch.stack([squares[[end - 4, end - 2, end]] for end in ends]))
    assert np.array([convert_to_array(streamed[end]) for end in ends]) == pytest.approx(expected.numpy(), abs=2e-5)


def test_the_engine_equals_the_batch_model_at_all_five_horizons(trained_model, video_frames):
    assert_engine_matches_network(trained_model, load_network(trained_model), video_frames)


@pytest.mark.parametrize("temporal", ["cnn", "transformer"])
def test_the_other_temporal_encoders_export_exactly_with_16_bit_weights(
    tiny_settings, video_frames, tmp_path, temporal
):
    network = create_network(replace(tiny_settings, temporal=temporal, width=48), None)
    round_to_half(network)
    assert_engine_matches_network(export_model(network, tmp_path, half=True), network, video_frames)
    assert b".half" in (tmp_path / "head.onnx").read_bytes()


def test_engine_preprocessing_matches_training(trained_model, video_frames, training_data):
    network = load_network(trained_model)
    footage = open_dataset(training_data.validation.clips[:1], View(), network.settings, 6, torch.device("cpu"))
    streamed = stream_forecasts(trained_model, video_frames)
    live = np.array([convert_to_array(streamed[end]) for end in footage.snippets.ends])
    assert np.abs(live - predict_snippets(network, footage)).max() < np.ptp(live) / 10  # not exact: the cache is JPEG


def test_no_later_frame_changes_an_earlier_forecast(trained_model, video_frames):
    altered = [(time, 255 - rgb if time > 5 else rgb, record) for time, rgb, record in video_frames]
    before = stream_forecasts(trained_model, video_frames)
    after = stream_forecasts(trained_model, altered)
    assert before[:51] == after[:51]
    assert before[52] != after[52]


def test_each_sampled_frame_is_encoded_once_and_the_others_never(trained_model, video_frames, monkeypatch):
    forecaster = PixelForecaster(trained_model)
    calls = []
    run = forecaster._encoder.run
    monkeypatch.setattr(forecaster._encoder, "run", lambda *arguments: calls.append(1) or run(*arguments))
    for frame in video_frames:
        forecaster.update(*frame)
    assert len(calls) == len(video_frames) // 2


def test_a_forecast_needs_a_whole_snippet_of_the_capsulorhexis(trained_model, video_frames):
    later_frames = [(time, rgb, replace(record, step="later")) for time, rgb, record in video_frames[10:12]]
    has_forecast = [
        risk is not None
        for risk in stream_forecasts(
            trained_model, video_frames[:10] + later_frames + video_frames[12:20] + video_frames[60:62]
        )
    ]
    assert has_forecast == [False] * 4 + [True] * 6 + [False] * 6 + [True] * 4 + [False] * 2


def test_exported_model_contains_no_path_or_trial_name(trained_model, source_directory):
    content = b"".join(path.read_bytes() for path in trained_model.directory.iterdir())
    assert not any(
        text.encode() in content for text in (source_directory.name, "video.mp4", "site-packages", "network.py")
    )


def test_a_model_of_the_first_format_still_forecasts_and_can_be_adapted(video_frames):
    model = open_model(Path(__file__).with_name("model_format_1"))
    risk = stream_forecasts(model, [(time, np.full_like(rgb, 200), record) for time, rgb, record in video_frames[:2]])[
        -1
    ]
    assert list(risk) == ["1", "3"]
    assert risk["3"]["any"] == pytest.approx(0.11566, abs=2e-5)
    assert load_network(model).settings.horizons == (1, 3)


def test_pretrained_model_is_small_simulator_only_and_matches_its_network(video_frames):
    model = require_model("pixel_forecaster")
    assert sum(path.stat().st_size for path in model.directory.iterdir()) < 8e6
    assert model.manifest["setups"] == ["simulator"]
    assert_engine_matches_network(model, load_network(model), video_frames[:10])
