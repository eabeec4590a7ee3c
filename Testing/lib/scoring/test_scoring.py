import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from CataractAILib.core.constants import STEPS
from CataractAILib.errors import InputError
from CataractAILib.inference.models import find_model, open_model
from CataractAILib.metrics.trial import METRIC_VERSION
from CataractAILib.scoring.estimates import estimate_scores
from CataractAILib.scoring.score_model import read_score_model, summarize_probabilities

pytestmark = pytest.mark.slow  # the `score_model` fixture fits a model


@pytest.fixture
def estimate(score_model):
    def run_estimation(metrics, steps=STEPS, provisional=False, setup="lab", perception="eyes-1", model=score_model):
        return estimate_scores(model, metrics, setup, perception, steps, provisional=provisional)

    return run_estimation


def list_scored_criteria(scores):
    return [number for number, score in scores.items() if score["score"] is not None]


def truncate_metrics(metrics, step, fraction):
    """Return the metrics at the time when `fraction` of `step` was complete."""
    completion = {other: np.clip(STEPS.index(step) + fraction - index, 0, 1) for index, other in enumerate(STEPS)}
    running_totals = {
        name: metrics[name] * np.mean(list(completion.values()))
        for name in ("duration_s", "tip_path_mm", "idle_time_s", "eye_path_mm")
    }
    by_step = {
        name: value * completion[other] or None
        for name, value in metrics.items()
        for other in STEPS
        if name.startswith(other)
    }
    return metrics | running_totals | by_step | {"rhexis_regrasps": None}


def test_a_score_comes_with_probabilities_an_interval_and_its_main_measurements(estimate, make_metrics):
    good = estimate(make_metrics(1.8))["4"]
    poor = estimate(make_metrics(-1.8))["4"]
    assert (good["score"], poor["score"]) == (5, 2)
    for score, effect in ((good, "raised"), (poor, "lowered")):
        assert sum(score["probabilities"].values()) == pytest.approx(1, abs=0.01)
        assert sum(score["probabilities"][str(level)] for level in range(score["low"], score["high"] + 1)) >= 0.9
        assert {item["effect"] for item in score["measurements"]} == {effect}
        assert not score["provisional"]
    json.dumps(good, allow_nan=False)


def test_the_interval_is_the_shortest_that_holds_the_median_and_90_percent():
    summary = summarize_probabilities(
        np.array([[0.02, 0.06, 0.32, 0.6], [0.3, 0.25, 0.25, 0.2], [0, 0.95, 0.05, 0]]), [2, 3, 4, 5]
    )
    assert [summary[key].tolist() for key in ("score", "low", "high")] == [[5, 3, 3], [4, 2, 3], [5, 5, 3]]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"model": None}, "no score model"),
        ({"setup": None}, "names no setup"),
        ({"setup": "clinic"}, "fitted on lab, not on clinic"),
        ({"perception": "eyes-2"}, "another perception model"),
    ],
)
def test_without_a_basis_every_score_is_withheld_with_its_measurements(estimate, make_metrics, change, reason):
    scores = estimate(make_metrics(0), **change)
    assert len(scores) == 8
    assert all(score["score"] is None and reason in score["withheld"] and score["enable"] for score in scores.values())
    assert scores["15"]["measurements"] == [
        {"metric": "decentration_mm", "title": "Eye off centre", "value": 1.2, "unit": "mm"}
    ]


def test_a_model_of_other_metric_definitions_scores_nothing(estimate, make_metrics, score_model):
    older = replace(score_model, manifest=score_model.manifest | {"metric_version": 0})
    assert "another version of the metrics" in estimate(make_metrics(0), model=older)["4"]["withheld"]


def test_a_criterion_is_withheld_alone(estimate, make_metrics):
    scores = estimate(make_metrics(0), steps=["main_incision", "capsulorhexis"])
    assert list_scored_criteria(scores) == ["4", "6", "7", "14", "15", "17"]
    assert scores["5"]["withheld"] == "the paracentesis step was not seen"
    assert scores["16"]["withheld"] == "every graded trial has a 5"


