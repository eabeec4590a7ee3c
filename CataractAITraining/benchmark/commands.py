"""The section that times every other command in a new process, on a small input and on one ten times as large."""

from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from CataractAILib.core.constants import SIMULATOR_SETUP
from CataractAITraining.benchmark import inputs
from CataractAITraining.benchmark.context import HELD_OUT_SEED, BenchmarkContext
from CataractAITraining.benchmark.report import ScalingRow
from CataractAITraining.benchmark.synthetic_stores import write_graded_tables
from CataractAITraining.benchmark.timing import CATARACTAI, CATARACTAI_TRAIN, measure_process

type Arguments = tuple[str | Path, ...]
type ArgumentBuilder = Callable[[BenchmarkContext, int], Arguments]


class _Case(NamedTuple):
    command: str
    small_size: int
    size_unit: str
    build_arguments: ArgumentBuilder


def _create_out_option(context: BenchmarkContext) -> Arguments:
    return "--out", context.create_directory() / "out"


def _use_input(write_input: Callable[[BenchmarkContext, int], Path]) -> ArgumentBuilder:
    """Return a builder of the arguments `INPUT --out NEW_PATH`."""
    return lambda context, size: (write_input(context, size), *_create_out_option(context))


@cache
def _get_simulation_directory(context: BenchmarkContext, size: int) -> Path:
    return context.create_directory() / "out"


def _get_trials_option(context: BenchmarkContext, size: int) -> Arguments:
    return "--trials", _get_simulation_directory(context, size) / "trials.csv"


@cache  # so that the second run finds the first run's output
def _build_batch_arguments(context: BenchmarkContext, size: int) -> Arguments:
    return inputs.write_clips(context, size), *_create_out_option(context)


@cache
def _build_pose_arguments(context: BenchmarkContext, size: int) -> Arguments:
    return inputs.write_pose_file(context, size), "--transform", "CystotomeToTracker"


def _build_detect_arguments(context: BenchmarkContext, size: int) -> Arguments:
    return tuple(inputs.write_images(context, size).iterdir())


def _build_tracking_arguments(context: BenchmarkContext, size: int) -> Arguments:
    video_path = inputs.write_marker_video(context, size)
    return video_path, "--camera-calibration", inputs.write_intrinsics(context), *_create_out_option(context)


def _build_simulate_arguments(context: BenchmarkContext, size: int) -> Arguments:
    cohort_options = "--trials", str(size), "--seed", str(HELD_OUT_SEED), "--steps", "capsulorhexis"
    return *cohort_options, "--size", "320x180", "--fps", "4", "--out", _get_simulation_directory(context, size)


def _build_measure_arguments(context: BenchmarkContext, size: int) -> Arguments:
    return *_get_trials_option(context, size), "--out", context.create_directory() / "metrics.csv"


def _build_forecast_calibration_arguments(context: BenchmarkContext, size: int) -> Arguments:
    return *_get_trials_option(context, size), "--setup", SIMULATOR_SETUP, *_create_out_option(context)


def _build_skill_arguments(context: BenchmarkContext, size: int) -> Arguments:
    return *write_graded_tables(context, size), *_create_out_option(context)


def _build_label_arguments(context: BenchmarkContext, size: int) -> Arguments:
    return (inputs.write_coco_labels(context, size),)


# The order matters: a case may read what an earlier one wrote.
_ENGINE_CASES = [
    _Case("detect", 10, "720p pictures", _build_detect_arguments),
    _Case("analyze --overlay", 3, "s of 720p30", _use_input(inputs.write_clip)),
    _Case("analyze", 3, "videos of 1 s", _build_batch_arguments),
    _Case("analyze", 3, "videos, all unchanged", _build_batch_arguments),
    _Case("analyze --fps 30", 30, "720p pictures", _use_input(inputs.write_images)),
    _Case("analyze", 15, "720p frames in a sequence file", _use_input(inputs.write_sequence_video)),
    _Case("motion", 30, "s of seven 60 Hz poses", _build_pose_arguments),
    _Case("calibrate pivot", 30, "s of seven 60 Hz poses", _build_pose_arguments),
    _Case("calibrate spin", 30, "s of seven 60 Hz poses", _build_pose_arguments),
    _Case("calibrate camera", 30, "720p frames", _use_input(inputs.write_board_video)),
    _Case("rig track", 30, "720p frames of six markers", _build_tracking_arguments),
]
_TRAINING_CASES = [
    _Case("simulate", 1, "capsulorhexis at 320×180 and 4 frames/s", _build_simulate_arguments),
    _Case("skill measure", 1, "of those", _build_measure_arguments),
    _Case("forecaster tracks calibrate", 1, "of those", _build_forecast_calibration_arguments),
    _Case("forecaster describe", 1, "of those", _use_input(_get_simulation_directory)),
    _Case("skill evaluate", 25, "graded trials", _build_skill_arguments),
    _Case("skill evaluate --protocol paper", 25, "graded trials", _build_skill_arguments),
    _Case("skill fit", 25, "graded trials", _build_skill_arguments),
    _Case("skill study", 25, "graded trials", _build_skill_arguments),
    _Case("detector check", 200, "frames of COCO outlines", _build_label_arguments),
    _Case("detector evaluate", 10, "labelled frames", _build_label_arguments),
    _Case("detector pick", 12, "s of 720p30", _use_input(inputs.write_clip)),
]


def measure_commands(context: BenchmarkContext) -> Iterator[ScalingRow]:
    for program, cases in ((CATARACTAI, _ENGINE_CASES), (CATARACTAI_TRAIN, _TRAINING_CASES)):
        for case in cases:
            command = (*program, *case.command.split())
            sizes = (case.small_size,) if context.toy else (case.small_size, 10 * case.small_size)
            times_s = [measure_process(*command, *case.build_arguments(context, size)).seconds for size in sizes]
            yield ScalingRow(f"`{case.command}`", f"{case.small_size} {case.size_unit}", times_s[0], times_s[-1])
