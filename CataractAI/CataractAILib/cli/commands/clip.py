"""`cataractai clip`."""

from pathlib import Path
from typing import Annotated

import typer

from CataractAILib.domain.clip_selection import ClipSelection
from CataractAILib.domain.trial_directory import TrialDirectory

app = typer.Typer()


@app.command("clip")
def export_trial_clip(
    trial: Annotated[Path, typer.Argument(help="This is the directory of an analyzed trial.")],
    *,
    output_path: Annotated[Path, typer.Option("--out", help="Write this MP4 file, which must not exist.")],
    step: Annotated[
        str | None, typer.Option(help="Export every occurrence of this step, such as capsulorhexis.")
    ] = None,
    start: Annotated[float | None, typer.Option(help="Start this many seconds after the trial's first frame.")] = None,
    end: Annotated[float | None, typer.Option(help="End this many seconds after the trial's first frame.")] = None,
    highlights: Annotated[
        bool, typer.Option("--highlights", help="Export up to 60 s of markers, errors, feedback, steps and alerts.")
    ] = False,
    video_path: Annotated[
        Path | None,
        typer.Option("--video", help="Read this recording, which must be the one analyzed, if the trial holds none."),
    ] = None,
    overlay: Annotated[
        bool, typer.Option("--overlay/--no-overlay", help="Draw the tracks, and a panel with the step and the alerts.")
    ] = False,
) -> None:
    """Export a step, a span, the highlights or all of a trial as a masked MP4."""
    selection = ClipSelection(step=step, start=start, end=end, highlights=highlights)
    from CataractAILib.analysis.clips import export_clip
    from CataractAILib.cli.terminal import open_progress_bar

    with open_progress_bar() as progress:
        segments = export_clip(
            TrialDirectory(trial), output_path, selection, video_path=video_path, overlay=overlay, progress=progress
        )
    spans = ", ".join(f"{segment.start:.1f} to {segment.end:.1f} s" for segment in segments)
    typer.echo(f"Saved {output_path}: {spans}")
