"""The types of a model's `manifest.json`, by role, and their validation.

A manifest may hold keys that are not declared here. `dict[str, Any]` marks provenance that no code depends on.
"""

from pathlib import Path
from typing import Any, Literal, NotRequired, TypedDict

from CataractAILib.core.validation import validate_json_type

type Role = Literal["perception", "forecaster", "pixel_forecaster", "score"]


class Manifest(TypedDict):
    """The keys that every role has."""

    format: int
    role: Role
    name: str
    setups: list[str]  # those that the model was fitted, checked or calibrated on
    checksums: dict[str, str]  # SHA-256 by file name
    licence: NotRequired[str]
    training_data: NotRequired[dict[str, Any]]


class PerceptionManifest(Manifest):
    """The keys that every kind of detector has."""

    kind: str  # "starter" (the heatmap detector) or "yolo"
    classes: list[str | None]  # None for an output class that is ignored
    training_videos: NotRequired[list[str]]  # digests; release 0.1.0 stored names
    name_checks: NotRequired[dict[str, dict[str, Any]]]  # evaluation by setup
    results: NotRequired[dict[str, Any]]


class HeatmapPreprocessing(TypedDict):
    """The input of a heatmap detector."""

    input: NotRequired[str]
    pixels: int  # the area that frames are resized to


class HeatmapManifest(PerceptionManifest):
    """A detector of kind "starter"."""

    backbone: NotRequired[str]
    preprocessing: HeatmapPreprocessing


class YoloPreprocessing(TypedDict):
    """The input of a YOLO detector."""

    long_side: int


class YoloManifest(PerceptionManifest):
    """A detector of kind "yolo"."""

    preprocessing: YoloPreprocessing
    training: NotRequired[dict[str, Any]]


class TrackPreprocessing(TypedDict):
    """The input of a track forecaster."""

    features: str
    rate_hz: float


class ForecasterManifest(Manifest):
    """A track forecaster."""

    classes: NotRequired[list[str]]
    outputs: NotRequired[list[str]]
    preprocessing: NotRequired[TrackPreprocessing]
    results: NotRequired[dict[str, dict[str, Any]]]  # by setup


class PixelSettings(TypedDict):
    """The training settings that inference reads. The manifest stores all of the others too."""

    image_size: int
    length: int
    stride: int
    horizons: list[int]


class PixelForecasterManifest(Manifest):
    """A pixel-based forecaster."""

    classes: NotRequired[list[str]]
    preprocessing: dict[str, Any]  # the constructor arguments of the forecaster's input view
    settings: PixelSettings
    results: NotRequired[dict[str, Any]]


class CriterionResult(TypedDict):
    """The cross-validation result for one rubric criterion. A statistic is None where it is undefined."""

    title: str
    enabled: bool
    withheld: str | None
    needs: list[str]
    summary: str
    trials: int
    p: float | None
    false_discovery_rate: float | None
    # Absent if no trial was graded on the criterion:
    spearman: NotRequired[float | None]
    spearman_expected: NotRequired[float | None]
    mae: NotRequired[float | None]
    constant_mae: NotRequired[float | None]
    kappa: NotRequired[float | None]
    coverage: NotRequired[float | None]
    interval_width: NotRequired[float | None]


class ScoreManifest(Manifest):
    """A score model."""

    perception: str | None  # the id of the detector whose metrics it was fitted on
    metric_version: int
    steps: list[str]  # those that most of the graded trials have
    sees_completion: bool  # whether a full tear was observed in most of the graded trials
    results: dict[str, CriterionResult]  # by criterion number


_TYPE_BY_ROLE: dict[str, type] = {
    "perception": PerceptionManifest,
    "forecaster": ForecasterManifest,
    "pixel_forecaster": PixelForecasterManifest,
    "score": ScoreManifest,
}
_TYPE_BY_DETECTOR_KIND: dict[str, type] = {"starter": HeatmapManifest, "yolo": YoloManifest}


def validate_manifest(manifest: Manifest, path: Path) -> None:
    """Raise `InputError` for the first key of `manifest` that does not match the type of its role.

    `manifest` is not converted, because `analysis_id` digests it as stored. This imports pydantic, so it must not be
    called in Slicer's process.
    """
    manifest_type = _TYPE_BY_ROLE.get(manifest["role"], Manifest)
    if manifest_type is PerceptionManifest:
        manifest_type = _TYPE_BY_DETECTOR_KIND.get(str(manifest.get("kind")), manifest_type)
    validate_json_type(manifest, manifest_type, path)
