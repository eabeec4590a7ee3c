"""Generates synthetic cohorts with the defects of real ones, for selecting and evaluating score models.

They hold only each tool's path length and usage time. Scores are imbalanced, metrics are skewed, participants have
habits that are unrelated to skill, and the detector misses some tools. In several families the default model's priors
are partly wrong.
"""

from dataclasses import dataclass

import numpy as np

from CataractAILib.core.constants import SIX_TOOLS
from CataractAILib.domain.rubric import load_rubric
from CataractAITraining.scoring.cohort import Cohort

_TYPICAL_SECONDS = np.array([15, 6, 12, 35, 9, 70])  # in the order of SIX_TOOLS, as are the slopes


@dataclass(frozen=True)
class CohortFamily:
    """The parameters of a distribution of cohorts."""

    signal: float  # how strongly metrics follow skill; set so that the paper's method, nested, reaches 0.15 to 0.3
    slopes: tuple[float, ...] = (1, -1, -1, -1, -1, -1)
    slope_scatter: float = 0.4  # between cohorts
    between_participant_fraction: float = 0.6  # the fraction of skill's variance
    shared_fraction: float = 0.65  # the fraction of a criterion's variance that is overall skill
    step_link: float = 0.3  # how far a tool's metrics follow its own criteria, beyond overall skill
    habit_fraction: float = 0.3  # the fraction of a metric's noise that is the participant's
    pace_fraction: float = 0.2  # the fraction of it that is common to all tools
    miss_probability: float = 0.05  # the probability that a tool is never detected in a trial
    top_score_fraction_range: tuple[float, float] = (0.35, 0.7)  # the range, over criteria, of the fraction of 5s
    has_one_expert: bool = False


FAMILIES = {
    "one shared skill": CohortFamily(0.9),
    "separate skills by step": CohortFamily(1.3, shared_fraction=0.35, step_link=0.9),
    "strong personal habits": CohortFamily(0.95, habit_fraction=0.6, pace_fraction=0.35),
    "one expert, four residents": CohortFamily(1.2, has_one_expert=True),
    "skill varies within people": CohortFamily(0.8, between_participant_fraction=0.25),
    "many missed tools": CohortFamily(1.25, miss_probability=0.2),
    "scores spread evenly": CohortFamily(0.95, top_score_fraction_range=(0.15, 0.35)),
    "only the capsulorhexis tells": CohortFamily(1.55, slopes=(0, 0, 0, -1, 0, -1)),
    "forceps guess wrong": CohortFamily(0.95, slopes=(-1, -1, -1, -1, -1, -1)),
    "slopes scattered widely": CohortFamily(0.8, slope_scatter=1.0),
}
PURE_NOISE = {
    "noise": CohortFamily(0.0, habit_fraction=0.0, pace_fraction=0.0),
    "noise with personal habits": CohortFamily(0.0, habit_fraction=0.6),
}


def generate_cohort(
    family: CohortFamily, seed: int, participant_count: int = 5, trials_per_participant: int = 5
) -> Cohort:
    """Sample a cohort from `family`."""
    rng = np.random.default_rng(seed)
    rubric = load_rubric()
    participants = np.repeat(np.arange(participant_count), trials_per_participant)

    def sample_normal(column_count: int, between_fraction: float) -> np.ndarray:
        per_participant = rng.normal(size=(participant_count, column_count))[participants]
        per_trial = rng.normal(size=(len(participants), column_count))
        return np.asarray(np.sqrt(between_fraction) * per_participant + np.sqrt(1 - between_fraction) * per_trial)

    skill = sample_normal(1, family.between_participant_fraction)
    if family.has_one_expert:
        skill = 0.75 * skill + 1.6 * (participants == 0)[:, None] - 0.32
    criterion_skill = sample_normal(len(rubric.criteria), 0.3)
    ratings_by_rater = _simulate_grades(
        np.sqrt(family.shared_fraction) * skill + np.sqrt(1 - family.shared_fraction) * criterion_skill, family, rng
    )

    uses_tool = np.array([[tool in criterion.tools for tool in SIX_TOOLS] for criterion in rubric.criteria])
    slopes = np.array(family.slopes) + family.slope_scatter * rng.normal(size=len(SIX_TOOLS))
    effect = (
        family.signal
        * slopes
        * (skill + family.step_link * criterion_skill @ (uses_tool / np.sqrt(uses_tool.sum(axis=0))))
    )
    noise = np.sqrt(family.pace_fraction) * sample_normal(1, family.habit_fraction) + np.sqrt(
        1 - family.pace_fraction
    ) * sample_normal(6, family.habit_fraction)
    seconds = _TYPICAL_SECONDS * np.exp(0.5 * (effect + noise))
    seconds *= np.where(rng.random(seconds.shape) < 0.1, rng.random(seconds.shape), 1)  # partly detected
    seconds *= rng.random(seconds.shape) >= family.miss_probability
    pixels = 250 * seconds * np.exp(0.3 * sample_normal(6, 0.5))

    names = [f"{tool}_{measure}" for measure in ("path_length", "usage_time") for tool in SIX_TOOLS]
    trials = [
        f"P{participant + 1}_{trial_index % trials_per_participant + 1}"
        for trial_index, participant in enumerate(participants)
    ]
    return Cohort(
        rubric,
        trials,
        participants,
        names,
        np.hstack([pixels, seconds]),
        ratings_by_rater.mean(axis=0),
        ratings_by_rater,
    )


def _simulate_grades(ability: np.ndarray, family: CohortFamily, rng: np.random.Generator) -> np.ndarray:
    """Return two raters' (2, trials, criteria) scores. If the levels are widely spaced, only two values occur."""
    criterion_count = ability.shape[1]
    top_thresholds = [np.quantile(column, 1 - rng.uniform(*family.top_score_fraction_range)) for column in ability.T]
    perceived = ability + 0.3 * rng.normal(size=(2, *ability.shape))
    return np.asarray(
        np.clip(5 + np.floor((perceived - top_thresholds) / rng.uniform(0.7, 2.2, criterion_count)), 2, 5)
    )
