from typer.main import get_command

from CataractAILib.cli.runner import build_app
from CataractAITraining.cli import commands


def iter_commands(command, name):
    yield name, command
    for child_name, child in getattr(command, "commands", {}).items():
        yield from iter_commands(child, f"{name} {child_name}")


def test_every_command_and_parameter_is_described_in_full_sentences():
    """The manual's command reference is generated from these texts."""
    help_texts = {}
    for name, command in iter_commands(get_command(build_app(commands, "Train.")), "cataractai-train"):
        help_texts[name] = command.help
        help_texts |= {f"{name} {parameter.opts[0]}": parameter.help for parameter in command.params}
    assert "cataractai-train forecaster tracks study --look" in help_texts
    assert [name for name, text in help_texts.items() if not (text or "").rstrip().endswith(".")] == []
