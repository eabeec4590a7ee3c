"""Write docs/reference/commands.md from the commands' help. Run it with the Python in .venv-test."""

from pathlib import Path

import typer.main

import CataractAILib.cli.commands
import CataractAITraining.cli.commands
from CataractAILib.cli.runner import build_app

REFERENCE_PATH = Path(__file__).parents[1] / "docs" / "reference" / "commands.md"
PROGRAMS = {"cataractai": CataractAILib.cli.commands, "cataractai-train": CataractAITraining.cli.commands}
HEADER = """# Commands

This page is generated from the commands' help by `Testing/write_command_reference.py`. Results go to stdout and
progress to stderr. Bad input gives one line and exit status 2.
"""


def format_command(command, name, parent=None):
    """Return the Markdown sections of `command`, or of the commands in it if it is a group."""
    context = typer.Context(command, info_name=name, parent=parent, terminal_width=1000)
    subcommands = getattr(command, "commands", {})
    sections = []
    if not subcommands or getattr(command, "invoke_without_command", False):
        records = filter(None, (parameter.get_help_record(context) for parameter in command.params))
        rows = [f"| `{escape_cell(option)}` | {escape_cell(description)} |" for option, description in records]
        table = ["", "| Argument or option | Meaning |", "|---|---|", *rows] if rows else []
        sections.append("\n".join([f"## {context.command_path}", "", " ".join(command.help.split()), *table, ""]))
    for subcommand_name, subcommand in subcommands.items():
        sections += format_command(subcommand, subcommand_name, context)
    return sections


def escape_cell(text):
    return " ".join(text.split()).replace("|", "\\|")


def format_reference():
    sections = [HEADER]
    for name, package in PROGRAMS.items():
        sections += format_command(typer.main.get_command(build_app(package, "")), name)
    return "\n".join(sections)


if __name__ == "__main__":
    REFERENCE_PATH.write_text(format_reference(), encoding="utf-8", newline="\n")
