"""Entry point of `cataractai-train`."""

from CataractAILib.cli.runner import build_app, run_app
from CataractAITraining.cli import commands


def main() -> None:
    run_app(build_app(commands, "Simulate trials, train CataractAI's models and reproduce the studies behind them."))