@pytest.mark.parametrize("skill", [-7, 9])
def test_a_trial_far_outside_the_graded_ones_is_withheld(estimate, make_metrics, skill):
    assert "far outside" in estimate(make_metrics(skill))["17"]["withheld"]


def test_a_trial_with_too_little_tracked_is_withheld(estimate, make_metrics):
    assert "too little" in estimate(make_metrics(0) | {"eye_seen_percent": 40})["15"]["withheld"]
    assert "too little" in estimate({"duration_s": 90, "rhexis_regrasps": 5})["15"]["withheld"]
    assert estimate({})["15"]["withheld"] == "no eye in view"


def test_a_criterion_appears_once_its_step_is_in_progress_and_is_provisional(estimate, make_metrics):
    scores = estimate(truncate_metrics(make_metrics(0), "paracentesis", 0.5), STEPS[:1], provisional=True)
    assert list_scored_criteria(scores) == ["5", "14", "15", "17"]
    assert scores["5"]["provisional"]
    assert "has not begun" in scores["6"]["withheld"]


@pytest.mark.parametrize(("step", "fraction"), [("paracentesis", 0.2), ("main_incision", 0.5), ("capsulorhexis", 0.1)])
def test_a_half_finished_trial_is_not_read_as_a_fast_one(estimate, make_metrics, step, fraction):
    final = estimate(make_metrics(0))
    scores = estimate(
        truncate_metrics(make_metrics(0), step, fraction), STEPS[: STEPS.index(step) + 1], provisional=True
    )
    assert list_scored_criteria(scores)
    assert all(scores[number]["expected"] <= final[number]["expected"] + 0.1 for number in list_scored_criteria(scores))


def test_an_abandoned_tear_gets_no_capsulorhexis_score_and_is_not_read_as_a_fast_trial(estimate, make_metrics):
    scores = estimate(truncate_metrics(make_metrics(0), "capsulorhexis", 0.4))
    assert list_scored_criteria(scores) == ["4", "5", "14", "15", "17"]
    assert "most of the way round" in scores["7"]["withheld"]
    assert scores["17"]["provisional"]
    assert scores["17"]["expected"] <= estimate(make_metrics(0))["17"]["expected"] + 0.1


def test_an_incomplete_step_withholds_its_criteria_and_those_of_the_whole_trial(score_model, make_metrics):
    reasons = {"viscoelastic": "video is cut at 0:08", "trial": "a step is incomplete"}
    scores = estimate_scores(score_model, make_metrics(0), "lab", "eyes-1", STEPS, incomplete_reasons=reasons)
    assert list_scored_criteria(scores) == ["4", "6", "7"]
    assert (
        scores["5"]["withheld"]
        == scores["15"]["withheld"]
        == "the record of the viscoelastic is incomplete: video is cut at 0:08"
    )


def test_a_released_model_with_shape_features_scores_without_them(estimate):
    model = find_model("score")
    features = read_score_model(model).features
    metrics = {feature.name: feature.usual[1] for feature in features}
    low, high = (
        estimate(
            metrics | {"rhexis_roundness": value},
            setup="simulator",
            perception=model.manifest["perception"],
            model=model,
        )
        for value in (0.5, 1.0)
    )
    assert len(list_scored_criteria(low)) == 8
    assert low == high


def test_a_damaged_model_is_rejected_by_name(estimate, make_metrics, score_model, tmp_path):
    shutil.copytree(score_model.directory, tmp_path / "model")
    (tmp_path / "model" / "score.json").write_text("{}")
    with pytest.raises(InputError, match=r"score\.json.*damaged"):
        estimate(make_metrics(0), model=open_model(tmp_path / "model"))


def test_a_model_stored_by_the_first_release_still_scores(estimate):
    model = open_model(Path(__file__).parent / "score_model_format_1")
    model = replace(model, manifest=model.manifest | {"metric_version": METRIC_VERSION})
    scores = [
        estimate({"duration_s": duration_s, "capsulorhexis_duration_s": duration_s}, ["capsulorhexis"], model=model)
        for duration_s in (45, 150)
    ]
    assert [estimates["flap"]["score"] for estimates in scores] == [3, 1]
