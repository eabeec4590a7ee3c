from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from CataractAILib.core.tables import write_table
from CataractAILib.errors import InputError
from CataractAILib.scoring.economy import rank_trials
from CataractAILib.scoring.score_prediction import predict_scores
from CataractAITraining.scoring.prediction_validation import evaluate_cohort
from CataractAITraining.scoring.priors import resolve_metric
from CataractAITraining.scoring.synthetic import FAMILIES, PURE_NOISE, generate_cohort


@pytest.fixture
def run_predict(run_skill, tmp_path):
    """Run the command, and return its stdout and its tables by file stem."""

    def run(metrics, scores=None, *options):
        paths = [tmp_path / "metrics.csv"]
        write_table(paths[0], metrics, ["trial"])
        if scores is not None:
            paths.append(tmp_path / "scores.csv")
            write_table(paths[1], scores, ["trial", "4"])
        result = run_skill("predict", paths, *options)
        assert result.exit_code == 0
        return result.stdout, {path.stem: pd.read_csv(path) for path in (tmp_path / "out").iterdir()}

    return run


def select_rows(rows, trials):
    return [row for row in rows if row["trial"] in set(trials)]


def predict_cohort(cohort, grade_count, scores=None):
    metrics = list(map(resolve_metric, cohort.metric_names))
    scores = cohort.scores if scores is None else scores
    return predict_scores(metrics, cohort.values, cohort.rubric, scores=scores, grading_order=range(grade_count))


@pytest.mark.parametrize("scores", [None, []])
def test_ranks_with_no_grades_and_no_participants(run_predict, rows, cohort, scores):
    metrics = [{key: value for key, value in row.items() if key != "participant"} for row in rows[0]]
    stdout, tables = run_predict(metrics, scores)
    assert set(tables) == {"ranking", "ranking_intervals", "to_grade"}
    ranking = tables["ranking"]
    assert list(ranking) == ["trial", "index", "percentile"]
    assert ranking["index"].corr(pd.Series(cohort.ratings.mean(axis=1)), method="spearman") > 0.5
    assert sorted(ranking["percentile"]) == list(range(2, 100, 4))
    assert ranking.set_index("trial")["percentile"][tables["to_grade"]["trial"]].tolist() == [10, 30, 50, 70, 90]
    intervals = tables["ranking_intervals"]
    assert intervals["percentile"].between(intervals["low"], intervals["high"]).all()
    widths = (intervals["high"] - intervals["low"]).groupby(intervals["scope"]).mean()
    assert 10 < widths["overall"] < widths["capsulorhexis"] < widths["paracentesis"]
    assert "so 5 more" in stdout


def test_five_suggested_grades_give_estimates_and_four_remove_them(run_predict, rows, cohort):
    _, ungraded_tables = run_predict(rows[0])
    suggested = ungraded_tables["to_grade"]["trial"].tolist()
    _, tables = run_predict(rows[0], select_rows(rows[1], suggested))
    assert tables["ranking"].equals(ungraded_tables["ranking"])
    assert len(set(tables["to_grade"]["trial"]) - set(suggested)) == 5
    table = tables["predictions"]
    assert list(table) == ["trial", "criterion", "predicted", "expected", "low", "high"]
    table["expert"] = cohort.scores.ravel()
    is_graded = table["trial"].isin(suggested)
    assert table[is_graded][["predicted", "low", "high"]].eq(table["expert"][is_graded], axis=0).all(axis=None)
    estimated = table[~is_graded]
    assert (estimated["predicted"] - estimated["expert"]).abs().mean() < 0.52
    assert estimated["expert"].between(estimated["low"], estimated["high"]).mean() > 0.85

    stdout, tables = run_predict(rows[0], select_rows(rows[1], suggested[:4]))
    assert "predictions" not in tables
    assert len(tables["to_grade"]) == 1
    assert "so 1 more" in stdout


def test_seven_trials_are_not_ranked(run_predict, rows):
    stdout, tables = run_predict(rows[0][:7])
    assert tables["ranking"]["index"].isna().tolist() == [True] * 7
    assert "8 comparable trials, so 1 more" in stdout


def test_incomplete_and_unmeasured_trials_have_no_rank_or_estimate(run_predict, rows, cohort):
    metrics = rows[0]
    metrics[0]["incomplete"] = "video is cut at 0:25"
    metrics[1] |= dict.fromkeys(cohort.metric_names, 0)
    metrics[2] |= dict.fromkeys(cohort.metric_names)
    _, tables = run_predict(metrics, select_rows(rows[1], cohort.trials[5:12]))
    assert tables["ranking"]["index"].isna().tolist() == [True] * 3 + [False] * 22
    assert tables["predictions"]["predicted"].isna().tolist() == [True] * 24 + [False] * 176


