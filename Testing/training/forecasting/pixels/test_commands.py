import shutil
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from CataractAILib.core.tables import read_table
from CataractAILib.errors import InputError
from CataractAILib.formats.error_labels import read_errors
from CataractAILib.inference.models import open_model
from CataractAILib.records import Interval
from CataractAITraining.cli.commands.forecaster import app
from CataractAITraining.forecasting.pixels import pretrained
from CataractAITraining.forecasting.pixels import train as training
from CataractAITraining.forecasting.pixels.data.collection import read_collection, select_labeled_trials
from CataractAITraining.forecasting.pixels.model.onnx_files import read_view

pytestmark = pytest.mark.slow


def run_forecaster_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def adapted_model(trained_model, source_directory, target_directory, cache_directory, tmp_path_factory):
    """Adapt to a directory whose label files are invalid, so that reading one would fail the run."""
    videos_directory = tmp_path_factory.mktemp("site") / "vidéos"
    output_directory = tmp_path_factory.mktemp("adapted")
    shutil.copytree(target_directory, videos_directory, ignore=shutil.ignore_patterns("trials.csv"))
    for labels in videos_directory.rglob("errors.csv"):
        labels.write_text("not labels")
    method_options = ["--pretext", "frame_order", "--match-histogram", "--epochs", 1, "--snippets-per-epoch", 32]
    paths = [
        "--model",
        trained_model.directory,
        "--source",
        source_directory,
        "--out",
        output_directory,
        "--cache",
        cache_directory,
    ]
    run_forecaster_command("adapt", videos_directory, "--setup", "room 2", *method_options, *paths)
    return open_model(output_directory / "model")


def test_adapt_accepts_a_video_directory_and_reads_no_labels(adapted_model, trained_model):
    assert adapted_model.manifest["setups"] == ["room 2"]
    assert adapted_model.id != trained_model.id
    assert len(read_view(adapted_model).histogram) == 3
    assert read_table(adapted_model.directory.parent / "epochs.csv")["stage"].iloc[0] == "pretraining"


def test_adapt_rejects_the_reserved_setup_name(trained_model, target_directory, tmp_path):
    with pytest.raises(InputError, match="reserved for the simulator"):
        run_forecaster_command(
            "adapt", target_directory, "--setup", "Simulator", "--model", trained_model.directory, "--out", tmp_path
        )


def test_evaluate_compares_two_models_on_the_same_snippets(
    adapted_model, trained_model, target_directory, cache_directory, tmp_path
):
    def evaluate_model(model, output_directory):
        options = ["--model", model.directory, "--against", trained_model.directory, "--cache", cache_directory]
        result = run_forecaster_command("evaluate", target_directory, *options, "--out", output_directory)
        assert "Horizon 5 s: overall AUC" in result.stdout
        return [read_table(output_directory / f"{name}.csv") for name in ("auc", "comparison", "predictions")]

    aucs, comparison, predictions = evaluate_model(adapted_model, tmp_path / "adapted")
    baseline_aucs, self_comparison, _ = evaluate_model(trained_model, tmp_path / "baseline")
    assert len(aucs) == 5 * 7
    assert int(comparison["snippets"].iloc[0]) == (predictions["horizon"] == "1").sum()
    expected_difference = float(aucs["auc"].iloc[0]) - float(baseline_aucs["auc"].iloc[0])
    assert float(comparison["difference"].iloc[0]) == pytest.approx(expected_difference, abs=2e-4)
    assert [float(self_comparison[name].iloc[0]) for name in ("difference", "p_bootstrap", "p_delong")] == [0, 1, 1]


def test_evaluate_excludes_training_videos(trained_model, source_directory, cache_directory, tmp_path):
    result = run_forecaster_command(
        "evaluate", source_directory, "--model", trained_model.directory, "--out", tmp_path, "--cache", cache_directory
    )
    split = read_table(trained_model.directory.parent / "split.csv")
    assert "Left out 6 videos" in result.stderr
    assert set(read_table(tmp_path / "predictions.csv")["trial"]) == set(split["trial"][split["part"] == "test"])


def test_an_existing_model_is_not_overwritten(trained_model, source_directory):
    with pytest.raises(InputError, match="already holds a model"):
        run_forecaster_command("train", source_directory, "--out", trained_model.directory.parent)


def test_disk_and_time_can_be_estimated_without_running(source_directory, tmp_path):
    size_options = ["--encoder", "test_resnet", "--image-size", 32]
    result = run_forecaster_command(
        "train", source_directory, "--out", tmp_path, *size_options, "--protocol", "paper", "--estimate", "only"
    )
    assert "Cache: up to 2,880 more frames" in result.stderr
    assert "Training: 5 run(s)" in result.stderr
    assert not (tmp_path / "cache").exists()


def test_paper_protocol_selects_the_best_of_five_runs(source_directory, tiny_settings, workspace, monkeypatch):
    def fake_train_network(network, *_, **__):
        return [{"stage": "horizon 1", "validation_auc": [0.6, 0.7, 0.9, 0.5, 0.8][network.settings.seed]}]

    monkeypatch.setattr(training, "train_network", fake_train_network)
    monkeypatch.setattr(training, "finalize_model", lambda best, *_, **__: best.network.settings)
    best_settings = training.train_forecaster(
        read_collection(source_directory),
        replace(tiny_settings, horizons=(1,)).apply_protocol("paper"),
        workspace,
        estimate="skip",
    )
    assert (best_settings.seed, best_settings.shift, best_settings.target_shift, best_settings.batch_size) == (
        2,
        2,
        1,
        32,
    )


def test_describe_counts_a_collection(source_directory, tmp_path):
    run_forecaster_command("describe", source_directory, "--out", tmp_path)
    assert read_table(tmp_path / "table1.csv")["count"].tolist() == ["0", "0", "0", "8"]
    assert read_table(tmp_path / "table2.csv").set_index("error")["snippets"]["tear"] == "80"


def test_label_reflex_merges_the_other_errors(source_directory, tmp_path):
    (tmp_path / "angles.csv").write_text("time,theta_x,theta_y\n0,0,0\n1,20,0\n2,20,0\n3,0,0\n")
    arguments = [
        tmp_path / "angles.csv",
        "--errors",
        source_directory / "t0" / "errors.csv",
        "--out",
        tmp_path / "errors.csv",
    ]
    run_forecaster_command("label-reflex", *arguments)
    assert read_errors(tmp_path / "errors.csv") == [Interval("red_reflex", 1, 2), Interval("tear", 7, 7)]
    with pytest.raises(InputError, match="already exists"):
        run_forecaster_command("label-reflex", *arguments)


def test_pretraining_trials_are_simulated_once_with_labels(tmp_path, monkeypatch):
    monkeypatch.setattr(pretrained, "TRIAL_PLANS", pretrained.TRIAL_PLANS[:1])
    (trial,) = select_labeled_trials(
        pretrained.load_or_simulate_trials(tmp_path / "clean", pretrained.PRETRAINED_SETTINGS, 1)
    )
    modified_ns = trial.video.stat().st_mtime_ns
    assert pretrained.load_or_simulate_trials(tmp_path / "clean", pretrained.PRETRAINED_SETTINGS, 1) == [trial]
    assert (trial.setup, trial.video.stat().st_mtime_ns) == ("simulator", modified_ns)
