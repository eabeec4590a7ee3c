import shutil
from pathlib import Path

import pytest

from CataractAILib.analysis.rescoring import add_scores
from CataractAILib.domain.trial_directory import TrialDirectory
from CataractAILib.metrics.trial import METRIC_VERSION
from CataractAILib.report.page import write_report

STORED_TRIAL = Path(__file__).parents[1] / "fixtures" / "trial-format-1"


@pytest.fixture
def trial_directory(tmp_path):
    return TrialDirectory(shutil.copytree(STORED_TRIAL, tmp_path / "trial"))


def render_report(trial_directory, summary):
    write_report(trial_directory, summary=summary)
    return trial_directory.report_path.read_text(encoding="utf-8")


@pytest.mark.parametrize("changes", [{}, {"feedback_note": None}])
def test_stored_advice_that_rests_on_a_guide_value_is_not_shown(trial_directory, changes):
    point = {"metric": "decentration_mm", "title": "Off", "value": 3, "unit": "mm", "range": [0, 1], "time": 2}
    points = [point | {"range_of": name, "text": f"Advice from the {name}."} for name in ("guide", "cohort")]
    summary = trial_directory.summary() | changes | {"feedback": {"strengths": points, "practise": points}}
    page = render_report(trial_directory, summary)
    assert page.count("Advice from the cohort.") == 2
    assert "Advice from the guide." not in page


def test_the_routine_ranges_are_named_and_credited(trial_directory):
    summary = trial_directory.summary() | {"metric_version": METRIC_VERSION}
    summary["metrics"]["eye_drift_mm"] = 4
    page = render_report(trial_directory, add_scores(summary, None))
    assert "middle half of routine surgery at one hospital: 1 to 1.35\u00a0mm." in page
    assert "<td>far above</td><td>30</td>" in page
    assert "Cataract-1K (Ghamsarian et al. 2024, Klinikum Klagenfurt), CC BY 4.0" in page
