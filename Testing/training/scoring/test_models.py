from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm

from CataractAILib.scoring.metric_priors import fit_features
from CataractAILib.scoring.score_model import compute_normal_scores, reconcile_normal_scores
from CataractAITraining.scoring import bayes
from CataractAITraining.scoring.evaluation import compute_permutation_p_values, cross_validate
from CataractAITraining.scoring.paper_method import select_metrics
from CataractAITraining.scoring.priors import resolve_metric
from CataractAITraining.scoring.shared_skill import fit_shared_skill
from CataractAITraining.scoring.synthetic import FAMILIES, PURE_NOISE, generate_cohort
from CataractAITraining.statistics.agreement import FALSE_DISCOVERY_RATE, adjust_p_values

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
METHODS = ("shared_skill", "paper_nested", "paper_as_printed")


def compute_mean_rho(evaluations):
    return np.mean([np.nan_to_num(evaluation.compute_spearman()).mean() for evaluation in evaluations])


@pytest.mark.slow
def test_the_default_model_far_outdoes_the_papers_and_its_intervals_cover():
    cohorts = [generate_cohort(family, 2000 + seed) for family in FAMILIES.values() for seed in range(4)]
    default_results, paper_results = ([cross_validate(cohort, method) for cohort in cohorts] for method in METHODS[:2])
    assert compute_mean_rho(default_results) > 1.8 * compute_mean_rho(paper_results) > 0.2
    errors = [
        np.mean([np.abs(evaluation.score - evaluation.cohort.scores) for evaluation in evaluations])
        for evaluations in (default_results, paper_results)
    ]
    assert errors[0] < errors[1]
    assert (
        np.mean(
            [
                (evaluation.low <= evaluation.cohort.scores) & (evaluation.cohort.scores <= evaluation.high)
                for evaluation in default_results
            ]
        )
        >= 0.9
    )


@pytest.mark.parametrize("noise", PURE_NOISE)
@pytest.mark.slow
def test_pure_noise_gives_no_correlation_and_seldom_enables_a_criterion(noise):
    cohorts = [generate_cohort(PURE_NOISE[noise], 3000 + seed) for seed in range(40)]
    assert -0.2 < compute_mean_rho(map(cross_validate, cohorts)) < 0.05  # leaving a participant out biases it below 0
    rates = [adjust_p_values(compute_permutation_p_values(cohort, permutation_count=199)) for cohort in cohorts]
    assert np.mean([(rate <= FALSE_DISCOVERY_RATE).any() for rate in rates]) <= 0.15


@pytest.mark.slow
def test_selecting_metrics_on_all_trials_inflates_the_correlation_of_noise():
    cohorts = [generate_cohort(PURE_NOISE["noise"], 3000 + seed) for seed in range(8)]
    nested, printed = (compute_mean_rho(cross_validate(cohort, method) for cohort in cohorts) for method in METHODS[1:])
    assert printed > nested + 0.1


@pytest.mark.parametrize("method", METHODS[:2])
def test_a_participants_scores_do_not_affect_their_predictions(cohort, method):
    is_held_out = cohort.participants == 0
    altered = replace(cohort, ratings=np.where(is_held_out[:, None], 7 - cohort.ratings, cohort.ratings))
    before = cross_validate(cohort, method).expected
    after = cross_validate(altered, method).expected
    assert after[is_held_out] == pytest.approx(before[is_held_out])
    assert after[~is_held_out] != pytest.approx(before[~is_held_out])


def test_enough_trials_overrule_wrong_priors_and_fit_unknown_metrics():
    backwards = replace(FAMILIES["one shared skill"], signal=2, slopes=(-1, 1, 1, 1, 1, 1))
    cohort = generate_cohort(backwards, 0, participant_count=16)
    unknown = replace(cohort, metric_names=[f"m{index}" for index in range(12)])
    assert compute_mean_rho([cross_validate(cohort)]) > 0.45
    assert compute_mean_rho([cross_validate(unknown)]) > 0.45


