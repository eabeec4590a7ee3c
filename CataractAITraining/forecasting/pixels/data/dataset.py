"""Labeled and unlabeled clips, and the snippet datasets that a run reads from them."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from CataractAILib.errors import InputError
from CataractAILib.forecasting.pixel_view import View
from CataractAILib.records import Interval
from CataractAITraining.forecasting.pixels.data.cache import Clip
from CataractAITraining.forecasting.pixels.data.frames import FrameLoader
from CataractAITraining.forecasting.pixels.data.snippets import SampleLabels, Snippets, cut_snippets, label_samples
from CataractAITraining.forecasting.pixels.settings import PixelSettings


@dataclass(frozen=True)
class LabeledClips:
    """Clips, and the error labels of each."""

    clips: Sequence[Clip]
    errors: Sequence[Sequence[Interval]]


@dataclass(frozen=True)
class SnippetDataset:
    """The snippets of a set of clips and their images, without labels. Adaptation sees target videos only so."""

    frames: FrameLoader
    snippets: Snippets


@dataclass(frozen=True)
class LabeledSnippetDataset(SnippetDataset):
    """A snippet dataset with the labels of its samples."""

    labels: SampleLabels


def open_dataset(
    clips: Sequence[Clip], view: View, settings: PixelSettings, shift: int, device: torch.device
) -> SnippetDataset:
    """Cut `clips` into snippets every `shift` frames. Raise `InputError` if no clip is long enough for one."""
    snippets = cut_snippets(clips, settings, shift)
    if not len(snippets):
        min_duration_s = settings.duration_s + min(settings.horizons) + 1
        raise InputError(
            f"{clips[0].trial.video}: too short, like the rest of its set; a snippet needs {min_duration_s:g} s"
        )
    return SnippetDataset(FrameLoader(clips, view, settings.image_size, device), snippets)


def open_labeled_dataset(
    labeled_clips: LabeledClips, view: View, settings: PixelSettings, shift: int, device: torch.device
) -> LabeledSnippetDataset:
    dataset = open_dataset(labeled_clips.clips, view, settings, shift, device)
    return LabeledSnippetDataset(
        dataset.frames, dataset.snippets, label_samples(labeled_clips.clips, labeled_clips.errors)
    )
