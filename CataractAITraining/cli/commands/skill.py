"""The `skill` commands, which fit, evaluate and study score models."""

import json
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from CataractAILib.cli.encoding_option import EncodingOption
from CataractAILib.cli.terminal import print_status
from CataractAILib.inference.manifest import CriterionResult, ScoreManifest

if TYPE_CHECKING:
    from CataractAITraining.scoring.cohort import Cohort
    from CataractAITraining.scoring.evaluation import Method
    from CataractAITraining.scoring.table_rows import TableRow

app = typer.Typer(name="skill", help="Fit, evaluate and study models of experts' scores.", no_args_is_help=True)


class ValidationProtocol(StrEnum):
    """Whether metrics are selected within each fold, or on all trials as in the paper."""

    NESTED = "nested"
    PAPER = "paper"


class ScoreMethod(StrEnum):
    """The score model to cross-validate."""

    DEFAULT = "default"
    PAPER = "paper"


MetricsOption = Annotated[Path, typer.Option(help="A table with trial, participant and columns of numbers.")]
ScoresOption = Annotated[
    Path, typer.Option(help="A table with trial and a column a criterion; a row a trial or a rater.")
]
OutputOption = Annotated[Path, typer.Option(help="The directory for the results.")]
ProtocolOption = Annotated[
    ValidationProtocol, typer.Option(help="paper: Hisey et al. as printed, choosing metrics on all trials.")
]
RubricOption = Annotated[Path | None, typer.Option(help="Another rubric, as JSON. ICO-OSCAR:SICS if not given.")]
SetupOption = Annotated[
    str | None, typer.Option(help="Leave out other setups' trials. Rows that name none count as this.")
]
JobsOption = Annotated[int, typer.Option(min=1, help="Processes.")]
SchedulerOption = Annotated[str | None, typer.Option(help="Run on this Dask cluster.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


@app.command()
def evaluate(
    metrics: MetricsOption,
    scores: ScoresOption,
    out: OutputOption,
    protocol: ProtocolOption = ValidationProtocol.NESTED,
    method: Annotated[ScoreMethod, typer.Option(help="The model to nest: ours or the paper's.")] = ScoreMethod.DEFAULT,
    rubric: RubricOption = None,
    setup: SetupOption = None,
    encoding: EncodingOption = None,
) -> None:
    """Cross-validate by participant, and write predictions.csv and results.csv."""
    from CataractAITraining.scoring.evaluation_tables import write_evaluation

    cohort = _load_cohort(metrics, scores, rubric, setup, encoding)
    _print_rows(write_evaluation(cohort, _select_method(protocol, method), out))


@app.command()
def fit(
    metrics: MetricsOption,
    scores: ScoresOption,
    out: Annotated[Path, typer.Option(help="The directory for the model, to give to --models.")],
    protocol: ProtocolOption = ValidationProtocol.NESTED,
    rubric: RubricOption = None,
    setup: SetupOption = None,
    perception: Annotated[str | None, typer.Option(help="The id of the perception model that measured them.")] = None,
    as_json: JsonOption = False,
    encoding: EncodingOption = None,
) -> None:
    """Fit a score model for one setup, and report each criterion's accuracy and the data that it still needs."""
    from CataractAILib.inference.models import ensure_no_model
    from CataractAITraining.scoring.evaluation_tables import write_evaluation
    from CataractAITraining.scoring.fitting import fit_score_model
    from CataractAITraining.scoring.provenance import resolve_provenance

    ensure_no_model(out)
    cohort = _load_cohort(metrics, scores, rubric, setup, encoding)
    provenance = resolve_provenance(cohort, metrics, setup=setup, perception_id=perception, encoding=encoding)
    for notice in provenance.notices:
        print_status(notice)
    model = fit_score_model(cohort, out, provenance.setup, provenance.perception_id)
    if protocol == ValidationProtocol.PAPER:
        write_evaluation(cohort, "paper_as_printed", out / "paper")
        print_status(f"The paper's figures are in {out / 'paper'}. Only the nested test can enable a criterion.")
    results = model.get_manifest(ScoreManifest)["results"]
    if as_json:
        typer.echo(json.dumps({"model": model.id, "results": results}))
    else:
        _print_criterion_results(results)


@app.command()
def predict(
    metrics: Annotated[Path, typer.Option(help="A table with trial and columns of numbers.")],
    out: OutputOption,
    scores: Annotated[Path | None, typer.Option(help="The grades of any number of those trials.")] = None,
    rubric: RubricOption = None,
    setup: SetupOption = None,
    encoding: EncodingOption = None,
) -> None:
    """Rank trials by economy of motion, suggest which to grade, and estimate scores from 5 or more graded trials."""
    from CataractAILib.domain.rubric import load_rubric
    from CataractAITraining.scoring.loading import read_partly_graded_cohort
    from CataractAITraining.scoring.prediction_tables import write_predictions
    from CataractAITraining.scoring.provenance import validate_single_source

    cohort = read_partly_graded_cohort(metrics, scores, load_rubric(rubric), setup, encoding)
    validate_single_source(cohort, metrics, setup=setup, encoding=encoding)
    for note in cohort.notes:
        print_status(note)
    summary = write_predictions(cohort, metrics, out)
    for message in summary.messages:
        typer.echo(message)
    if summary.criterion_rows:
        _print_rows(summary.criterion_rows)


@app.command()
def study(
    metrics: MetricsOption,
    scores: ScoresOption,
    out: OutputOption,
    protocol: ProtocolOption = ValidationProtocol.NESTED,
    labels: Annotated[list[Path] | None, typer.Option(help="The detector's labels, to count them by class.")] = None,
    rubric: RubricOption = None,
    setup: SetupOption = None,
    jobs: JobsOption = 1,
    scheduler: SchedulerOption = None,
    encoding: EncodingOption = None,
) -> None:
    """Run the study of Hisey et al. on your trials, and write its tables as CSV and report.html."""
    from CataractAITraining.scoring.study.labels import count_labels
    from CataractAITraining.scoring.study.report import REPORT_FILE, run_study

    cohort = _load_cohort(metrics, scores, rubric, setup, encoding)
    counts = count_labels(labels or [], encoding)
    rows = run_study(
        cohort,
        out,
        as_printed=protocol == ValidationProtocol.PAPER,
        label_counts=counts,
        jobs=jobs,
        scheduler=scheduler,
    )
    _print_rows([row for row in rows if row["criterion"] == "mean"])
    typer.echo(out / REPORT_FILE)


@app.command()
def measure(
    trials: Annotated[Path, typer.Option(help="A trials table.")],
    out: Annotated[Path, typer.Option(help="The metrics table to write, CSV or xlsx.")],
    boxes: Annotated[Path | None, typer.Option(help="The directory of boxes. The table's own if not given.")] = None,
    size: Annotated[
        tuple[int, int] | None, typer.Option(min=1, help="Frame width and height, for Perk Lab tables.")
    ] = None,
    jobs: JobsOption = 1,
    encoding: EncodingOption = None,
) -> None:
    """Compute metrics from existing boxes: frame records, the simulator's truth or Perk Lab tables."""
    from CataractAITraining.scoring.metrics_table import write_metrics_table

    for notice in write_metrics_table(trials, out, boxes_directory=boxes, size=size, jobs=jobs, encoding=encoding):
        print_status(notice)
    typer.echo(out)


@app.command()
def compare(
    cohorts: Annotated[int, typer.Option(min=1, help="Cohorts from each family.")] = 50,
    jobs: JobsOption = 1,
    scheduler: SchedulerOption = None,
) -> None:
    """Compare the default score model with the paper's, on synthetic cohorts of 5 participants and 25 trials."""
    from CataractAITraining.scoring.model_comparison import compare_models

    _print_rows(compare_models(cohorts, jobs, scheduler))


@app.command()
def starter(
    out: Annotated[Path, typer.Option(help="The directory for the model.")],
    models: Annotated[Path | None, typer.Option(help="The perception model. The starter one if not given.")] = None,
    trials: Annotated[int | None, typer.Option(min=9, help="How many to simulate, if not the default number.")] = None,
    tables: Annotated[Path | None, typer.Option(help="Keep metrics.csv and scores.csv in this directory.")] = None,
    jobs: JobsOption = 1,
) -> None:
    """Build the starter score model from simulated trials that are rendered and analyzed."""
    from CataractAITraining.scoring.pretrained import DEFAULT_TRIAL_COUNT, build_pretrained_score_model

    model = build_pretrained_score_model(out, models, trials or DEFAULT_TRIAL_COUNT, jobs, tables)
    _print_criterion_results(model.get_manifest(ScoreManifest)["results"])


def _select_method(protocol: ValidationProtocol, method: ScoreMethod) -> "Method":
    if protocol == ValidationProtocol.PAPER:
        return "paper_as_printed"
    return "paper_nested" if method == ScoreMethod.PAPER else "shared_skill"


def _print_criterion_results(results: dict[str, CriterionResult]) -> None:
    for number, result in results.items():
        typer.echo(f"({number}) {result['title']}. {result['summary']}")


def _load_cohort(metrics: Path, scores: Path, rubric: Path | None, setup: str | None, encoding: str | None) -> "Cohort":
    from CataractAILib.domain.rubric import load_rubric
    from CataractAITraining.scoring.loading import read_cohort

    cohort = read_cohort(metrics, scores, load_rubric(rubric), setup, encoding)
    for note in cohort.notes:
        print_status(note)
    return cohort


def _print_rows(rows: "list[TableRow]") -> None:
    from CataractAITraining.cli.commands.detector.tables import print_table

    print_table(rows)
