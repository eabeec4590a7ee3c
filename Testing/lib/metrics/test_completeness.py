import csv
import shutil
from dataclasses import replace
from math import cos, sin
from pathlib import Path

import pytest

from CataractAILib.analysis.metrics_table import preserve_user_edits, write_metrics_table
from CataractAILib.analysis.rescoring import rescore
from CataractAILib.core.tables import write_table
from CataractAILib.domain.trial_directory import TrialDirectory
from CataractAILib.live.provisional_scores import ProvisionalScorer
from CataractAILib.metrics.trial import get_metric_info, measure_records, trial_metrics
from CataractAILib.pipeline import AnalysisOptions, Models
from CataractAILib.scoring.stored_results import get_metric_columns
from CataractAITraining.simulator.cohort import TrialPlan
from CataractAITraining.simulator.trial import SimulatedTrial, View

RELEASED_TRIAL = Path(__file__).parents[1] / "fixtures" / "trial-format-1"
STEP_STARTS = {"paracentesis": 2.4, "viscoelastic": 8.4, "main_incision": 14.4, "capsulorhexis": 20.4}


@pytest.fixture(scope="module")
def records(make_records):
    """Four steps at 10 frames a second. The tools of the capsulorhexis are exchanged from 30 to 32 s."""

    def make_pass(start):
        return lambda time: (3 + 0.3 * abs(time - start - 2), 0) if start <= time < start + 4 else None

    def make_arc(start, end):
        return lambda time: (2.5 * cos(time / 6), 2.5 * sin(time / 6)) if start <= time < end else None

    tools = {
        "keratome_straight": make_pass(2),
        "viscoelastic_cannula": make_pass(8),
        "keratome_angled": make_pass(14),
        "cystotome": make_arc(20, 30),
        "capsulorhexis_forceps": make_arc(32, 59),
    }
    return make_records(
        tools, 60, 10, step=lambda t: next((name for name, start in reversed(STEP_STARTS.items()) if t >= start), None)
    )


def add_gap(records, kind, start, end):
    if kind in ("frozen", "blank"):
        return [
            replace(record, lens=None, eye=None, tools=(), gap=kind) if start <= record.time < end else record
            for record in records
        ]
    shift = end - start if kind == "cut" else 0
    after = [replace(record, time=record.time - shift) for record in records if record.time >= end]
    return [*select_span(records, 0, start), replace(after[0], gap=kind), *after[1:]]


def select_span(records, start, end):
    return [record for record in records if start <= record.time < end]


def get_reasons(records, **options):
    return measure_records(records, **options).incomplete.get("reasons", {})


@pytest.mark.parametrize("span", [(0, 60), (19, 60), (7, 13), (0, 19)])
def test_steps_recorded_from_start_to_end_are_complete(records, span):
    measurement = measure_records(select_span(records, *span))
    assert measurement.incomplete == {}
    assert measurement.metrics["tip_path_mm"] > 0


@pytest.mark.parametrize("kind", ["lost", "frozen", "blank", "cut"])
def test_a_gap_withholds_the_totals_of_its_step_and_of_the_trial_only(records, kind):
    expected = trial_metrics(records)
    measurement = measure_records(add_gap(records, kind, 40, 46))
    assert list(measurement.incomplete["reasons"]) == ["capsulorhexis", "trial"]
    assert kind in measurement.incomplete["reasons"]["capsulorhexis"]
    for name, value in measurement.metrics.items():
        metric = get_metric_info(name)
        if metric.step not in (None, "capsulorhexis"):
            assert value == expected[name], name
        elif metric.kind != "average":
            assert value is None, name
    assert measurement.metrics["capsulorhexis_tilt_deg"] == 5
    assert 0 < measurement.incomplete["metrics"]["tip_path_mm"]["seen"] < expected["tip_path_mm"]


@pytest.mark.parametrize(
    ("gap", "expected_steps"),
    [
        (("frozen", 40, 41.9), []),  # under 5% of 40 s
        (("frozen", 40, 42.2), ["capsulorhexis"]),
        (("cut", 40, 40.2), ["capsulorhexis"]),
        (("lost", 17, 23), ["main_incision", "capsulorhexis"]),
        (("lost", 17, 30.5), ["main_incision", "capsulorhexis"]),  # no tool is in the eye when the video returns
        (("blank", 0, 1), []),
        (("blank", 0, 9), ["paracentesis", "viscoelastic"]),
        (("frozen", 50, 60), ["capsulorhexis"]),
    ],
)
def test_the_steps_that_a_gap_makes_incomplete(records, gap, expected_steps):
    assert [scope for scope in get_reasons(add_gap(records, *gap)) if scope != "trial"] == expected_steps


def test_a_step_that_a_gap_could_hide_is_incomplete(records):
    hidden = [replace(record, step="paracentesis") if record.step == "viscoelastic" else record for record in records]
    assert get_reasons(add_gap(hidden, "cut", 7, 13))["viscoelastic"] == "not seen, and video is cut at 0:07"


def test_blank_video_after_the_trial_adds_no_time(records):
    tail = [replace(record, time=record.time + 60) for record in add_gap(records, "blank", 0, 60)]
    assert measure_records(records + tail).metrics["duration_s"] == trial_metrics(records)["duration_s"]


def test_a_jump_in_unmarked_timestamps_is_lost_video(records):
    assert "lost 0:39–0:46" in get_reasons(select_span(records, 0, 40) + select_span(records, 46, 60))["capsulorhexis"]


