import numpy as np
import openpyxl
import pytest

from CataractAILib.domain.rubric import load_rubric
from CataractAILib.errors import InputError
from CataractAITraining.scoring.loading import read_cohort
from CataractAITraining.scoring.score_table import read_scores

RUBRIC = load_rubric()
NUMBERS = [criterion.number for criterion in RUBRIC.criteria]


def average_raters(scores):
    pairs = zip(scores[:25], scores[25:], strict=True)
    return [{"Video": a["trial"]} | {f"Item {n}": (a[n] + b[n]) / 2 for n in NUMBERS} for a, b in pairs]


def replace_numbers_with_titles(scores):
    titles = {c.number: c.title.upper().replace("RHEXIS", "RRHEXIS") for c in RUBRIC.criteria}
    return [{titles.get(key, key): value for key, value in row.items()} for row in scores]


def convert_to_long(scores):
    return [{"trial": r["trial"], "Grader": r["rater"], "criterion": n, "score": r[n]} for r in scores for n in NUMBERS]


def modify_trial_spelling(scores):
    return [
        row | {"trial": row["trial"].lower().replace("_", {"A": ".", "B": "-0"}[row["rater"]]) + ".mp4"}
        for row in scores
    ]


def remove_rater_names(scores):
    return [{key: value for key, value in row.items() if key != "rater"} | {"4 comments": "ok"} for row in scores[::-1]]


def renumber_criteria(scores):
    headings = {c.number: f"{number}. {c.title}" for number, c in enumerate(RUBRIC.criteria, start=1)}
    return [{headings.get(key, key): value for key, value in row.items()} for row in scores]


def export_as_grid(scores):
    headings = {c.number: f"2. Rate each step [{c.title}]" for c in RUBRIC.criteria}
    return [{headings.get(key, key): value for key, value in row.items()} for row in scores]


def abbreviate_titles(scores):
    titles = ["Main incision", "Paracentesis", "CCC flap", "Capsulorhexis", "Wound neutrality", "Eye centrally"]
    headings = {
        n: f"{n} {title}" for n, title in zip(NUMBERS, [*titles, "Tissue handling", "score (2-5)"], strict=True)
    }
    return [{headings.get(key, key): value for key, value in row.items()} for row in scores]


def label_levels(scores):
    formats = ["{0:g} - {1}", "{1}", "{1} ({0:g})", "{0:g}: as the 2 descriptions say", "{0:g}/5"] * 2
    return [
        row | {n: text.format(row[n], RUBRIC.levels[row[n]]) for n, text in zip(NUMBERS, formats, strict=False)}
        for row in scores
    ]


def add_summary_rows(scores):
    return [*scores, scores[0] | {"rater": "Mean", "4": 2.25}, {"trial": "Total"} | dict.fromkeys(NUMBERS, 180)]


@pytest.mark.parametrize(
    "layout", [renumber_criteria, export_as_grid, abbreviate_titles, label_levels, add_summary_rows]
)
def test_a_form_export_gives_the_same_scores(cohort, rows, write_tables, layout):
    assert np.array_equal(
        read_scores(write_tables(rows[0], layout(rows[1]))[1], RUBRIC).ratings_by_rater, cohort.ratings_by_rater
    )


def test_a_workbook_may_have_a_sheet_per_rater_beside_its_metrics(cohort, rows, tmp_path, caplog):
    metrics, scores = rows
    scores = [{key: value for key, value in row.items() if key != "rater"} for row in scores]
    workbook = openpyxl.Workbook()
    for name, table in {"Metrics": metrics, "A": scores[1:25], "B": scores[25:], "Mean": scores[:25]}.items():
        sheet = workbook.create_sheet(name)
        for row in (table[0], *(row.values() for row in table)):
            sheet.append(list(row))
    workbook.save(tmp_path / "study.xlsx")
    expected = cohort.ratings_by_rater.copy()
    expected[0, 0] = np.nan
    actual = read_cohort(tmp_path / "study.xlsx", tmp_path / "study.xlsx", RUBRIC)
    assert np.array_equal(actual.ratings_by_rater, expected, equal_nan=True)
    assert "ignored sheet 'Mean'" in caplog.text


@pytest.mark.parametrize(
    ("headings", "message"),
    [
        (
            ["4. Capsulorrhexis: commencement of flap and follow-through", "6. Hydrodissection"],
            "Hydrodissection.*title",
        ),
        (["4", "5", "7. Phaco probe insertion"], "Phaco probe.*another title"),
        ([f"Q{number}" for number in range(1, 9)], "'Q4'.*numbers its items differently"),
        (["1. Corneal entry", "5"], "'5'.*numbers its items differently"),
    ],
)
def test_another_rubrics_numbers_are_rejected(rows, write_tables, headings, message):
    with pytest.raises(InputError, match=f"{message}.*--rubric"):
        read_scores(write_tables(rows[0], [{"trial": "P1_1"} | dict.fromkeys(headings, 3)])[1], RUBRIC)


