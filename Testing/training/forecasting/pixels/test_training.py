import json
import subprocess
import sys
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from CataractAILib.core.tables import read_table
from CataractAILib.errors import InputError
from CataractAILib.forecasting.pixel_view import View
from CataractAITraining.forecasting.pixels.data.dataset import LabeledClips, open_labeled_dataset
from CataractAITraining.forecasting.pixels.training import loop
from CataractAITraining.forecasting.pixels.training.augment import augment_snippets
from CataractAITraining.forecasting.pixels.training.pretext import FrameOrderTask, ReconstructionTask
from CataractAITraining.forecasting.pixels.training.run import create_network, train_network
from CataractAITraining.forecasting.pixels.training.tasks import ForecastingTask

pytestmark = pytest.mark.slow


def flatten_weights(network):
    return torch.nn.utils.parameters_to_vector(value.contiguous() for value in network.parameters()).detach()


def open_training_dataset(training_data, settings):
    return open_labeled_dataset(training_data.train, View(), settings, settings.shift, torch.device("cpu"))


def create_task(training_data, settings):
    return ForecastingTask(
        create_network(settings, None), open_training_dataset(training_data, settings), None, settings.horizons
    )


def remove_batch_norm(tiny_settings):
    """Return settings whose result is independent of how a batch is divided: no batch norm and no bfloat16."""
    return replace(
        tiny_settings,
        encoder="test_convnext",
        encoder_stage=0,
        bfloat16=False,
        head_rate=1e-3,
        encoder_rate=1e-3,
        horizons=(1,),
    )


def test_model_generalizes_to_a_held_out_participant(trained_model):
    overall = trained_model.manifest["results"]["auc"][0]
    assert (overall["horizon"], overall["class"], overall["snippets"]) == (1, "any", 192)  # none thinned
    assert overall["auc"] > 0.9
    assert trained_model.covers_setup("bench")
    stages = read_table(trained_model.directory.parent / "epochs.csv")["stage"].tolist()
    assert stages == ["horizon 1"] * 6 + ["horizon 1+2+3+4+5"] * 6


def test_encoder_and_head_have_separate_learning_rates(training_data, tiny_settings, tmp_path):
    task = create_task(training_data, replace(tiny_settings, encoder_rate=0.0))
    encoder = flatten_weights(task.network.encoder)
    head = flatten_weights(task.network.head)
    loop.train_stage(task, None, tmp_path / "stage")
    assert torch.equal(flatten_weights(task.network.encoder), encoder)
    assert not torch.equal(flatten_weights(task.network.head), head)


def test_gradient_accumulation_equals_a_full_batch_step(training_data, tiny_settings, tmp_path):
    whole_batch_task, accumulating_task = (
        create_task(training_data, replace(remove_batch_norm(tiny_settings), micro_batch=size)) for size in (8, 3)
    )
    for task in (whole_batch_task, accumulating_task):
        loop.train_stage(task, None, tmp_path / "stage")
    assert (flatten_weights(whole_batch_task) - flatten_weights(accumulating_task)).abs().mean() < 1e-6


def test_early_stopping_restores_the_best_epoch(training_data, tiny_settings, tmp_path):
    task = create_task(training_data, replace(tiny_settings, epochs=10, patience=2))
    weights_by_epoch = []

    def validate():
        weights_by_epoch.append(flatten_weights(task))
        return [0.6, 0.8, 0.7, 0.75, 0.9][len(weights_by_epoch) - 1]

    assert len(loop.train_stage(task, validate, tmp_path / "stage")) == 4
    assert torch.equal(flatten_weights(task), weights_by_epoch[1])


