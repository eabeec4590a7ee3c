import pytest
from typer.testing import CliRunner

from CataractAILib.core.tables import write_table
from CataractAITraining.cli.commands.skill import app
from CataractAITraining.scoring.synthetic import FAMILIES, generate_cohort


@pytest.fixture(scope="session")
def cohort():
    return generate_cohort(FAMILIES["skill varies within people"], seed=3)


@pytest.fixture
def rows(cohort):
    """The cohort as rows of metrics, and rows of scores with one for each rater."""
    numbers = [criterion.number for criterion in cohort.rubric.criteria]
    metrics = [
        {"trial": trial, "participant": trial[:2]} | dict(zip(cohort.metric_names, values.tolist(), strict=True))
        for trial, values in zip(cohort.trials, cohort.values, strict=True)
    ]
    scores = [
        {"trial": trial, "rater": rater} | dict(zip(numbers, ratings.tolist(), strict=True))
        for rater, table in zip("AB", cohort.ratings_by_rater, strict=True)
        for trial, ratings in zip(cohort.trials, table, strict=True)
    ]
    return metrics, scores


@pytest.fixture
def write_tables(tmp_path):
    def write(metrics, scores, suffix=".csv"):
        paths = tmp_path / f"metrics{suffix}", tmp_path / f"scores{suffix}"
        write_table(paths[0], metrics)
        write_table(paths[1], scores)
        return paths

    return write


@pytest.fixture
def run_skill(tmp_path):
    """Run a `skill` command in this process, on a pair of tables if given, into `out`."""

    def run(command, tables=(), *options):
        arguments = [argument for pair in zip(("--metrics", "--scores"), tables, strict=False) for argument in pair]
        arguments += options if "--out" in options or command == "compare" else [*options, "--out", tmp_path / "out"]
        return CliRunner().invoke(app, [command, *map(str, arguments)], catch_exceptions=False)

    return run
