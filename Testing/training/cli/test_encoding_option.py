import pytest
from typer.main import get_command
from typer.testing import CliRunner

from CataractAILib.cli.runner import build_app
from CataractAILib.errors import InputError
from CataractAILib.formats.error_labels import read_errors
from CataractAILib.records import Interval
from CataractAITraining.cli import commands

APP = build_app(commands, "")
TABLE_COMMANDS = {
    "skill": "evaluate fit study measure",
    "detector": "pick check evaluate confirm fine-tune curve train cross-validate export",
    "forecaster": "train adapt evaluate study describe label-reflex",
    "forecaster tracks": "calibrate",
}


@pytest.mark.parametrize("group", TABLE_COMMANDS)
def test_every_command_that_reads_a_table_takes_an_encoding(group):
    parent = get_command(APP)
    for name in group.split():
        parent = parent.commands[name]
    for name in TABLE_COMMANDS[group].split():
        assert any("--encoding" in parameter.opts for parameter in parent.commands[name].params), name


def test_the_encoding_reaches_the_reader(tmp_path):
    (tmp_path / "angles.csv").write_bytes("Time (s),θx (°),θy (°)\n0,0,0\n1,20,0\n2,0,20\n3,0,0\n".encode("cp1253"))
    arguments = ["forecaster", "label-reflex", str(tmp_path / "angles.csv"), "--out", str(tmp_path / "errors.csv")]
    with pytest.raises(InputError, match="not UTF-8"):
        CliRunner().invoke(APP, arguments, catch_exceptions=False)
    with pytest.raises(InputError, match="unknown encoding 'greek-ish'"):
        CliRunner().invoke(APP, [*arguments, "--encoding", "greek-ish"], catch_exceptions=False)
    CliRunner().invoke(APP, [*arguments, "--encoding", "cp1253"], catch_exceptions=False)
    assert read_errors(tmp_path / "errors.csv") == [Interval("red_reflex", 1, 2)]
