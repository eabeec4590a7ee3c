"""The parts of the Cataract-1K dataset that the pretrained detector uses."""

from dataclasses import dataclass
from pathlib import Path

from CataractAITraining.datasets.labels import LabeledFrame
from CataractAITraining.datasets.loading import read_labels
from CataractAITraining.detection.heatmap.traced_shapes import TracedShapes, trace_shapes

CREDIT = "Cataract-1K (Ghamsarian et al. 2024, Klinikum Klagenfurt), CC BY 4.0"


@dataclass(frozen=True)
class Cataract1K:
    """Evaluation frames and training outlines, from disjoint operations."""

    frames: list[LabeledFrame]  # for evaluation: the labeled frames whose images are available
    shapes: TracedShapes  # for training: only from the other operations

    @classmethod
    def read(cls, directory: Path) -> "Cataract1K":
        """Read `directory`, which holds the labels in `coco` and some of the images in `frames`."""
        labels = read_labels(directory / "coco", images=directory / "frames", require_images=False)
        frames = [frame for frame in labels if frame.image.exists()]
        evaluation_videos = {frame.video for frame in frames}
        return cls(frames, trace_shapes(frame for frame in labels if frame.video not in evaluation_videos))
