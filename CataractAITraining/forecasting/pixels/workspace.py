"""The directories in which a command keeps its splits, cache and checkpoints, and the loading of data through them."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from pathlib import Path

from CataractAILib.forecasting.pixel_view import CropMode
from CataractAILib.formats.trials_table import TrialRow
from CataractAITraining.forecasting.pixels.data.cache import Clip, SamplingConfig, load_or_build_clips
from CataractAITraining.forecasting.pixels.data.collection import read_labels
from CataractAITraining.forecasting.pixels.data.dataset import LabeledClips
from CataractAITraining.forecasting.pixels.data.splits import (
    PAPER_TARGET_FRACTIONS,
    SPLIT_FRACTIONS,
    TrialSplit,
    ensure_disjoint_participants,
    load_or_create_split,
    split_by_participant,
    split_by_video,
)
from CataractAITraining.forecasting.pixels.settings import Protocol


@dataclass(frozen=True)
class TrainingWorkspace:
    """A command's directories, and its options for reading data."""

    output_directory: Path
    cache_directory: Path  # holds images from the videos; several workspaces may share one
    weights: str = "cached"  # the source of the encoder's initial weights; see `find_weights`
    _: KW_ONLY
    already_cut: bool = False
    jobs: int = 1
    scheduler: str | None = None
    encoding: str | None = None  # of the user's CSV tables; UTF-8 if None

    @property
    def checkpoint_directory(self) -> Path:
        return self.output_directory / "checkpoints"

    @property
    def model_directory(self) -> Path:
        return self.output_directory / "model"

    def create_sampling(self, crop: CropMode, size: int, stride: int) -> SamplingConfig:
        return SamplingConfig(crop, size, stride, self.already_cut)

    def load_clips(self, trials: Sequence[TrialRow], sampling: SamplingConfig) -> list[Clip]:
        return load_or_build_clips(trials, sampling, self.cache_directory, self.jobs, self.scheduler)

    def load_labeled_splits(self, split: TrialSplit, sampling: SamplingConfig) -> dict[str, LabeledClips]:
        """Load each split's clips and labels. Labels are read first, so that an invalid one fails before caching."""
        errors = {name: [read_labels(trial, self.encoding) for trial in trials] for name, trials in split.items()}
        clips = iter(self.load_clips([trial for trials in split.values() for trial in trials], sampling))
        return {name: LabeledClips([next(clips) for _ in trials], errors[name]) for name, trials in split.items()}

    def split_source(self, trials: Sequence[TrialRow], protocol: Protocol) -> TrialSplit:
        """Split by participant, or under the paper's protocol by video, stratified by error counts."""
        count_errors = partial(_count_errors_by_class, encoding=self.encoding)
        create_paper_split = partial(split_by_video, trials, count_errors, SPLIT_FRACTIONS)
        return self._load_split("split.csv", trials, protocol, create_paper_split)

    def split_target(self, trials: Sequence[TrialRow], protocol: Protocol) -> TrialSplit:
        """Split by participant, or under the paper's protocol by video, stratified by day."""
        create_paper_split = partial(split_by_video, trials, _get_day, PAPER_TARGET_FRACTIONS)
        return self._load_split("target-split.csv", trials, protocol, create_paper_split)

    def _load_split(
        self,
        file_name: str,
        trials: Sequence[TrialRow],
        protocol: Protocol,
        create_paper_split: Callable[[], TrialSplit],
    ) -> TrialSplit:
        path = self.output_directory / file_name
        if protocol == "paper":
            return load_or_create_split(path, trials, create_paper_split, self.encoding)
        split = load_or_create_split(path, trials, partial(split_by_participant, trials), self.encoding)
        ensure_disjoint_participants(split, path)
        return split


def _count_errors_by_class(trial: TrialRow, encoding: str | None) -> list[int]:
    """Return the count of each class, rarest first, so that stratification balances the rarest class best."""
    names = [interval.name for interval in read_labels(trial, encoding)]
    return [names.count(name) for name in ("tear", "radial_extension", "red_reflex", "smoothness")]


def _get_day(trial: TrialRow) -> str:
    return (trial.date or "")[:10]
