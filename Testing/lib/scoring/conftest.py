import numpy as np
import pytest

from CataractAILib.core.constants import STEPS
from CataractAILib.domain.rubric import load_rubric
from CataractAITraining.scoring.cohort import Cohort
from CataractAITraining.scoring.fitting import fit_score_model

MEDIAN_METRICS = {f"{step}_{name}": 20.0 for step in STEPS for name in ("duration_s", "tip_path_mm")} | {
    "duration_s": 90.0,
    "tip_path_mm": 80.0,
    "idle_time_s": 30.0,
    "tilt_deg": 6.0,
    "decentration_mm": 1.2,
    "wound_slide_mm": 0.3,
    "eye_path_mm": 60.0,
    "rhexis_regrasps": 5.0,
}


@pytest.fixture(scope="session")
def make_metrics():
    """Return a factory of a trial's metrics, from its skill in standard deviations above the mean."""
    return lambda skill: {name: value * np.exp(-0.3 * skill) for name, value in MEDIAN_METRICS.items()}


@pytest.fixture(scope="session")
def score_model(tmp_path_factory, make_metrics):
    """Fitted on setup `lab` with perception `eyes-1`. Criterion 16 has one value."""
    rng = np.random.default_rng(0)
    skills = np.linspace(-2, 2, 40)
    values = np.array([list(make_metrics(skill).values()) for skill in skills]) * rng.lognormal(
        0, 0.1, (40, len(MEDIAN_METRICS))
    )
    ratings = np.clip(np.round(3.5 + 0.8 * skills[:, None] + rng.normal(0, 0.3, (40, 8))), 2, 5)
    ratings[:, 6] = 5
    cohort = Cohort(
        load_rubric(), [f"t{index}" for index in range(40)], np.arange(40) // 5, list(MEDIAN_METRICS), values, ratings
    )
    return fit_score_model(cohort, tmp_path_factory.mktemp("score"), "lab", "eyes-1")
