"""Execution of a study: every planned run that has no result yet, seed by seed, and then the report."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from CataractAILib.core.jobs import iter_completed_jobs
from CataractAILib.core.progress import ProgressCallback, ignore_progress
from CataractAILib.forecasting.pixel_view import View
from CataractAILib.formats.trials_table import TrialRow
from CataractAITraining.forecasting.pixels.data.collection import select_labeled_trials
from CataractAITraining.forecasting.pixels.data.dataset import LabeledClips
from CataractAITraining.forecasting.pixels.data.frames import compute_reference_histogram
from CataractAITraining.forecasting.pixels.describe import write_counts
from CataractAITraining.forecasting.pixels.estimate import (
    CacheRequest,
    EstimateMode,
    report_estimate,
)
from CataractAITraining.forecasting.pixels.fingerprints import encode_errors
from CataractAITraining.forecasting.pixels.model.encoders import RANDOM, find_weights
from CataractAITraining.forecasting.pixels.settings import PAPER_RUN_COUNT, SOURCE_VIEW, PixelSettings
from CataractAITraining.forecasting.pixels.study.plan import Measurement, StudyRow, TargetView
from CataractAITraining.forecasting.pixels.study.report import write_report
from CataractAITraining.forecasting.pixels.study.runs import StudyRun, execute_run
from CataractAITraining.forecasting.pixels.training.run import TrainingData, compute_run_fingerprint
from CataractAITraining.forecasting.pixels.workspace import TrainingWorkspace


class Study:
    """A study of labeled `source` trials and of `target` trials from another domain.

    `rows` is the complete plan. It determines the cache and each run's name, so tables can be run in any order.
    """

    def __init__(
        self,
        rows: Sequence[StudyRow],
        source: Sequence[TrialRow],
        target: Sequence[TrialRow],
        workspace: TrainingWorkspace,
    ) -> None:
        self._rows = rows
        self._workspace = workspace
        self._main_settings = rows[0].measurement.settings
        self._measurements = _list_measurements(rows)
        protocol = self._main_settings.protocol
        self._source_split = workspace.split_source(select_labeled_trials(source), protocol)
        target_split = workspace.split_target(target, protocol)
        self._unlabeled_trials = target_split["train"]
        # The sound protocol selects nothing on the target's validation split, so it evaluates on both held-out splits.
        held_out_trials = target_split["validation"] + (target_split["test"] if protocol == "sound" else [])
        self._evaluation_trials = select_labeled_trials(held_out_trials)

        image_size = max(measurement.settings.image_size for measurement in self._measurements)
        stride = math.gcd(*(measurement.settings.sample_stride for measurement in self._measurements))
        self._source_sampling = workspace.create_sampling(SOURCE_VIEW.crop, image_size, stride)
        settings_by_crop = {
            measurement.dataset.crop: measurement.settings
            for measurement in self._measurements
            if isinstance(measurement.dataset, TargetView)
        }
        self._target_samplings = {
            crop: workspace.create_sampling(crop, settings.image_size, settings.target_sample_stride)
            for crop, settings in settings_by_crop.items()
        }

    def run_tables(
        self,
        tables: Sequence[str],
        seed_count: int,
        *,
        estimate: EstimateMode = "first",
        report_only: bool = False,
        progress: ProgressCallback = ignore_progress,
    ) -> Path | None:
        """Execute the unfinished runs of `tables`, and write the report. A failed run is raised after the report.

        Args:
            tables: Keys of `TABLES`.
            seed_count: The number of seeds under the sound protocol.
            estimate: Whether to report the estimated disk use and duration first, only or not at all.
            report_only: Whether to skip the estimate and the training, and report the runs that have finished.
            progress: Also called in the worker processes, so it must be picklable if there are any.

        Returns:
            The report's path, or None if only the estimate was made.
        """
        workspace = self._workspace
        measurements = _list_measurements([row for row in self._rows if row.table in tables])
        requested = _expand_seeds(measurements, seed_count)
        if estimate != "skip" and not report_only:
            report_estimate(self._list_cache_requests(), requested, self._source_split, workspace, progress)
            if estimate == "only":
                return None
        splits = workspace.load_labeled_splits(self._source_split, self._source_sampling)
        write_counts(splits, self._main_settings, workspace.output_directory)
        runs = self._plan_runs(splits, _expand_seeds(self._measurements, seed_count))
        pending_runs = [
            replace(runs[settings], weights_path=find_weights(settings.encoder, workspace.weights))
            for settings in requested
            if not report_only and not runs[settings].result_path.exists()
        ]
        progress(0, f"{len(pending_runs)} of {len(requested)} runs to do.")
        failures = self._execute_runs(pending_runs, progress)
        result_paths = {settings: run.result_path for settings, run in runs.items()}
        report_path = write_report(self._rows, result_paths, workspace.output_directory)
        if failures:
            raise failures[0]
        return report_path

    def _execute_runs(self, runs: Sequence[StudyRun], progress: ProgressCallback) -> list[Exception]:
        """Execute all of `runs`, and return the exceptions of those that failed."""
        workspace = self._workspace
        jobs = iter_completed_jobs(partial(execute_run, progress=progress), runs, workspace.jobs, workspace.scheduler)
        failures = []
        for completed_count, (index, failure) in enumerate(jobs, start=1):
            status = "finished" if failure is None else f"failed: {failure}"
            progress(completed_count / len(runs), f"Run {runs[index].result_path.stem} {status}")
            if failure is not None:
                failures.append(failure)
        return failures

    def _list_cache_requests(self) -> list[CacheRequest]:
        return [
            ([trial for trials in self._source_split.values() for trial in trials], self._source_sampling),
            *((self._evaluation_trials, sampling) for sampling in self._target_samplings.values()),
            (self._unlabeled_trials, self._target_samplings[self._main_settings.target_crop]),
        ]

    def _plan_runs(
        self, splits: Mapping[str, LabeledClips], planned_settings: Sequence[PixelSettings]
    ) -> dict[PixelSettings, StudyRun]:
        workspace = self._workspace
        target_crop = self._main_settings.target_crop
        unlabeled_clips = workspace.load_clips(self._unlabeled_trials, self._target_samplings[target_crop])
        data = TrainingData(splits["train"], splits["validation"], unlabeled_clips, View(target_crop))
        target_clips_by_crop = {
            crop: workspace.load_labeled_splits({"test": self._evaluation_trials}, sampling)["test"]
            for crop, sampling in self._target_samplings.items()
        }
        histogram = compute_reference_histogram(splits["train"].clips)

        def get_evaluation_set(dataset: TargetView | str) -> tuple[LabeledClips, View]:
            if isinstance(dataset, str):
                return splits[dataset], SOURCE_VIEW
            view = View(dataset.crop, dataset.mask, histogram if dataset.match_histogram else None)
            return target_clips_by_crop[dataset.crop], view

        runs = {}
        for settings in planned_settings:
            evaluation_sets = {
                measurement.name: get_evaluation_set(measurement.dataset)
                for measurement in self._measurements
                if measurement.settings == replace(settings, seed=0)
            }
            evaluation_inputs = [
                (name, [clip.images_path.name for clip in labeled_clips.clips], encode_errors(labeled_clips.errors))
                for name, (labeled_clips, _) in evaluation_sets.items()
            ]
            fingerprint = compute_run_fingerprint(settings, data, evaluation_inputs, workspace.weights == RANDOM)
            result_path = workspace.output_directory / "runs" / f"{fingerprint}.json"
            runs[settings] = StudyRun(settings, None, data, evaluation_sets, result_path)
        return runs


def _list_measurements(rows: Sequence[StudyRow]) -> list[Measurement]:
    """Return the distinct measurements and references of `rows`, in order."""
    measurements = (measurement for row in rows for measurement in (row.measurement, row.reference))
    return list(dict.fromkeys(filter(None, measurements)))


def _expand_seeds(measurements: Sequence[Measurement], seed_count: int) -> list[PixelSettings]:
    """Return the settings of each run, ordered by seed so that an interrupted study has complete tables."""
    distinct_settings = dict.fromkeys(measurement.settings for measurement in measurements)
    return [
        replace(settings, seed=seed)
        for seed in range(max(seed_count, PAPER_RUN_COUNT))
        for settings in distinct_settings
        if seed < _count_seeds(settings, seed_count)
    ]


def _count_seeds(settings: PixelSettings, seed_count: int) -> int:
    if settings.protocol == "sound":
        return seed_count
    return PAPER_RUN_COUNT if settings.uses_target else 1  # the paper repeats only its adaptation runs
