"""`cataractai-train detector`."""

import typer

from CataractAITraining.cli.commands.detector import adaptation as site
from CataractAITraining.cli.commands.detector import labels
from CataractAITraining.cli.commands.detector import yolo as paper

app = typer.Typer(
    name="detector",
    help="Adapt tool detection to your rig, or train the YOLOv8 detector of Hisey et al.",
    no_args_is_help=True,
)
for module in (labels, site, paper):
    app.add_typer(module.app)
