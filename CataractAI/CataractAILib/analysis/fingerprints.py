"""Digests that identify a trial's recording and its analysis, and the staleness test that uses them."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path

from CataractAILib.errors import InputError
from CataractAILib.formats.trials_table import TrialRow
from CataractAILib.formats.video.image_sequence import list_images
from CataractAILib.metrics.trial import METRIC_VERSION, USER_METRICS_VARIABLE
from CataractAILib.pipeline import AnalysisOptions, Models
from CataractAILib.tracking.calibrations import serialize_calibrations
from CataractAILib.tracking.tips import load_recording_calibrations

ANALYSIS_VERSION = 2  # increment it when the same video, models and options would give different records
_SAMPLE_COUNT = 64
_SAMPLE_BYTES = 2**18


def is_analysis_current(
    summary: Mapping[str, object], row: TrialRow, setup: str | None, options: AnalysisOptions
) -> bool:
    """Return whether analyzing `row` on `setup` with `options` would reproduce the records and metrics of `summary`.

    The caller establishes that `summary` describes the video of `row`, whose pose file must already be resolved.
    """
    return summary.get("analysis_id") == compute_analysis_id(row, setup, Models.find(options), options)


def compute_recording_id(row: TrialRow) -> str:
    """Return a digest of the video's content and the row's time range, independent of the video's path."""
    return _compute_digest(_hash_path(row.required_video), float(row.start or 0), row.end and float(row.end))


def compute_analysis_id(row: TrialRow, setup: str | None, models: Models, options: AnalysisOptions) -> str:
    """Return a digest of the models, options and poses, excluding the video.

    The score model is excluded too, since scores are recomputed on every run.
    """
    user_metrics = os.environ.get(USER_METRICS_VARIABLE)
    return _compute_keyword_digest(
        **_get_tracking_settings(options),
        metric_version=METRIC_VERSION,
        user_metrics=_hash_path(Path(user_metrics)) if user_metrics else None,
        models={role: model.manifest for role, model in models.index_by_role().items() if role != "score"},
        setup=setup,
        pixel_forecast=options.pixel_forecast,
        false_alerts_per_minute=float(options.false_alerts_per_minute),
        poses=row.poses and _hash_path(row.poses),
        calibrations=row.poses and serialize_calibrations(load_recording_calibrations(row.poses, setup)),
    )


def compute_tracking_id(row: TrialRow, models: Models, options: AnalysisOptions) -> str:
    """Return a digest of the inputs of detection and tracking, the expensive stages that precede forecasting."""
    network = {key: models.perception.manifest.get(key) for key in ("checksums", "kind", "classes", "preprocessing")}
    return _compute_keyword_digest(
        **_get_tracking_settings(options), recording=compute_recording_id(row), network=network
    )


def _get_tracking_settings(options: AnalysisOptions) -> dict[str, object]:
    return {
        "analysis_version": ANALYSIS_VERSION,
        "fps": options.fps and float(options.fps),
        "limbus_diameter_mm": float(options.limbus_diameter_mm),
        "crop": options.crop and [int(value) for value in options.crop],
    }


def _hash_path(path: Path) -> str:
    """Hash a file or a directory of images. Large ones are sampled, so that a collection is checked in seconds."""
    if path.is_dir():
        images = list_images(path)
        sampled_images = images[:: len(images) // _SAMPLE_COUNT + 1]
        return _compute_digest(
            [image.stat().st_size for image in images], [_hash_path(image) for image in sampled_images]
        )
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    size = path.stat().st_size
    hasher = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        for offset in range(0, size, max(_SAMPLE_BYTES, size // _SAMPLE_COUNT)):
            file.seek(offset)
            hasher.update(file.read(_SAMPLE_BYTES))
    return hasher.hexdigest()


def _compute_keyword_digest(**values: object) -> str:
    """Digest `values` with their keywords. Renaming a keyword makes every stored trial stale."""
    return _compute_digest(json.dumps(values, sort_keys=True))


def _compute_digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:20]
