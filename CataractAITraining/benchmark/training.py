"""The section on the fraction of training time in which the model computes, and does not wait for images."""

from collections.abc import Iterator
from dataclasses import replace

from CataractAILib.formats.trials_table import TrialRow
from CataractAITraining.benchmark.context import BenchmarkContext
from CataractAITraining.benchmark.report import MeasurementRow
from CataractAITraining.simulator.cohort import TrialPlan
from CataractAITraining.simulator.trial import VIDEO_FILE, SimulatedTrial, View


def measure_training_utilization(context: BenchmarkContext) -> Iterator[MeasurementRow]:
    """Train the `small` forecaster for one short epoch, decoding every image from disk as for a large data set."""
    from CataractAITraining.forecasting.pixels.data.dataset import open_labeled_dataset
    from CataractAITraining.forecasting.pixels.settings import SMALL, SOURCE_VIEW
    from CataractAITraining.forecasting.pixels.training.loop import get_accelerator, train_stage
    from CataractAITraining.forecasting.pixels.training.run import create_network
    from CataractAITraining.forecasting.pixels.training.tasks import ForecastingTask
    from CataractAITraining.forecasting.pixels.workspace import TrainingWorkspace

    settings = replace(SMALL, epochs=1, batch_size=8, snippets_per_epoch=128)
    directory = context.create_directory()
    SimulatedTrial(TrialPlan(0, 0, 0, "capsulorhexis"), View("real", (160, 120), 5)).write(directory)
    workspace = TrainingWorkspace(directory, directory / "cache")
    sampling = workspace.create_sampling(SOURCE_VIEW.crop, settings.image_size, settings.sample_stride)
    split = workspace.load_labeled_splits({"train": [TrialRow("one", video=directory / VIDEO_FILE)]}, sampling)["train"]
    dataset = open_labeled_dataset(split, SOURCE_VIEW, settings, settings.shift, get_accelerator().device)
    dataset.frames.max_resident_bytes = 0
    task = ForecastingTask(create_network(settings, None), dataset, None, settings.horizons)
    busy_fraction = float(train_stage(task, None, directory / "benchmark.safetensors")[0]["busy"])
    yield MeasurementRow(
        "Training the small pixel forecaster: time the model is busy",
        f"{busy_fraction:.0%}",
        "≥ 85%",
        busy_fraction >= 0.85,
    )
