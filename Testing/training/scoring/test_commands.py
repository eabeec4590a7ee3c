import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from CataractAILib.core.constants import STEPS
from CataractAILib.core.tables import write_table
from CataractAILib.errors import InputError
from CataractAILib.inference.models import open_model
from CataractAILib.metrics.trial import METRIC_VERSION
from CataractAILib.scoring.estimates import estimate_scores
from CataractAITraining.scoring.criterion_validation import evaluate_criteria
from CataractAITraining.scoring.evaluation import cross_validate
from CataractAITraining.scoring.study.labels import count_labels
from CataractAITraining.simulator.cohort import TrialPlan
from CataractAITraining.simulator.collection import write_collection
from CataractAITraining.simulator.trial import View


@pytest.mark.parametrize("options", [(), ("--protocol", "paper"), ("--method", "paper")])
def test_evaluate_predicts_every_score(run_skill, write_tables, rows, cohort, tmp_path, options):
    assert "mean" in run_skill("evaluate", write_tables(*rows), *options).stdout
    table = pd.read_csv(tmp_path / "out" / "predictions.csv")
    assert list(table) == ["trial", "criterion", "expert", "predicted", "expected", "low", "high"]
    assert table["expert"].tolist() == cohort.scores.ravel().tolist()
    assert table["predicted"].between(table["low"], table["high"]).all()
    assert table["expected"].corr(table["expert"]) > 0.2


@pytest.mark.slow
def test_bad_input_is_one_line_and_status_2(cataractai_train, write_tables, rows, tmp_path):
    rows[1][0]["4"] = 9
    metrics, scores = write_tables(*rows)
    result = cataractai_train("skill", "fit", "--metrics", metrics, "--scores", scores, "--out", tmp_path / "out")
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)
    assert not (tmp_path / "out").exists()


def test_fit_stores_a_model_that_scores_its_own_setup_and_is_never_overwritten(run_skill, write_tables, rows, tmp_path):
    tables = write_tables(
        [row | {"setup": "lab", "perception": "eyes-1"} for row in rows[0]], [r | {"16": 5} for r in rows[1]]
    )
    lines = run_skill("fit", tables).stdout.splitlines()
    assert all("constant guess" in line for line in lines)
    assert "trials with scores other than 5" in lines[6]
    model = open_model(tmp_path / "out")
    scores = estimate_scores(model, rows[0][0], "lab", "eyes-1", STEPS)
    enabled = [result["enabled"] for result in model.manifest["results"].values()]
    assert [score["score"] is not None for score in scores.values()] == enabled
    assert any(enabled)
    assert not any("P1" in path.read_text() for path in (tmp_path / "out").iterdir())
    with pytest.raises(InputError, match="already holds a model"):
        run_skill("fit", tables)


def test_estimates_that_rank_trials_well_are_withheld_if_a_constant_is_more_accurate(cohort):
    evaluation = cross_validate(cohort)
    number = next(number for number, result in evaluate_criteria(evaluation).items() if result["enabled"])
    too_low = replace(evaluation, score=np.maximum(evaluation.score - 2, 2))
    assert "further off than a constant guess" in evaluate_criteria(too_low)[number]["withheld"]


def test_fit_says_how_many_more_trials_and_participants_it_needs(run_skill, write_tables, rows):
    result = json.loads(
        run_skill("fit", write_tables(rows[0][:15], rows[1][:15]), "--json", "--perception", "eyes-1").stdout
    )
    assert result["results"]["4"]["needs"][:2] == ["10 more graded trials", "2 more people"]


@pytest.mark.parametrize(
    ("first_row", "options", "message"),
    [
        ({"setup": "theatre"}, (), r"several setups \(lab, theatre\)"),
        ({"perception": "eyes-2"}, (), "several perception models"),
        ({"metric_version": 0}, (), "another version of the metrics"),
        ({}, ("--perception", "eyes-3"), "measured by eyes-1"),
    ],
)
def test_fit_rejects_trials_that_were_not_measured_alike(run_skill, write_tables, rows, first_row, options, message):
    metrics = [row | {"setup": "lab", "perception": "eyes-1", "metric_version": METRIC_VERSION} for row in rows[0]]
    metrics[0] |= first_row
    with pytest.raises(InputError, match=message):
        run_skill("fit", write_tables(metrics, rows[1]), *options)


def test_the_setup_name_simulator_is_reserved(run_skill, write_tables, rows):
    with pytest.raises(InputError, match="reserved for the simulator"):
        run_skill("fit", write_tables(*rows), "--setup", "simulator")