@pytest.mark.parametrize("method", METHODS)
def test_degenerate_tables_still_give_a_prediction_for_every_score(cohort, method):
    values = cohort.values.copy()
    ratings = cohort.ratings.copy()
    values[:, 0] = 0
    values[:, 1] = 7
    values[:, 2] = np.nan
    values[5:, 3] = np.nan
    values[4, 5] = np.nan
    ratings[:, 0] = 4  # one value
    ratings[:, 1] = np.where(cohort.participants == 0, 2, 5)  # a level that one fold lacks, and a gap in the levels
    ratings[:, 2] = np.nan
    ratings[5:, 3] = np.nan  # one participant only
    evaluation = cross_validate(replace(cohort, values=values, ratings=ratings), method)
    assert len(evaluation.build_prediction_rows()) == 6 * 25 + 5
    assert (evaluation.score[:, 0] == 4).all()
    assert np.isfinite(evaluation.expected).all()
    assert "6" not in evaluation.compute_agreement()
    assert np.isfinite(cross_validate(replace(cohort, values=np.zeros_like(values)), method).expected).all()


def test_a_tool_that_was_never_detected_is_not_taken_for_a_quick_one():
    values = np.array([[0, 0], [5, 5], [6, 6], [7, 7], [90, 90]], float)
    features, _ = fit_features(list(map(resolve_metric, ["keratome_angled_usage_time", "forceps_usage_time"])), values)
    normal_scores, measured = compute_normal_scores(features, values[:2])
    assert measured.tolist() == [[False, True], [True, True]]
    assert normal_scores[0, 1] < normal_scores[1, 1] < normal_scores[0, 0] == 0


def test_a_partly_or_fully_missed_tool_does_not_raise_a_slow_trials_score(cohort):
    fit = fit_shared_skill(cohort, np.ones(25, bool), cohort.ratings[None])
    detected, partial, missed = trials = np.tile(np.percentile(cohort.values, 85, axis=0), (3, 1))
    cystotome = [name.startswith("cystotome") for name in cohort.metric_names]
    partial[cystotome] = 0.01 * detected[cystotome]
    missed[cystotome] = 0
    normal_scores, measured = compute_normal_scores(fit.features, trials)
    reconciled = reconcile_normal_scores(fit.features, normal_scores, measured, fit.loadings[0])[:, cystotome]
    assert (reconciled[1] > normal_scores[1, cystotome] + 0.5).all()
    assert (reconciled[2] > 0.2).all()


def test_a_cohort_of_novices_overrules_the_default_level_frequencies():
    novices = replace(FAMILIES["one shared skill"], top_score_fraction_range=(0, 0.03))
    evaluations = [cross_validate(generate_cohort(novices, 4000 + seed)) for seed in range(10)]
    assert np.mean([evaluation.cohort.scores for evaluation in evaluations]) < 3.5
    assert abs(np.mean([evaluation.expected - evaluation.cohort.scores for evaluation in evaluations])) < 0.2


def test_another_labs_spelling_of_a_tool_gets_its_priors():
    names = ("diamondkeratomeiso_path_length", "usage_time_cystotome_needle", "forceps_pathlength", "heart_rate")
    priors = [(metric.tool, metric.better) for metric in map(resolve_metric, names)]
    assert priors == [("keratome_angled", "lower"), ("cystotome", "lower"), ("forceps", "higher"), (None, None)]


def test_the_paper_takes_up_to_five_significant_metrics_and_one_from_the_lens():
    rng = np.random.default_rng(0)
    scores = np.repeat([2.0, 3, 4, 5], 50)
    values = scores[:, None] * [-1, 1, 1, 1, 1, 1, 1, 1] + rng.normal(size=(200, 8)) * [
        0.2,
        0.6,
        1,
        1.6,
        2.4,
        5,
        3,
        0.1,
    ]
    names = [*"abcdef", "lens_path_length", "lens_mean_distance"]
    assert select_metrics(names, values, scores) == [0, 1, 2, 3, 4, 7]
    noise = np.tile(rng.normal(size=(50, 8)), (4, 1))
    noise[-1, 2] += 9
    assert select_metrics(names, noise, scores) == [2]


def test_with_a_vague_prior_the_posterior_is_statsmodels_generalized_least_squares():
    rng = np.random.default_rng(0)
    participants = np.repeat(range(6), [3, 9, 5, 5, 7, 2])
    design = rng.normal(size=(31, 3))
    targets = rng.normal(size=31)
    covariance = bayes.PARTICIPANT_VARIANCE_FRACTION * (participants[:, None] == participants) + (
        1 - bayes.PARTICIPANT_VARIANCE_FRACTION
    ) * np.eye(31)
    whitened = bayes.whiten(design.T, participants).T, bayes.whiten(targets[None], participants)
    weights, _ = bayes.compute_posterior(*whitened, bayes.Prior(np.ones(3), 1e3 * np.eye(3)))
    assert weights[0] == pytest.approx(sm.GLS(targets, sm.add_constant(design), covariance).fit().params[1:], abs=1e-4)
