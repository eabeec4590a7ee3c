"""Commands that run as child processes report through events, whatever they print."""

import os
import sys
import textwrap

import pytest

from CataractAILib.errors import InputError
from CataractAILib.ipc.installation import get_code_directories
from CataractAILib.ipc.process import ChildProcess, EngineError, Interpreter, run_command
from CataractAILib.ipc.tasks import Task, TaskProgress

pytestmark = pytest.mark.slow

COMMAND_TEMPLATE = """
import os, sys, typer
from CataractAILib.cli.json_output import emit_result
from CataractAILib.cli.runner import run_app
from CataractAILib.cli.terminal import open_progress_bar
from CataractAILib.errors import InputError

app = typer.Typer(pretty_exceptions_enable=False, rich_markup_mode=None)

@app.command()
def main():
{body}

run_app(app)
"""


@pytest.fixture
def python(tmp_path):
    return Interpreter(sys.executable, os.environ, [*get_code_directories(), tmp_path])


@pytest.fixture
def create_command(python, tmp_path):
    def create(body, *arguments):
        (tmp_path / "command.py").write_text(COMMAND_TEMPLATE.format(body=textwrap.indent(body, "    ")))
        return run_command(python, "Tuning", "command", *arguments)

    return create


def test_progress_and_result_come_from_events_and_not_from_printed_text(create_command):
    command = create_command(
        'print(" 90% Misleading", file=sys.stderr)\n'
        "with open_progress_bar() as progress:\n"
        '    progress(0.4, "Training")\n'
        'emit_result({"improved": True})\n'
        'print("Done"); print(os.environ.get("CATARACTAI_EVENTS"))'
    )
    reported = []

    def record_progress():
        while True:
            try:
                reported.append(next(command))
            except StopIteration as stop:
                return stop.value
            yield None

    output = Task(record_progress()).wait()
    assert list(filter(None, reported)) == [TaskProgress("Tuning… "), TaskProgress("Tuning… Training", 0.4)]
    assert (output.stdout, output.result) == ("Done\nNone", {"improved": True})


@pytest.mark.parametrize(
    ("body", "arguments", "error_type", "message"),
    [
        (
            'import atexit; atexit.register(print, "Bye", file=sys.stderr); raise InputError("a\\nb")',
            [],
            InputError,
            "^a b$",
        ),
        ("pass", ["--unknown"], InputError, "^No such option: --unknown"),
        ("1 / 0", [], EngineError, "^Tuning failed: ZeroDivisionError: division by zero$"),
        ('print("Error: from a library", file=sys.stderr); sys.exit(2)', [], EngineError, "from a library$"),
    ],
    ids=["input error", "usage error", "exception", "text that resembles an input error"],
)
def test_the_type_of_a_commands_error_comes_from_its_event(create_command, body, arguments, error_type, message):
    with pytest.raises(error_type, match=message):
        Task(create_command(body, *arguments)).wait()


def test_cataractai_reports_a_missing_file_as_an_input_error(python, tmp_path):
    with pytest.raises(InputError, match=r"^\S*missing\.mha"):
        Task(run_command(python, "", "CataractAILib", "motion", tmp_path / "missing.mha", "--transform", "A")).wait()


def test_a_command_exits_when_its_parent_closes_its_input(python, tmp_path):
    (tmp_path / "endless.py").write_text("import time; time.sleep(600)")
    process = ChildProcess(python, "endless")
    process.close(timeout_s=60)
    assert process.exit_status == 1