def test_grades_in_the_metrics_table_are_left_out_and_named(cohort, rows, write_tables):
    added = [
        {"incomplete": None, "estimate_4": None, "grade_4": grades[0], "OSCAR total": index, "X1": grades.sum()}
        for index, grades in enumerate(cohort.ratings)
    ]
    actual = read_cohort(
        *write_tables(
            [metric_row | extra_columns for metric_row, extra_columns in zip(rows[0], added, strict=True)], rows[1]
        ),
        RUBRIC,
    )
    assert actual.metric_names == cohort.metric_names
    assert [note.split(": ")[1] for note in actual.notes] == ["estimate_4, grade_4, OSCAR total, X1"]


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize(
    "layout",
    [list, average_raters, replace_numbers_with_titles, convert_to_long, modify_trial_spelling, remove_rater_names],
)
def test_every_layout_gives_the_same_cohort(cohort, rows, write_tables, layout, suffix):
    actual = read_cohort(*write_tables(rows[0], layout(rows[1]), suffix), RUBRIC)
    assert (actual.trials, actual.metric_names) == (cohort.trials, cohort.metric_names)
    assert np.array_equal(actual.ratings, cohort.ratings)
    assert np.allclose(actual.values, cohort.values)


def test_a_labs_own_sheet_is_read(real_data):
    table = read_scores(real_data / "tables" / "scores_mean_of_two_raters.csv", RUBRIC)
    assert list(table.rows) == ["A1_1", "A1_2", "A2_1"]
    assert table.ratings_by_rater[0, 0].tolist() == [3.5, 4, 2, 2.5, 3, 3, 4, 3]


def test_raters_are_averaged_and_rounded_up_without_those_who_did_not_assess(rows, write_tables):
    metrics, scores = rows
    scores[0] |= {"4": 3, "5": 0, "6": None}
    scores[25] |= {"4": 4, "5": 3, "6": 0}
    assert read_cohort(*write_tables(metrics, scores), RUBRIC).scores[0, :3] == pytest.approx(
        [4, 3, np.nan], nan_ok=True
    )


def test_scores_and_text_in_the_metrics_table_are_not_metrics(cohort, rows, write_tables):
    merged = [metric_row | score | {"notes": "fine"} for metric_row, score in zip(rows[0], rows[1][:25], strict=True)]
    assert read_cohort(*write_tables(merged, merged), RUBRIC).metric_names == cohort.metric_names


def test_excluded_trials_are_named(rows, write_tables):
    metrics, scores = rows
    metrics[0] = {"trial": "P1_1", "participant": "P1"}
    metrics[1] |= {"setup": "theatre"}
    actual = read_cohort(*write_tables([*metrics, metrics[2] | {"trial": "P9_1"}], scores), RUBRIC, "lab")
    assert len(actual.trials) == 23
    assert actual.notes == ["Left out, not graded: P9_1", "Left out, no metrics: P1_1", "Left out, another setup: P1_2"]


@pytest.mark.parametrize(
    ("table", "change", "message"),
    [
        (1, {"6": 7}, r"scores.csv, row 3: trial P1_2 has 7 for criterion 6, off the scale 2 to 5"),
        (1, {"6": "good"}, r"scores.csv, row 3: 6 is 'good'"),
        (1, {"6": "3 - Competent"}, r"scores.csv, row 3: 6 is '3 - Competent'"),
        (1, {"6": "3-4"}, r"scores.csv, row 3: 6 is '3-4'"),
        (1, {"trial": "P11_2"}, r"scores.csv, row 3: trial P11_2 is not in .*metrics.csv"),
        (1, {"trial": "P1_1", "4": 2.25}, r"row 3: A gave trial P1_1 two scores"),
        (0, {"participant": ""}, r"metrics.csv, row 3: trial P1_2 has no participant"),
        (0, {"trial": "P1_1"}, r"metrics.csv, row 3: trial P1_1 is listed twice"),
        (0, {"forceps_usage_time": "12 s"}, r"metrics.csv, row 3: forceps_usage_time is '12 s'"),
    ],
)
def test_an_invalid_cell_is_named(rows, write_tables, table, change, message):
    rows[table][1] |= change
    with pytest.raises(InputError, match=message):
        read_cohort(*write_tables(*rows), RUBRIC)


def test_too_few_participants_are_named(rows, write_tables):
    with pytest.raises(InputError, match=r"too few people.*P1, P2.*at least 3"):
        read_cohort(*write_tables(rows[0], rows[1][:10]), RUBRIC)
