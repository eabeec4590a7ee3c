"""`cataractai serve`."""

import contextlib
from pathlib import Path
from typing import Annotated

import typer

from CataractAILib.streaming.igtl.address import LOOPBACK

app = typer.Typer()


@app.command("serve")
def serve_trial(
    path: Annotated[Path, typer.Argument(metavar="INPUT", help="Replay this trial directory, video or sequence file.")],
    *,
    port: Annotated[int, typer.Option(help="Listen on this port. The value 0 selects a free port.")] = 18944,
    host: Annotated[
        str, typer.Option(help="Listen on this address. Anyone who can reach it can watch the video.")
    ] = LOOPBACK,
    speed: Annotated[float, typer.Option(help="Play the trial at this multiple of real time.")] = 1.0,
    loop: Annotated[bool, typer.Option("--loop", help="Start again at the end of the trial.")] = False,
) -> None:
    """Replay a trial or video over OpenIGTLink, as PLUS would. It plays while a client is connected."""
    from CataractAILib.streaming.igtl.replay import ReplayServer

    server = ReplayServer(path, port=port, speed=speed, loop=loop, host=host)
    with server, contextlib.suppress(KeyboardInterrupt):
        typer.echo(f"Serving {path} on {server.address}", err=True)
        server.wait()
    typer.echo(f"Sent {server.frames_sent} frames and {server.poses_sent} poses", err=True)