def test_resumed_run_equals_an_uninterrupted_run(training_data, tiny_settings, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_INTERVAL_S", 0)
    uninterrupted, interrupted, resumed = (
        create_task(training_data, replace(tiny_settings, epochs=3, augment=True)) for _ in range(3)
    )
    loop.train_stage(uninterrupted, iter([0.1, 0.2, 0.3]).__next__, tmp_path / "unbroken")
    with pytest.raises(StopIteration):
        loop.train_stage(interrupted, iter([0.1, 0.2]).__next__, tmp_path / "broken")
    loop.train_stage(resumed, iter([0.3]).__next__, tmp_path / "broken")
    assert torch.equal(flatten_weights(resumed), flatten_weights(uninterrupted))


def test_two_processes_under_torchrun_train_as_one_does(
    source_directory, cache_directory, training_data, tiny_settings, tmp_path
):
    settings = replace(remove_batch_norm(tiny_settings), epochs=2)
    script = Path(__file__).with_name("train_on_each_rank.py")
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    arguments = [script, source_directory, cache_directory, tmp_path, json.dumps(asdict(settings))]
    result = subprocess.run([*launch, *arguments], capture_output=True, text=True, timeout=600, check=False)
    assert result.returncode == 0, result.stderr

    single_process = create_network(settings, None)
    train_network(single_process, replace(training_data, target=()), tmp_path / "alone")
    first, second = (load_file(tmp_path / f"rank {rank} of 2")["weights"] for rank in (0, 1))
    assert torch.equal(first, second)
    assert (
        (first - flatten_weights(single_process)).abs().mean()
        < 1e-5
        < (first - flatten_weights(create_network(settings, None))).abs().mean()
    )
    assert (tmp_path / "model" / "manifest.json").exists()


def test_the_sequential_strategy_takes_one_horizon_after_another(training_data, tiny_settings, tmp_path):
    history = train_network(
        create_network(replace(tiny_settings, strategy="sequential"), None), training_data, tmp_path
    )
    assert [epoch["stage"] for epoch in history] == [f"horizon {horizon}" for horizon in range(1, 6)]


@pytest.mark.parametrize("alignment", ["coral", "mmd", "mse"])
def test_alignment_changes_the_model_and_its_term_is_logged(training_data, tiny_settings, tmp_path, alignment):
    aligned, control = (
        create_network(replace(tiny_settings, alignment=value), None) for value in (alignment, "batch_norm")
    )
    assert set(train_network(aligned, training_data, tmp_path)[0]["losses"]) == {"future", "current", alignment}
    train_network(control, training_data, tmp_path)
    assert not torch.equal(flatten_weights(aligned), flatten_weights(control))


def test_frame_order_labels_match_the_frames(training_data, tiny_settings):
    source = open_training_dataset(training_data, tiny_settings)
    snippet_indices = np.arange(40)
    batch = FrameOrderTask(create_network(tiny_settings, None), source, source).load_batch(
        snippet_indices, np.random.default_rng(0)
    )
    is_unchanged = (
        (batch["frames"][:40] == source.frames.load_images(source.snippets.get_sample_indices(snippet_indices)))
        .flatten(1)
        .all(dim=1)
    )
    assert batch["in_order"][:40].bool().tolist() == is_unchanged.tolist()
    assert 10 < is_unchanged.sum() < 35


def test_reconstruction_target_is_one_horizon_ahead(training_data, tiny_settings):
    source = open_training_dataset(training_data, tiny_settings)
    tear_s = training_data.train.errors[0][0].start
    snippet_indices = np.flatnonzero(source.snippets.clip == 0)
    batch = ReconstructionTask(create_network(tiny_settings, None), source, source).load_batch(
        snippet_indices, np.random.default_rng(0)
    )
    is_white = batch["quarter"][: len(snippet_indices)].amin(dim=1).flatten(1).amax(dim=1) > 0.8
    assert source.snippets.times[snippet_indices][is_white] + 1 == pytest.approx(tear_s - 2 + np.arange(10) / 10)


def test_one_augmentation_covers_a_whole_snippet():
    frames = torch.randint(256, (6, 1, 8, 8, 3), dtype=torch.uint8).expand(-1, 4, -1, -1, -1)
    changed = augment_snippets(frames, np.random.default_rng(0))
    assert (changed == changed[:, :1]).all()
    assert not torch.equal(changed, frames)


def test_error_free_validation_split_is_rejected(training_data, tiny_settings, tmp_path):
    error_free_data = replace(training_data, validation=LabeledClips(training_data.validation.clips, [[], []]))
    with pytest.raises(InputError, match="the validation videos"):
        train_network(create_network(tiny_settings, None), error_free_data, tmp_path)
