"""The entry point of `cataractai`."""

from CataractAILib.cli import commands
from CataractAILib.cli.runner import build_app, run_app


def main() -> None:
    """Run the command that `sys.argv` names."""
    run_app(build_app(commands, "Track tools, forecast errors and estimate skill in cataract surgery video."))
