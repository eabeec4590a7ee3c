"""`cataractai-train simulate`."""

import re
from pathlib import Path
from typing import Annotated, Literal

import typer

from CataractAILib.errors import InputError

app = typer.Typer()
_SIDE_RANGE_PIXELS = (64, 4096)


@app.command()
def simulate(
    output_directory: Annotated[
        Path, typer.Option("--out", help="Write the trials, trials.csv and scores.csv to this directory.")
    ],
    trials: Annotated[int, typer.Option(min=1, max=100_000, help="Simulate this many trials.")] = 5,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same participants and operations.")] = 0,
    participant_count: Annotated[
        int | None,
        typer.Option("--people", min=1, help="Simulate this many participants. By default, each has five trials."),
    ] = None,
    style_kind: Annotated[
        Literal["clean", "wet_lab", "real", "cluttered", "scarred"],
        typer.Option("--look", help="Render the video in this style. It does not affect the operations."),
    ] = "real",
    style_seed: Annotated[
        int | None, typer.Option("--look-seed", min=0, help="Give every trial the appearance and zoom of this seed.")
    ] = None,
    steps: Annotated[
        Literal["all", "capsulorhexis"], typer.Option(help="Simulate all four steps, or only the capsulorhexis.")
    ] = "all",
    size: Annotated[
        str, typer.Option(metavar="WxH", help="Set the frame's width and height, each from 64 to 4096 pixels.")
    ] = "960x540",
    fps: Annotated[float, typer.Option(help="Set the frame rate, from 1 to 60 frames per second.")] = 30.0,
    render: Annotated[bool, typer.Option(help="Render video.mp4. All other files are written either way.")] = True,
    jobs: Annotated[
        int | None, typer.Option(min=1, help="Use this many processes. The default is one per core.")
    ] = None,
) -> None:
    """Simulate trials, with video, per-frame ground truth, error labels, marker poses and two raters' scores."""
    from CataractAILib.cli.terminal import print_status
    from CataractAILib.core.jobs import get_cpu_count
    from CataractAITraining.simulator.cohort import plan_cohort
    from CataractAITraining.simulator.collection import write_collection
    from CataractAITraining.simulator.trial import View

    if not 1 <= fps <= 60:
        raise InputError(f"--fps {fps:g}: give a rate from 1 to 60")
    plans = plan_cohort(trials, seed, participant_count, steps)
    view = View(style_kind, _parse_size(size), fps, style_seed)
    trials_path = write_collection(
        plans,
        view,
        output_directory,
        render=render,
        jobs=jobs or get_cpu_count(),
        progress=lambda _, trial_name: print_status(trial_name),
    )
    typer.echo(trials_path)


def _parse_size(text: str) -> tuple[int, int]:
    min_side, max_side = _SIDE_RANGE_PIXELS
    match = re.fullmatch(r"(\d{1,5})[xX×](\d{1,5})", text)
    if not match or not all(min_side <= int(side) <= max_side for side in match.groups()):
        raise InputError(
            f"--size {text}: give a width and a height from {min_side} to {max_side} pixels, such as 960x540"
        )
    return int(match[1]), int(match[2])