def test_undetected_tool_counts_as_blank(cohort):
    metrics = list(map(resolve_metric, cohort.metric_names))
    indices = []
    for missing_value in (0, np.nan):
        values = cohort.values.copy()
        values[0, [metric.tool == "cystotome" for metric in metrics]] = missing_value
        indices.append(rank_trials(metrics, values).index)
    np.testing.assert_allclose(*indices, equal_nan=False)


def test_errors_lower_only_the_criteria_that_they_concern(run_predict, rows, cohort):
    metrics = [*rows[0], rows[0][0] | {"trial": "torn", "tear_errors": 1}]
    _, tables = run_predict(metrics, select_rows(rows[1], cohort.trials[5:12]))
    expected = tables["predictions"].pivot(index="criterion", columns="trial", values="expected")
    loss = expected[cohort.trials[0]] - expected["torn"]
    assert loss[[6, 7]].min() > 0.1
    assert (loss.drop([6, 7]) == 0).all()


def test_contradicted_criterion_is_blank_with_a_reason(run_predict, rows):
    scores = [row | {"6": 7 - row["17"]} for row in rows[1]]
    stdout, tables = run_predict(rows[0], scores)
    table = tables["predictions"]
    assert set(table["criterion"][table["predicted"].isna()]) == {6}
    assert tables["criteria"]["tested_count"].tolist() == [20] * 8
    assert "Withdrawn" in stdout


def test_running_error_uses_only_earlier_grades(cohort):
    estimates = predict_cohort(cohort, 5).estimates["score"][5]
    constants = np.median(cohort.scores[:5], axis=0)
    checks = predict_cohort(cohort, 6).checks
    assert [check.mae for check in checks] == np.abs(cohort.scores[5] - estimates).tolist()
    assert [check.constant_mae for check in checks] == np.abs(cohort.scores[5] - constants).tolist()


@pytest.mark.parametrize("level", [2, 5])
def test_constant_grades_set_the_level_and_an_unassessed_criterion_is_withheld(cohort, level):
    scores = np.full(cohort.scores.shape, float(level))
    scores[:, 0] = np.nan
    prediction = predict_cohort(cohort, 10, scores)
    assert (prediction.estimates["score"][:, 1:] == level).mean() > 0.9
    assert "0 of the 3 grades" in prediction.checks[0].withheld


def test_rubric_with_two_levels_and_one_criterion(cohort):
    rubric = replace(
        cohort.rubric, levels={0: "Fail", 1: "Pass"}, criteria=cohort.rubric.criteria[:1], usual_shares=(1, 1)
    )
    mean_ratings = cohort.ratings.mean(axis=1, keepdims=True)
    scores = (mean_ratings > np.median(mean_ratings)).astype(float)
    prediction = predict_cohort(replace(cohort, rubric=rubric), 10, scores)
    assert (prediction.estimates["score"] == scores)[10:].mean() > 0.6


def test_rejects_mixed_setups_and_tables_with_no_motion(run_predict, rows):
    metrics = [row | {"setup": "ab"[index % 2]} for index, row in enumerate(rows[0])]
    with pytest.raises(InputError, match="several setups"):
        run_predict(metrics)
    assert len(run_predict(metrics, rows[1], "--setup", "a")[1]["ranking"]) == 13
    with pytest.raises(InputError, match="no column of time or motion"):
        run_predict([{"trial": row["trial"], "age": index} for index, row in enumerate(rows[0])])


@pytest.mark.slow
def test_most_criteria_are_withdrawn_on_pure_noise_only():
    noise, signal = (
        np.mean([evaluate_cohort(family, seed)["withdrawn_25"] for seed in range(4)])
        for family in (PURE_NOISE["noise"], FAMILIES["one shared skill"])
    )
    assert noise > 0.6
    assert signal < 0.1


@pytest.mark.slow
def test_many_grades_overrule_a_wrong_direction():
    family = replace(FAMILIES["one shared skill"], slopes=(-1, 1, 1, 1, 1, 1))
    cohort = generate_cohort(family, seed=1, participant_count=120)
    prediction = predict_cohort(cohort, 500)
    assert prediction.is_shown.all()
    errors = np.abs(prediction.estimates["score"] - cohort.scores)[500:]
    constant_errors = np.abs(np.median(cohort.scores[:500], axis=0) - cohort.scores)[500:]
    assert errors.mean() < 0.85 * constant_errors.mean()
