"""The snippets from which forecasts are made, and their labels. A snippet is identified by its last sample's index."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from CataractAILib.core.constants import HORIZONS_S
from CataractAILib.forecasting.windows import (
    BASE_RATE_HZ,
    compute_current_labels,
    compute_horizon_labels,
    compute_snippet_indices,
    is_window_observed,
)
from CataractAILib.records import Interval
from CataractAITraining.forecasting.pixels.data.cache import Clip
from CataractAITraining.forecasting.pixels.settings import PixelSettings

THINNING_STRIDE = 3  # every third error-free snippet is kept


@dataclass(frozen=True, eq=False)
class Snippets:
    """The snippets of a set of clips. Each array has one row per snippet."""

    length: int
    step: int  # samples between a snippet's frames
    rate_hz: float  # of the samples
    ends: np.ndarray  # the last sample's index, counted across all clips
    clip: np.ndarray  # the clip's index
    times: np.ndarray
    observed: np.ndarray  # (snippets, 5 horizons): the window lies within the clip

    def __len__(self) -> int:
        return len(self.ends)

    def get_sample_indices(self, snippet_indices: np.ndarray) -> np.ndarray:
        """Return the sample index of each frame, as (len(snippet_indices), length)."""
        return compute_snippet_indices(self.ends[snippet_indices], self.length, self.step)

    def select_observed(self, horizons: Sequence[int]) -> "Snippets":
        """Return the snippets whose label is known at any of `horizons`."""
        return self.select(np.asarray(self.observed[:, get_horizon_columns(horizons)].any(axis=1)))

    def select(self, mask: np.ndarray) -> "Snippets":
        return replace(self, **{name: getattr(self, name)[mask] for name in ("ends", "clip", "times", "observed")})


@dataclass(frozen=True, eq=False)
class SampleLabels:
    """Labels indexed by sample, so that one table serves any selection of snippets."""

    current: np.ndarray  # (samples, risk classes)
    future: np.ndarray  # (samples, 5 horizons, risk classes)


def get_horizon_columns(horizons: Sequence[int]) -> list[int]:
    return [HORIZONS_S.index(horizon) for horizon in horizons]


def cut_snippets(clips: Sequence[Clip], settings: PixelSettings, shift: int) -> Snippets:
    """Cut a snippet every `shift` frames, wherever it and the nearest horizon's window lie within one clip."""
    stride = clips[0].sampling.stride
    history = max((settings.length - 1) * settings.stride, settings.history) // stride
    clip_columns = []
    sample_offset = 0
    for clip_index, clip in enumerate(clips):
        ends = np.arange(history, len(clip.times))
        ends = ends[(clip.first_tick + ends) % (shift // stride) == 0]
        observed = [is_window_observed(clip.times[ends], horizon, clip.times[-1]) for horizon in HORIZONS_S]
        clip_columns.append(
            (sample_offset + ends, np.full(len(ends), clip_index), clip.times[ends], np.stack(observed, axis=1))
        )
        sample_offset += len(clip.times)
    columns = map(np.concatenate, zip(*clip_columns, strict=True))
    snippets = Snippets(settings.length, settings.stride // stride, BASE_RATE_HZ / stride, *columns)
    return snippets.select_observed(settings.horizons)


def label_samples(clips: Sequence[Clip], errors: Sequence[Sequence[Interval]]) -> SampleLabels:
    current = []
    future = []
    for clip, intervals in zip(clips, errors, strict=True):
        current.append(compute_current_labels(intervals, clip.times))
        future.append(
            np.stack([compute_horizon_labels(intervals, clip.times, horizon) for horizon in HORIZONS_S], axis=1)
        )
    return SampleLabels(np.concatenate(current), np.concatenate(future))


def compute_snippet_labels(snippets: Snippets, labels: SampleLabels, snippet_indices: np.ndarray) -> np.ndarray:
    """Return the current errors of each frame, as (len(snippet_indices), length, risk classes).

    A frame's label includes the skipped samples before it, in which a point event may lie.
    """
    samples = snippets.get_sample_indices(snippet_indices)
    skipped = samples[:, 1:, None] - np.arange(snippets.step)
    return np.concatenate([labels.current[samples[:, :1]], labels.current[skipped].any(axis=2)], axis=1)


def thin_snippets(snippets: Snippets, labels: SampleLabels, horizons: Sequence[int]) -> Snippets:
    """Drop two thirds of each horizon's error-free windows.

    A snippet that is kept for its error at one horizon is not counted at the others. Otherwise snippets close to an
    error would be overrepresented among the error-free windows, and the model would learn to ignore warning signs.
    """
    columns = get_horizon_columns(horizons)
    has_error = labels.future[snippets.ends][:, columns, 0]
    is_sampled = np.zeros(len(snippets), bool)
    for group in (has_error.any(axis=1), ~has_error.any(axis=1)):
        is_sampled[np.flatnonzero(group)[::THINNING_STRIDE]] = True
    observed = snippets.observed.copy()
    observed[:, columns] &= has_error | is_sampled[:, None]
    return replace(snippets, observed=observed).select_observed(horizons)
