"""The state that the benchmark's sections share: its options, its directories and the test video."""

import statistics
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from CataractAILib.core.constants import SIMULATOR_SETUP
from CataractAILib.core.files import write_atomically
from CataractAILib.domain.trial_directory import TrialDirectory
from CataractAILib.formats.video.writer import VideoWriter
from CataractAITraining.benchmark.timing import CATARACTAI, ProcessUsage, measure_process, measure_seconds
from CataractAITraining.simulator.cohort import TrialPlan
from CataractAITraining.simulator.trial import SimulatedTrial, View

FPS = 30
FORECASTS_PER_SECOND = 10
HELD_OUT_SEED = 9001  # no model was trained or tuned on it
_TOY_VIDEO_DURATION_S = 2


@dataclass(frozen=True, kw_only=True)
class BenchmarkContext:
    """The options of one benchmark run."""

    cache_directory: Path  # holds the test video
    output_directory: Path
    toy: bool = False  # use trivial sizes, only to check that every step runs
    models_directory: Path | None = None

    @cached_property
    def trial(self) -> SimulatedTrial:
        return SimulatedTrial(TrialPlan(HELD_OUT_SEED, 4, trial_index=30), View("real", (1280, 720), FPS))

    @cached_property
    def video_path(self) -> Path:
        """The whole of `trial`, encoded as a recorder would. It is rendered once for each cache directory."""
        path = self.cache_directory / ("toy.mp4" if self.toy else "trial.mp4")
        if not path.exists():
            frames = takewhile(lambda frame: not self.toy or frame[0] < _TOY_VIDEO_DURATION_S, self.trial.frames())
            size = self.trial.view.size
            with (
                write_atomically(path) as temporary_path,
                VideoWriter(temporary_path, size, SIMULATOR_SETUP, FPS, crf=23, preset="veryfast") as writer,
            ):
                for time_s, rgb in frames:
                    writer.write(rgb, time_s)
        return path

    @property
    def model_options(self) -> tuple[str | Path, ...]:
        return ("--models", self.models_directory) if self.models_directory else ()

    def create_directory(self) -> Path:
        return Path(mkdtemp(dir=self.output_directory))

    def analyze_video(self, video_path: Path, *options: str) -> tuple[ProcessUsage, TrialDirectory]:
        """Run `cataractai analyze` in a new process, and return its usage and the trial that it wrote."""
        directory = self.create_directory()
        usage = measure_process(*CATARACTAI, "analyze", video_path, "--out", directory, *self.model_options, *options)
        return usage, TrialDirectory(directory / video_path.stem)

    def measure_median_seconds(self, function: Callable[[], object], *, repeat_count: int) -> float:
        """Return the median time of `function`, after one warm-up call."""
        function()
        return statistics.median(measure_seconds(function) for _ in range(1 if self.toy else repeat_count))


@contextmanager
def open_context(
    *, cache_directory: Path | None = None, models_directory: Path | None = None, toy: bool = False
) -> Iterator[BenchmarkContext]:
    """Yield a context whose outputs are deleted on exit, as is the test video if there is no `cache_directory`."""
    with TemporaryDirectory() as temporary_directory:
        yield BenchmarkContext(
            cache_directory=cache_directory or Path(temporary_directory),
            output_directory=Path(temporary_directory),
            toy=toy,
            models_directory=models_directory,
        )
