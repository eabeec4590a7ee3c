import pytest

from CataractAILib.inference.models import find_model
from CataractAITraining.forecasting.tracks.pixel_comparison import compare_forecasters
from CataractAITraining.forecasting.tracks.study import create_study_trial
from CataractAITraining.simulator.cohort import plan_cohort


@pytest.mark.slow
def test_tracks_and_pixels_are_compared_on_the_same_samples_and_fused():
    trials = [create_study_trial(plan, "clean") for plan in plan_cohort(4, seed=5, people=4, steps="capsulorhexis")]
    test_trials = [(trial, list(trial.records())[:300]) for trial in trials]
    tracks = find_model("forecaster")
    pixels = find_model("pixel_forecaster")
    comparison = compare_forecasters({"first": tracks, "second": tracks}, pixels, test_trials)
    assert comparison["first"] == comparison["second"] != comparison["pixels"]
    assert comparison["first"]["value"] > 0.6
    gaps = [abs(auc - comparison["first"]["value"]) for auc in comparison["fused_by_pixel_share"].values()]
    assert 0 < gaps[0] < 0.05
