import math

import numpy as np
import pytest

from CataractAILib.core.constants import STEPS
from CataractAILib.domain.feedback import format_range_position
from CataractAILib.metrics.trial import trial_metrics
from CataractAILib.records import Eye, FrameRecord, Region, ToolDetection
from CataractAILib.scoring.feedback import filter_feedback, generate_feedback
from CataractAILib.scoring.highlights import find_highlight_times
from CataractAILib.scoring.reference_ranges import load_reference_ranges

WHOLE_TRIAL = {f"{step}_duration_s": 13 for step in STEPS}
ROUTINE_METRICS = WHOLE_TRIAL | {"duration_s": 52, "decentration_mm": 2.0, "eye_drift_mm": 1.2}


def measure_trial(*, camera_offset_mm=0.0, excursion_mm=0.0):
    """Return the metrics and highlights of a 20 s capsulorhexis whose eye tilts and moves most at 12 s."""
    records = []
    for index in range(100):
        time = index / 5
        excursion = math.exp(-(((time - 12) / 3) ** 2))
        x = 300 + (camera_offset_mm + excursion_mm * excursion) / 0.03
        tip = (x + 40 * math.sin(index / 5), 300)
        eye = Eye((x, 300), 0.03, (10 + 15 * excursion, 0))
        tools = (ToolDetection("cystotome", (*tip, 600, 600), tip, 0.9),)
        lens = Region((x - 100, 200, x + 100, 400), 1)
        records.append(FrameRecord(index, time, 600, 600, lens, tools, eye=eye, step="capsulorhexis"))
    return trial_metrics(records), find_highlight_times(records)


def get_remarked_metrics(metrics):
    feedback = generate_feedback(metrics, {}, None, names_checked=False)
    return tuple([point["metric"] for point in feedback[kind]] for kind in ("strengths", "practise"))


def test_without_a_cohort_feedback_has_a_measurement_a_named_range_and_a_time():
    feedback = generate_feedback(*measure_trial(excursion_mm=10), None, names_checked=False)
    low, _, high = load_reference_ranges()["metrics"]["eye_drift_mm"]["quartiles"]
    (point,) = feedback["practise"]
    assert (point["metric"], point["range"], point["range_of"]) == ("eye_drift_mm", [low, high], "routine")
    assert point["time"] == pytest.approx(12, abs=0.3)
    assert "routine surgery at one hospital" in feedback["reference"]["source"]
    assert "CC BY 4.0" in feedback["reference"]["source"]


def test_a_camera_mounted_off_center_changes_neither_drift_nor_advice():
    centered_metrics, _ = measure_trial(excursion_mm=4)
    offset_metrics, _ = measure_trial(excursion_mm=4, camera_offset_mm=3)
    assert offset_metrics["decentration_mm"] == pytest.approx(centered_metrics["decentration_mm"] + 3, abs=0.01)
    assert offset_metrics["eye_drift_mm"] == pytest.approx(centered_metrics["eye_drift_mm"], abs=0.001)
    assert get_remarked_metrics(offset_metrics) == get_remarked_metrics(centered_metrics) == ([], [])


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, ([], [])),
        ({"duration_s": 90, "decentration_mm": 3.3, "eye_drift_mm": 1.7, "tilt_deg": 12}, ([], [])),
        ({"duration_s": 200, "decentration_mm": 6}, ([], ["duration_s", "decentration_mm"])),
        ({"duration_s": 20, "decentration_mm": 0.5, "eye_drift_mm": 0.5}, (["eye_drift_mm"], [])),
        ({"eye_drift_mm": 0.5, "paracentesis_duration_s": None}, ([], [])),
        ({"eye_drift_mm": 0.5, "duration_s": None}, ([], [])),
        ({"duration_s": 200, "paracentesis_duration_s": None}, ([], ["duration_s"])),
        ({"duration_s": 400, "capsulorhexis_duration_s": None}, ([], [])),
        ({"capsulorhexis_duration_s": 90, "viscoelastic_duration_s": 60}, ([], [])),
    ],
)
def test_routine_ranges_criticize_only_far_outliers_and_praise_only_whole_trials(changes, expected):
    assert get_remarked_metrics(ROUTINE_METRICS | changes) == expected


