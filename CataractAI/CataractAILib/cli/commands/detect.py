"""`cataractai detect`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from CataractAILib.cli.analysis_options import ModelsOption
from CataractAILib.cli.runner import INPUT_ERROR_STATUS, print_error
from CataractAILib.errors import InputError

app = typer.Typer()


@app.command("detect")
def detect_objects(
    images: Annotated[list[Path], typer.Argument(help="Each of these images is analyzed independently.")],
    models: ModelsOption = None,
) -> None:
    """Detect the lens and the tools in each image, and print one frame record per line."""
    from CataractAILib.domain.frame import crop_rgb
    from CataractAILib.formats.video.image_sequence import read_image
    from CataractAILib.inference.models import require_model
    from CataractAILib.perception.detector import open_detector
    from CataractAILib.perception.microscope_image import find_image_in_still
    from CataractAILib.perception.tracker import Tracker

    detector = open_detector(require_model("perception", models))
    has_failed = False
    for index, path in enumerate(images):
        try:
            rgb = read_image(path)
        except (InputError, OSError) as error:
            print_error(error)
            has_failed = True
            continue
        frame_size = (rgb.shape[1], rgb.shape[0])
        image_size = frame_size
        box = None
        if (microscope_image := find_image_in_still(rgb)) is not None:
            frame_size = microscope_image.frame_size or frame_size
            box = microscope_image.box
            image_size = frame_size if box is None else (round(box[2] - box[0]), round(box[3] - box[1]))
            rgb = crop_rgb(rgb, box, frame_size)
            typer.echo(f"{path}: {microscope_image.note}", err=True)
        record = Tracker().update(index, 0.0, frame_size, detector.detect(rgb, image_size), image_box=box)
        typer.echo(json.dumps({**json.loads(record.to_json()), "source": str(path)}))
    if has_failed:
        raise typer.Exit(INPUT_ERROR_STATUS)
