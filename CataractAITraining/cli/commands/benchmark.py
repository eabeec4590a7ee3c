"""`cataractai-train benchmark`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(name="benchmark")
Section = StrEnum(
    "Section", ["speed", "start", "live", "forecaster", "slicer", "stored", "training", "memory", "commands", "panels"]
)


@app.callback(invoke_without_command=True)
def run_benchmark(
    context: typer.Context,
    section: Annotated[list[Section] | None, typer.Option(help="Repeat for several. Default: all but memory.")] = None,
    work: Annotated[Path | None, typer.Option(help="Keep the test video here, to render it only once.")] = None,
    models: Annotated[Path | None, typer.Option(help="Time these models in place of the starters.")] = None,
    toy: Annotated[bool, typer.Option("--toy", help="Trivial sizes, only to check that it runs.")] = False,
) -> None:
    """Time the product beside its peers, and print a Markdown table. Run it on a quiet machine."""
    if context.invoked_subcommand is not None:
        return
    from CataractAITraining.benchmark.context import open_context
    from CataractAITraining.benchmark.report import format_report
    from CataractAITraining.benchmark.sections import run_sections

    names = section or [name for name in Section if name != "memory"]
    with open_context(cache_directory=work, models_directory=models, toy=toy) as benchmark_context:
        for line in format_report(run_sections(benchmark_context, names), toy=toy):
            typer.echo(line)


@app.command("recording")
def benchmark_recording(
    seconds: Annotated[float, typer.Option(min=1, help="Of 720p30.")] = 1800,
    full_hd_seconds: Annotated[float, typer.Option(min=0, help="Of 1080p30.")] = 60,
    work: Annotated[Path | None, typer.Option(help="Record on this disk. Allow 150 MB a minute.")] = None,
) -> None:
    """Run `live` on video and seven 60 Hz poses; check that nothing is lost and that memory stays flat."""
    from CataractAITraining.benchmark.recording_soak import run_soak_tests
    from CataractAITraining.benchmark.report import format_tables

    for line in format_tables(run_soak_tests({(1280, 720): seconds, (1920, 1080): full_hd_seconds}, work)):
        typer.echo(line)