def test_each_measurement_is_positioned_in_its_routine_range():
    metrics = ROUTINE_METRICS | {"eye_drift_mm": 0.5, "duration_s": 200}
    measurements = generate_feedback(metrics, {}, None, names_checked=False)["reference"]["measurements"]
    assert [(item["metric"], format_range_position(item), item["operation_count"]) for item in measurements] == [
        ("eye_drift_mm", "below", 30),
        ("decentration_mm", "within", 30),
        ("duration_s", "far above", 55),
    ]


def test_a_cohort_replaces_the_routine_ranges():
    cohort = [ROUTINE_METRICS | {"decentration_mm": value} for value in np.linspace(0.5, 1, 5)]
    feedback = generate_feedback(ROUTINE_METRICS | {"duration_s": 200}, {}, None, names_checked=False, cohort=cohort)
    assert [(point["metric"], point["range_of"]) for point in feedback["practise"]] == [("decentration_mm", "cohort")]
    assert "reference" not in feedback


@pytest.mark.parametrize("names_checked", [False, True])
def test_a_tool_is_named_only_where_names_were_checked(names_checked):
    cohort = [{"tilt_deg": value} for value in range(5)]
    feedback = generate_feedback(*measure_trial(), None, names_checked=names_checked, cohort=cohort)
    assert ("cystotome" in feedback["practise"][0]["text"]) == names_checked


@pytest.mark.slow
def test_the_graded_trials_are_the_cohort_on_their_own_setup_only(score_model, make_metrics):
    feedback = generate_feedback(make_metrics(-1.5), {}, score_model, names_checked=False, setup="lab")
    assert (len(feedback["strengths"]), len(feedback["practise"])) == (0, 3)
    assert all(point["range_of"] == "cohort" and point["value"] > point["range"][1] for point in feedback["practise"])
    assert generate_feedback(make_metrics(-0.6), {}, score_model, names_checked=False, setup="lab") == {
        "strengths": [],
        "practise": [],
    }
    other_setup_feedback = generate_feedback(make_metrics(3), {}, score_model, names_checked=False, setup="clinic")
    assert not other_setup_feedback["strengths"]
    assert other_setup_feedback["reference"]["measurements"]


def test_ungraded_trials_serve_as_a_cohort_but_a_shorter_exercise_is_not_praised_for_being_short(make_metrics):
    cohort = [make_metrics(skill) for skill in np.linspace(-1, 1, 9)]
    brief = make_metrics(0) | {"idle_time_s": 5}
    assert [
        point["metric"] for point in generate_feedback(brief, {}, None, names_checked=False, cohort=cohort)["strengths"]
    ] == ["idle_time_s"]
    assert not generate_feedback(
        brief | {"paracentesis_duration_s": None}, {}, None, names_checked=False, cohort=cohort
    )["strengths"]


@pytest.mark.parametrize("roundness", [0.5, 1.0])
def test_the_shape_of_the_opening_is_neither_praised_nor_criticized(roundness):
    assert generate_feedback({"rhexis_roundness": roundness}, {}, None, names_checked=False) == {
        "strengths": [],
        "practise": [],
    }


def test_two_seconds_of_video_give_no_advice_and_a_note_that_says_so():
    records = [
        FrameRecord(index, index / 10, 600, 600, Region((200, 200, 400, 400), 1), eye=Eye((300, 300), 0.03), step=step)
        for index, step in enumerate([None] * 20 + ["later"] * 100)
    ]
    metrics = trial_metrics(records)
    highlights = find_highlight_times(records)
    points, note = filter_feedback(
        generate_feedback(metrics, highlights, None, names_checked=False), metrics, highlights
    )
    assert metrics["decentration_mm"] == 0
    assert (
        generate_feedback(metrics, highlights, None, names_checked=False) == points == {"strengths": [], "practise": []}
    )
    assert "eye off centre (2.0 s of the 10 s needed)" in note


def test_a_short_path_is_not_praised_where_the_eye_was_seldom_tracked(make_metrics):
    cohort = [make_metrics(skill) for skill in np.linspace(-1, 1, 9)]
    metrics = make_metrics(0) | {"capsulorhexis_tip_path_mm": 5}
    assert generate_feedback(metrics, {}, None, names_checked=False, cohort=cohort)["strengths"]
    assert not generate_feedback(
        metrics | {"capsulorhexis_eye_seen_percent": 40}, {}, None, names_checked=False, cohort=cohort
    )["strengths"]
