"""The paper's Fig. 4: how many boxes of each class the detector's labels hold."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from CataractAILib.records import read_records
from CataractAITraining.datasets.labels import convert_record_to_labels
from CataractAITraining.datasets.loading import read_label_set
from CataractAITraining.datasets.simulated import find_simulated_trials
from CataractAITraining.simulator.trial import TRUTH_FILE


def count_labels(sources: Sequence[Path], encoding: str | None = None) -> dict[str, int]:
    """Count the boxes by class, in descending order. No image is read, and every frame of a simulated trial counts."""
    files = [source for source in sources if not find_simulated_trials(source)]
    frames = read_label_set(files, require_images=False, encoding=encoding).require_frames()
    for source in sources:
        for trial in find_simulated_trials(source):
            truth = (source if source.is_dir() else source.parent) / trial.trial / TRUTH_FILE
            frames += map(convert_record_to_labels, read_records(truth))
    return dict(Counter(item.name for frame in frames for item in frame.objects).most_common())
