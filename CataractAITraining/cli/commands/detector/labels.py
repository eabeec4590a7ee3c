"""The read-only commands `detector check` and `detector evaluate`."""

import json
from collections import Counter
from dataclasses import asdict

import typer

from CataractAILib.cli.encoding_option import EncodingOption
from CataractAILib.cli.json_output import JsonOption
from CataractAILib.cli.runner import INPUT_ERROR_STATUS, print_error
from CataractAILib.inference.models import require_model
from CataractAITraining.cli.commands.detector import options

app = typer.Typer()


@app.command()
def check(
    labels: options.Labels,
    images: options.Images = None,
    classes: options.Classes = None,
    trials: options.Trials = None,
    interval_s: options.Interval = options.DEFAULT_INTERVAL_S,
    encoding: EncodingOption = None,
) -> None:
    """Show how the labels are read, and list every error by file and row."""
    from CataractAITraining.cli.commands.detector.tables import print_table
    from CataractAITraining.datasets.collection import open_labels

    with open_labels(
        labels, images=images, classes=classes, trials=trials, interval_s=interval_s, encoding=encoding
    ) as label_set:
        frame_counts = Counter((frame.video, frame.participant) for frame in label_set.frames)
    if label_set.classes:
        object_counts = sorted(label_set.classes.items())
        print_table([{"class": source, "read as": name, "objects": count} for (source, name), count in object_counts])
    if frame_counts:
        typer.echo()
        print_table(
            [
                {"video": video, "participant": participant, "frames": count}
                for (video, participant), count in frame_counts.items()
            ]
        )
    for notice in label_set.list_notices():
        typer.echo(notice, err=True)
    for problem in label_set.problems:
        print_error(problem)
    if label_set.problems:
        raise typer.Exit(INPUT_ERROR_STATUS)


@app.command()
def evaluate(
    labels: options.Labels,
    models: options.Models = None,
    images: options.Images = None,
    classes: options.Classes = None,
    interval_s: options.Interval = options.DEFAULT_INTERVAL_S,
    as_json: JsonOption = False,
    encoding: EncodingOption = None,
) -> None:
    """Evaluate a model on labeled frames. Videos that it was trained on are excluded."""
    from CataractAITraining.cli.commands.detector.tables import print_evaluations
    from CataractAITraining.detection.site.name_validation import evaluate_on_held_out

    model = require_model("perception", models)
    with options.open_labeled_frames(
        labels, images=images, classes=classes, interval_s=interval_s, encoding=encoding
    ) as frames:
        evaluation = evaluate_on_held_out(model, frames)
    if as_json:
        typer.echo(json.dumps(asdict(evaluation)))
    else:
        print_evaluations({model.id: evaluation})
