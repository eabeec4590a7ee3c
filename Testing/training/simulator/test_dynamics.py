from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import spearmanr

from CataractAILib.core.constants import SIX_TOOLS, STEPS
from CataractAITraining.simulator.cohort import TrialPlan, plan_cohort
from CataractAITraining.simulator.dynamics.capsule import Capsule
from CataractAITraining.simulator.dynamics.surgeon import sample_surgeon
from CataractAITraining.simulator.operation import simulate_operation
from CataractAITraining.simulator.raters import CRITERIA, rate_operation


@pytest.fixture(scope="module")
def operations():
    return [plan.operate() for plan in plan_cohort(50, seed=3, people=50)]


def count_errors(operation, name):
    return sum(error.name == name for error in operation.errors)


@pytest.mark.slow
def test_every_operation_performs_the_four_steps_in_order_with_the_six_tools(operations):
    for operation in operations:
        assert tuple(step.name for step in operation.steps) == STEPS
        tools = {tool.name for state in operation.states for tool in (state.working_tool, state.steadying_tool) if tool}
        assert tools == set(SIX_TOOLS)
        assert abs(operation.states[-1].swept_deg) == 360


@pytest.mark.slow
def test_error_rates_and_durations_resemble_the_published_ones(operations):
    for name, published in {"smoothness": 1.8, "red_reflex": 1.8, "radial_extension": 0.54}.items():
        assert published / 2 < np.mean([count_errors(operation, name) for operation in operations]) < published * 2
    durations_s = [
        error.end - error.start for operation in operations for error in operation.errors if error.name == "red_reflex"
    ]
    assert np.median(durations_s) == pytest.approx(0.67, abs=0.25)
    assert np.mean([operation.steps[-1].end - operation.steps[-1].start for operation in operations]) == pytest.approx(
        107, abs=25
    )


@pytest.mark.slow
def test_a_tear_occurs_only_during_a_radial_extension(operations):
    tears = [(operation, error) for operation in operations for error in operation.errors if error.name == "tear"]
    assert tears
    for operation, tear in tears:
        assert any(
            error.name == "radial_extension" and error.start < tear.start <= error.end for error in operation.errors
        )


@pytest.mark.slow
def test_scores_correlate_with_skill_on_every_criterion_and_raters_partly_agree(operations):
    ratings = [rate_operation(operation, np.random.default_rng(seed)) for seed, operation in enumerate(operations)]
    skills = [operation.surgeon.skill for operation in operations]
    correlations = [
        spearmanr(skills, [rating["A"][criterion] + rating["B"][criterion] for rating in ratings])[0]
        for criterion in CRITERIA
    ]
    assert min(correlations) > 0
    assert np.mean(correlations) > 0.5
    assert (
        0.4
        < np.mean([rating["A"][criterion] == rating["B"][criterion] for rating in ratings for criterion in CRITERIA])
        < 0.95
    )


def test_skipped_steps_are_not_scored():
    operation = TrialPlan(7, 0, 200, "capsulorhexis").operate()
    assert set(rate_operation(operation, np.random.default_rng(0))["A"]) == set(CRITERIA) - {"4", "5"}


def test_higher_tension_increases_the_tear_radius():
    def compute_radius_after_pull(tension):
        capsule = Capsule()
        capsule.cut_to(2.5)
        capsule.start_circle(1j)
        capsule.grasp(2.3 + 1j)
        for step in range(100):
            capsule.advance(2.3 + 1j + step * (-0.005 + 0.012j), tension)
        return abs(capsule.tear_end)

    assert compute_radius_after_pull(2.0) > compute_radius_after_pull(1.0) + 0.05


def test_red_reflex_is_lost_only_because_the_tool_pushes_the_eye():
    novice = replace(sample_surgeon(3, 0, 0), lean_deg=9.0, pivot_fraction=0.45, tilt_threshold_deg=14.0)
    gentle = replace(novice, lean_deg=0.0, pivot_fraction=1.0)
    error_counts = [
        count_errors(simulate_operation(surgeon, np.random.default_rng(0), "capsulorhexis"), "red_reflex")
        for surgeon in (novice, gentle)
    ]
    assert error_counts[0] > 0
    assert error_counts[1] == 0


def test_practice_raises_skill_and_preserves_traits():
    first = sample_surgeon(3, 1, 0)
    later = sample_surgeon(3, 1, 60)
    assert later.skill > first.skill
    assert (later.wound_deg, later.left_handed, later.clockwise) == (
        first.wound_deg,
        first.left_handed,
        first.clockwise,
    )


def test_a_plan_repeats_exactly_and_another_seed_differs():
    plan = TrialPlan(7, 0, 200)
    assert plan.operate().states == plan.operate().states
    assert plan.operate().states != replace(plan, seed=8).operate().states
