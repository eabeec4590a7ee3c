"""The arguments and options that the detector commands share."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from CataractAITraining.datasets.labels import LabeledFrame

Labels = Annotated[
    list[Path],
    typer.Argument(
        help="Read labels from these files or directories. They may be YOLO, COCO, CVAT, Supervisely or Perk Lab "
        "labels, picked frames, or simulated trials."
    ),
]
Images = Annotated[
    Path | None, typer.Option(help="Find the images in this directory, if they are not with the labels.")
]
Classes = Annotated[
    Path | None,
    typer.Option(help="Map your classes with this `class,name` table. Each name is a CataractAI class, or `ignore`."),
]
Trials = Annotated[Path | None, typer.Option(help="Read each video's participant from this trials table.")]
Interval = Annotated[
    float, typer.Option("--every", min=0, help="Take a frame from a simulated trial at this interval, in seconds.")
]
Models = Annotated[
    Path | None, typer.Option(help="Use this model, or directory of models. The default is the starter model.")
]
OutputDirectory = Annotated[Path, typer.Option("--out", help="Write to this directory, which must be new or empty.")]
RunDirectory = Annotated[
    Path,
    typer.Option("--out", help="Write to this directory. It must be new or empty, or hold the same run to resume."),
]
Seed = Annotated[int, typer.Option(min=0, help="Seed the training and the choice of held-out videos.")]

DEFAULT_INTERVAL_S = 0.5


@contextmanager
def open_labeled_frames(
    labels: list[Path],
    *,
    images: Path | None,
    classes: Path | None,
    interval_s: float,
    encoding: str | None,
    trials: Path | None = None,
) -> Iterator[list[LabeledFrame]]:
    """Yield the validated frames that the options describe, after printing any notices on stderr."""
    from CataractAITraining.datasets.collection import open_labels

    with open_labels(
        labels, images=images, classes=classes, trials=trials, interval_s=interval_s, encoding=encoding
    ) as label_set:
        frames = label_set.require_frames()
        for notice in label_set.list_notices():
            typer.echo(notice, err=True)
        yield frames
