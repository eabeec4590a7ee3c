"""`cataractai-train forecaster`."""

import typer

from CataractAITraining.cli.commands.forecaster import pixels, tracks

app = typer.Typer(name="forecaster", help="Train, adapt and evaluate the error forecasters.", no_args_is_help=True)
app.add_typer(pixels.app)
app.add_typer(tracks.app)
