"""The types of the results that the pixel-based forecaster stores in its tables and its manifest."""

from typing import Literal, NotRequired, TypedDict

# One row of auc.csv. `low` and `high` bound the bootstrap interval over videos.
AucRow = TypedDict(
    "AucRow",
    {
        "horizon": int,
        "class": str,
        "auc": float | None,
        "low": float | None,
        "high": float | None,
        "delong_low": float | None,
        "delong_high": float | None,
        "snippets": int,
        "positive": int,
    },
)


class AucComparison(TypedDict):
    """The candidate's AUC minus the baseline's, and its p-value under each test."""

    difference: float | None
    p_bootstrap: float | None
    p_delong: float | None


class TrainingDataSummary(TypedDict):
    """A manifest's `training_data`. It identifies videos by digest, never by name."""

    encoder_weights: NotRequired[Literal["pretrained", "random"]]  # absent after adaptation
    videos: int
    minutes: float
    people: int
    video_digests: list[str]  # the videos that a later evaluation must exclude
    adapted_from: NotRequired[str]
    unlabelled_videos: NotRequired[int]


class HeldOutResults(TypedDict):
    """A manifest's `results`."""

    on: str
    videos: int
    auc: list[AucRow]


class PixelModelDetails(TypedDict):
    """The keys that training adds to a manifest."""

    training_data: TrainingDataSummary
    results: HeldOutResults