@pytest.mark.parametrize(
    ("span", "step", "reason"),
    [
        ((0, 50), "capsulorhexis", "stops inside"),
        ((0, 31.5), "capsulorhexis", "part of the way"),
        ((0, 10), "viscoelastic", "stops inside"),
        ((25, 60), "capsulorhexis", "starts inside"),
        ((31, 60), "capsulorhexis", "part of the way"),
        ((4, 60), "paracentesis", "starts inside"),
    ],
)
def test_a_recording_that_starts_or_stops_inside_a_step(records, span, step, reason):
    reasons = get_reasons(select_span(records, *span))
    assert list(reasons) == [step, "trial"]
    assert reason in reasons[step]


def test_a_knife_that_hovers_over_the_limbus_in_the_first_frame_has_not_started(make_records):
    tools = {"keratome_straight": lambda time: (5.4 if time < 1.5 else 3.7, 0) if time < 3 else None}
    assert get_reasons(make_records(tools, 5, 10, step=lambda time: "paracentesis")) == {}


def test_no_motion_is_measured_across_a_cut(make_records):
    stationary = make_records(
        {"cystotome": lambda t: (2 if t < 5 else -2, 0)}, 10, 10, eye=lambda t: (0 if t < 5 else 3, 0)
    )
    metrics = trial_metrics([replace(record, gap="cut") if record.index == 50 else record for record in stationary])
    assert [metrics[name] for name in ("tip_path_mm", "eye_path_mm", "cystotome_path_length")] == [0, 0, 0]


def test_decentration_is_measured_from_the_center_of_the_microscope_image(records):
    metrics = trial_metrics([replace(record, width=2000, image_box=(0, 0, 1280, 720)) for record in records])
    assert (metrics["decentration_mm"], metrics["lens_mean_distance"]) == (0, 0)


def test_what_was_not_detected_is_unknown_and_not_zero(records):
    checked, unchecked = (measure_records(records, names_checked=value).metrics for value in (True, False))
    assert (checked["forceps_usage_time"], checked["forceps_path_length"]) == (0, 0)
    assert (unchecked["forceps_usage_time"], unchecked["forceps_path_length"]) == (None, None)
    assert unchecked["cystotome_usage_time"] == pytest.approx(10)
    assert checked["tear_errors"] is checked["rhexis_roundness"] is checked["rhexis_without_red_reflex_s"] is None


@pytest.mark.parametrize(("level", "expected_count"), [(0.5, 1), (0.0, None)])
def test_an_eye_with_no_red_reflex_cannot_lose_it(records, level, expected_count):
    tilted = [
        replace(record, eye=replace(record.eye, red_reflex=level), errors_now=("red_reflex",) * (40 < record.time < 42))
        for record in records
    ]
    assert measure_records(tilted).metrics["red_reflex_errors"] == expected_count


@pytest.mark.parametrize(("kind", "is_withheld"), [(None, False), ("cut", True), ("frozen", True)])
@pytest.mark.slow
def test_live_estimates_are_withheld_for_a_gap_but_not_for_a_step_in_progress(kind, is_withheld):
    simulated = list(SimulatedTrial(TrialPlan(62, 5, trial_index=10), View("clean", (384, 216), 10)).records())
    start = next(record.time for record in simulated if record.step == "capsulorhexis") + 5
    provisional = ProvisionalScorer(Models.find(AnalysisOptions()), "simulator")
    for record in select_span(add_gap(simulated, kind, start, start + 9) if kind else simulated, 0, start + 6):
        provisional.add_record(record)
        provisional._worker.join()
    assert ("incomplete" in provisional.scores["6"].get("withheld", "")) == is_withheld
    assert provisional.scores["4"]["score"] is not None


@pytest.fixture
def released_trial(tmp_path):
    return TrialDirectory(shutil.copytree(RELEASED_TRIAL, tmp_path / "trial"))


def test_a_released_trial_is_rescored_and_exported_by_its_records(released_trial, records, tmp_path):
    released_trial.records_path.write_text("\n".join(record.to_json() for record in select_span(records, 0, 50)))
    summary = rescore(released_trial)
    assert summary["metrics"]["capsulorhexis_duration_s"] is summary["scores"]["7"]["score"] is None
    assert rescore(released_trial) == summary
    write_metrics_table(tmp_path)
    with (tmp_path / "metrics.csv").open(encoding="utf-8") as file:
        (row,) = csv.DictReader(file)
    assert row["incomplete"] == "Capsulorhexis: the recording stops inside the step"
    assert row["duration_s"] == row["rhexis_roundness"] == ""
    assert float(row["paracentesis_duration_s"]) > 0


def test_images_with_no_frame_rate_give_no_metric_that_depends_on_it(released_trial):
    released_trial.write_summary(released_trial.summary() | {"has_times": False, "incomplete": {}})
    summary = rescore(released_trial)
    assert rescore(released_trial) == summary
    columns = get_metric_columns(summary)
    assert "--fps" in columns["incomplete"]
    timed = ("total_time", "cystotome_usage_time", "tip_speed_mm_s", "capsulorhexis_smoothness", "tip_path_mm")
    assert [columns[name] for name in timed] == [None] * len(timed)
    assert min(columns[name] for name in ("decentration_mm", "capsulorhexis_decentration_mm", "lens_path_length")) > 0


def test_the_first_releases_table_is_not_mistaken_for_a_users_edit(released_trial, tmp_path):
    summary = released_trial.summary()
    labels = {"trial": summary["name"], "participant": summary["participant"], "setup": summary["setup"]}
    write_table(tmp_path / "metrics.csv", [labels | summary["metrics"]])
    with preserve_user_edits(tmp_path):
        write_metrics_table(tmp_path)
    assert [path.name for path in tmp_path.glob("*.csv")] == ["metrics.csv"]
