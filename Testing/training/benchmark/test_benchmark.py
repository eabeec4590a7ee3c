import re
from pathlib import Path

import pytest

from CataractAITraining.benchmark.context import open_context
from CataractAITraining.benchmark.report import MeasurementRow, ScalingRow, format_tables
from CataractAITraining.benchmark.sections import SECTIONS, run_sections
from CataractAITraining.cli.commands.benchmark import Section


def test_command_offers_every_section():
    assert list(Section) == list(SECTIONS)


def test_each_row_type_has_its_own_table():
    rows = [MeasurementRow("a", "2 s", "≤ 1 s", is_met=False), ScalingRow("b", "3 videos", 0.05, 1.5)]
    assert "\n".join(format_tables(rows)).splitlines() == [
        "",
        "| Work | Measured | Target | Met |",
        "|---|---|---|---|",
        "| a | 2 s | ≤ 1 s | **no** |",
        "",
        "| Work | Small input | Time | At ten times the size |",
        "|---|---|---|---|",
        "| b | 3 videos | 50 ms | 1.50 s |",
    ]


@pytest.mark.parametrize("section", ["slicer", "panels"])
def test_slicer_section_names_a_script_that_exists(section):
    with open_context() as context:
        (row,) = run_sections(context, [section])
    script_path = re.search(r"`python (\S+)`", row.measured)[1]
    assert (Path(__file__).parents[3] / script_path).is_file()


@pytest.mark.slow
def test_toy_run_prints_a_markdown_table_and_claims_no_target(cataractai_train):
    process = cataractai_train("benchmark", "--toy", "--section", "memory")
    assert process.returncode == 0, process.stderr
    rows = [line.split("|")[1:-1] for line in process.stdout.splitlines() if line.startswith("| Peak memory")]
    assert [float(measured.split()[0]) > 50 for _, measured, _, _ in rows] == [True, True]
    assert {met.strip() for *_, met in rows} == {""}
