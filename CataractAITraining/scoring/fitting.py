"""Fits the default score model to a cohort, and stores it as JSON."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from CataractAILib.core.files import write_json
from CataractAILib.inference.models import Model, save_model
from CataractAILib.metrics.outcomes import has_full_tear
from CataractAILib.metrics.trial import METRIC_VERSION
from CataractAILib.scoring.feedback import find_majority_steps
from CataractAILib.scoring.score_model import SCORE_FILE, CriterionModel, ScoreModel
from CataractAITraining.scoring.cohort import Cohort
from CataractAITraining.scoring.criterion_validation import evaluate_criteria
from CataractAITraining.scoring.evaluation import cross_validate
from CataractAITraining.scoring.priors import filter_usable_metrics
from CataractAITraining.scoring.shared_skill import fit_shared_skill

_MIN_FULL_TEAR_FRACTION = 0.8


def fit_score_model(
    cohort: Cohort,
    output_directory: Path,
    setup: str | None,
    perception_id: str | None,
    name: str = "score",
    source: dict[str, object] | None = None,
) -> Model:
    """Fit the model and save it in `output_directory`, with no trial or participant name.

    The manifest's `results` are out of fold, by criterion. `source` is added to its `training_data`.
    """
    cohort = cohort.select_metrics(filter_usable_metrics(cohort.metric_names))
    results = evaluate_criteria(cross_validate(cohort))
    fit = fit_shared_skill(cohort, np.ones(len(cohort.trials), bool), cohort.ratings[None])
    criteria = {
        number: CriterionModel(weights.round(5).tolist(), cuts.round(5).tolist(), round(spread, 5), result["withheld"])
        for (number, result), weights, cuts, spread in zip(
            results.items(), fit.weights[0], fit.cuts[0], fit.spread[0], strict=True
        )
    }
    features = [
        replace(feature, loading=round(loading, 5))
        for feature, loading in zip(fit.features, fit.loadings[0], strict=True)
    ]
    write_json(output_directory / SCORE_FILE, ScoreModel(cohort.rubric, features, criteria).to_dict())
    trials = [dict(zip(cohort.metric_names, row, strict=True)) for row in cohort.values]
    details = {
        "perception": perception_id,
        "metric_version": METRIC_VERSION,
        "steps": sorted(find_majority_steps(trials)),
        "sees_completion": bool(np.mean([has_full_tear(trial) for trial in trials]) >= _MIN_FULL_TEAR_FRACTION),
        "training_data": {"trials": len(cohort.trials), "people": cohort.participant_count} | (source or {}),
        "results": results,
    }
    return save_model(output_directory, "score", name, [SCORE_FILE], [setup] if setup else [], details)
