"""Opens a command's label sources and options as one label set."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from CataractAILib.core.tables import normalize_heading
from CataractAILib.errors import InputError
from CataractAILib.formats.trials_table import derive_trial_name, read_trials
from CataractAITraining.datasets.class_names import read_class_table
from CataractAITraining.datasets.labels import LabeledFrame
from CataractAITraining.datasets.loading import LabelSet, read_label_set
from CataractAITraining.datasets.simulated import extract_simulated_frames, find_simulated_trials


@contextmanager
def open_labels(
    sources: Sequence[Path],
    images: Path | None,
    classes: Path | None,
    trials: Path | None,
    interval_s: float,
    encoding: str | None = None,
) -> Iterator[LabelSet]:
    """Yield the labels of all `sources`.

    Args:
        sources: Label files, directories of them, or simulated trials.
        images: The directory of the images, if they are not in the format's conventional location.
        classes: A table for `read_class_table`.
        trials: A trials table that assigns videos to participants.
        interval_s: The sampling interval for simulated trials, whose images are deleted when the block ends.
        encoding: The encoding of the text files.
    """
    simulated_trials = {source: find_simulated_trials(source) for source in sources}
    label_sources = [source for source, rows in simulated_trials.items() if not rows]
    class_table = None if classes is None else read_class_table(classes, encoding)
    labels = read_label_set(label_sources, images, class_table, encoding=encoding)
    if trials is not None:
        labels.frames = _assign_participants(labels.frames, trials, encoding)
    with TemporaryDirectory(prefix="cataractai-frames-") as temporary_directory:
        simulated_frames = extract_simulated_frames(
            [row for rows in simulated_trials.values() for row in rows], interval_s, Path(temporary_directory)
        )
        labels.frames += simulated_frames
        labels.classes.update((item.name, item.name) for frame in simulated_frames for item in frame.objects)
        yield labels


def _assign_participants(frames: Sequence[LabeledFrame], table: Path, encoding: str | None) -> list[LabeledFrame]:
    """Match each frame's video to a row by trial name or video name, ignoring case and punctuation."""
    participants_by_name: dict[str, set[str | None]] = {}
    for row in read_trials(table, encoding):
        for name in (row.trial, derive_trial_name(row.video) if row.video else row.trial):
            participants_by_name.setdefault(normalize_heading(name), set()).add(row.participant)
    matched = []
    for frame in frames:
        participant, *other_participants = participants_by_name.get(normalize_heading(frame.video or ""), {None})
        if other_participants:
            raise InputError(f"{table}: {frame.video} matches the trials of more than one participant")
        matched.append(replace(frame, participant=participant or frame.participant))
    return matched
