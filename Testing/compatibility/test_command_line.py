"""Every released command line still parses, with the same defaults."""

import math

import pytest

from Testing.compatibility.command_tree import describe_commands
from Testing.compatibility.contracts import read_expected

RELEASED_COMMANDS = read_expected("commands")


@pytest.fixture(scope="module")
def commands():
    return describe_commands()


def assert_parameter_is_compatible(name, expected, actual):
    for key in ("type", "value_count", "negates"):
        assert actual.get(key) == expected.get(key), f"{name}: {key}"
    if not expected.get("required"):
        assert not actual.get("required"), name
        assert actual.get("default") == expected.get("default"), name
    assert actual.get("repeatable") or not expected.get("repeatable"), name
    assert set(actual.get("choices", ())) >= set(expected.get("choices", ())), name
    assert actual.get("min", -math.inf) <= expected.get("min", -math.inf), name
    assert actual.get("max", math.inf) >= expected.get("max", math.inf), name


@pytest.mark.parametrize("name", RELEASED_COMMANDS)
def test_command_keeps_its_arguments_and_options(commands, name):
    expected = RELEASED_COMMANDS[name]
    actual = commands[name]
    assert expected["options"].keys() - actual["options"].keys() == set()
    for flag, option in expected["options"].items():
        assert_parameter_is_compatible(flag, option, actual["options"][flag])
    for index, argument in enumerate(expected["arguments"]):
        assert_parameter_is_compatible(f"argument {index}", argument, actual["arguments"][index])
    added = [option for flag, option in actual["options"].items() if flag not in expected["options"]]
    added += actual["arguments"][len(expected["arguments"]) :]
    assert [parameter for parameter in added if parameter.get("required")] == []


def test_training_package_runs_as_a_module(cataractai_train):
    """`torchrun -m CataractAITraining` is documented."""
    assert "forecaster" in cataractai_train("--help").stdout


def test_bad_input_gives_one_line_on_stderr_and_exit_status_2(cataractai, tmp_path):
    process = cataractai("analyze", tmp_path / "missing.mp4", "--out", tmp_path / "results")
    assert (process.returncode, process.stdout) == (2, "")
    (line,) = process.stderr.splitlines()
    assert "missing.mp4" in line