def test_another_rubric_is_a_data_file(run_skill, write_tables, rows, tmp_path):
    criteria = [{"number": "A", "title": "Flap control", "steps": ["capsulorhexis"]}]
    rubric = {"format": 1, "name": "Ours", "levels": {"0": "No", "1": "Yes"}, "criteria": criteria}
    (tmp_path / "ours.json").write_text(json.dumps(rubric))
    scores = [{"trial": row["trial"], "Flap control": int(row["6"] == 5)} for row in rows[1][:25]]
    run_skill("evaluate", write_tables(rows[0], scores), "--rubric", tmp_path / "ours.json")
    table = pd.read_csv(tmp_path / "out" / "predictions.csv")
    assert (len(table), set(table["criterion"]), set(table["predicted"])) == (25, {"A"}, {0, 1})


@pytest.mark.slow
def test_the_study_writes_the_papers_tables_and_figures(run_skill, write_tables, rows, tmp_path):
    extra = {"tracked_cystotome_path_length": "cystotome_usage_time", "lens_path_length": "forceps_path_length"}
    metrics = [row | {name: row[source_name] for name, source_name in extra.items()} for row in rows[0]]
    box = {"class": "forceps", "xmin": 0, "ymin": 0, "xmax": 9, "ymax": 9}
    write_table(
        tmp_path / "labels.csv", [{"FileName": f"{index}.jpg", "Tool bounding box": str([box])} for index in range(3)]
    )
    run_skill("study", write_tables(metrics, rows[1]), "--labels", tmp_path / "labels.csv")
    tables = {path.stem: pd.read_csv(path) for path in (tmp_path / "out").glob("*.csv")}
    assert list(tables["results"]["condition"].unique()) == ["6-DOF", "Boxes", "Boxes and lens", "Default model"]
    assert len(tables["correlations"]) == (1 + 13) * 8
    assert tables["label_counts"].to_numpy().tolist() == [["forceps", 3]]
    assert 0.5 < tables["score_distribution"]["icc"].iloc[-1] < 1
    rho = tables["results"].fillna(0).set_index(["condition", "criterion"])["spearman"]
    assert len(tables["comparisons"]) == 6 * 8
    for row in tables["comparisons"].itertuples():
        first, second = (rho[condition, str(row.criterion)] for condition in (row.first, row.second))
        z = (np.arctanh(second) - np.arctanh(first)) / np.sqrt(2 / (25 - 3))
        assert (row.difference, row.fisher_z_p) == pytest.approx((second - first, 2 * norm.sf(abs(z))), abs=1e-3)
    page = (tmp_path / "out" / "report.html").read_text()
    assert page.count("<img") == 4
    assert "25 trials by 5 people" in page


def test_a_simulated_trials_labels_are_counted_in_every_frame(tmp_path):
    write_collection([TrialPlan(7, 0, 200, "capsulorhexis")], View(fps=1), tmp_path, render=False)
    counts = count_labels([tmp_path])
    frames = len(next(tmp_path.glob("*/truth.jsonl")).read_text().splitlines())
    assert counts["lens"] == frames > counts["capsulorhexis_forceps"] > 0


def test_imported_boxes_give_the_papers_metrics(run_skill, tmp_path):
    def format_boxes(x):
        corners = {"iris": (0, 0, 100, 100), "cystotomeneedle": (x, 0, x + 9, 9), "skinholder": (0, 0, 5, 5)}
        return str(
            [
                {"class": name} | dict(zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True))
                for name, box in corners.items()
            ]
        )

    frames = [
        {"FileName": f"{index}.jpg", "Time Recorded": 7 + index / 4, "Tool bounding box": format_boxes(2 * index)}
        for index in range(4)
    ]
    write_table(tmp_path / "A1.csv", frames)
    write_table(tmp_path / "trials.csv", [{"trial": "A1", "participant": "A"}])
    options = "--trials", tmp_path / "trials.csv", "--size", 160, 180, "--out", tmp_path / "metrics.csv"
    assert "iris" in run_skill("measure", (), *options).stderr
    row = pd.read_csv(tmp_path / "metrics.csv").iloc[0]
    assert row[["cystotome_path_length", "cystotome_usage_time", "lens_max_distance"]].tolist() == [24, 1, 50]


@pytest.mark.slow
def test_compare_has_a_row_for_each_family(run_skill):
    assert len(run_skill("compare", (), "--cohorts", 1).stdout.splitlines()) == 2 + 10 + 1 + 2
