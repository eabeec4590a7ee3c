import pytest

from CataractAILib.domain.rubric import load_rubric
from CataractAILib.inference.models import find_model
from CataractAILib.metrics.trial import METRIC_VERSION
from CataractAITraining.scoring import pretrained
from CataractAITraining.scoring.loading import read_cohort
from CataractAITraining.simulator.cohort import TrialPlan
from CataractAITraining.simulator.trial import View


@pytest.mark.slow
def test_the_model_is_built_from_rendered_trials_for_their_perception_model(tmp_path, monkeypatch):
    plans = [TrialPlan(7, participant_index, trial_index=200, steps="capsulorhexis") for participant_index in range(4)]
    monkeypatch.setattr(pretrained, "plan_cohort", lambda *_: plans)
    monkeypatch.setattr(pretrained, "_VIEW", View(size=(256, 144), fps=2))
    manifest = pretrained.build_pretrained_score_model(tmp_path / "model", tables_directory=tmp_path).manifest
    assert read_cohort(tmp_path / "metrics.csv", tmp_path / "scores.csv", load_rubric()).participant_count == 4
    assert (manifest["setups"], manifest["perception"]) == (["simulator"], find_model("perception").id)
    assert manifest["steps"] == ["capsulorhexis"]
    assert not any(result["enabled"] for result in manifest["results"].values())


def test_the_bundled_model_belongs_to_the_bundled_perception_and_shows_every_criterion():
    manifest = find_model("score").manifest
    assert (manifest["perception"], manifest["metric_version"]) == (find_model("perception").id, METRIC_VERSION)
    assert [result["enabled"] for result in manifest["results"].values()] == [True] * 8
