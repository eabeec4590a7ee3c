"""Builds the pretrained models and the sample trial that ship in Resources."""

from pathlib import Path

from CataractAILib.core.progress import ProgressCallback, ignore_progress
from CataractAILib.inference.models import MANIFEST_FILE, open_model
from CataractAITraining.detection.evaluation import DetectionEvaluation
from CataractAITraining.detection.heatmap.cataract1k import Cataract1K
from CataractAITraining.detection.heatmap.model_card import evaluate_for_model_card
from CataractAITraining.detection.heatmap.pretrained import build_pretrained_detector
from CataractAITraining.forecasting.pixels.pretrained import build_pixel_forecaster
from CataractAITraining.forecasting.tracks.pretrained import build_track_forecaster
from CataractAITraining.scoring.pretrained import build_pretrained_score_model
from CataractAITraining.simulator.sample import build_sample
from CataractAITraining.simulator.trial import VIDEO_FILE


def build_pretrained_models(
    output_directory: Path, data_directory: Path, *, jobs: int = 1, progress: ProgressCallback = ignore_progress
) -> dict[str, DetectionEvaluation]:
    """Build whatever `output_directory` lacks, and return the detector's evaluation on each test set.

    The detector is built first, because other models are trained on its output. An interrupted build resumes from
    the `work` subdirectory.
    """
    models_directory = output_directory / "Models"
    work_directory = output_directory / "work"
    real_data = Cataract1K.read(data_directory / "cataract1k")

    detector_directory = models_directory / "perception"
    if _is_missing(detector_directory):
        build_pretrained_detector(detector_directory, work_directory, real_data, progress=progress)
    if _is_missing(directory := models_directory / "forecaster"):
        build_track_forecaster(directory, open_model(detector_directory), jobs=jobs, progress=progress)
    if _is_missing(directory := models_directory / "score"):
        build_pretrained_score_model(directory, detector_directory, jobs=jobs)
    if _is_missing(directory := models_directory / "pixel_forecaster"):
        build_pixel_forecaster(directory, work_directory, jobs=jobs, progress=progress)
    if not (output_directory / "Sample" / VIDEO_FILE).exists():
        build_sample(output_directory / "Sample")
    return evaluate_for_model_card(open_model(detector_directory), real_data.frames)


def _is_missing(model_directory: Path) -> bool:
    return not (model_directory / MANIFEST_FILE).exists()
