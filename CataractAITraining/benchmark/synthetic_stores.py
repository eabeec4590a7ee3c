"""Trial stores and graded tables of any size, built from one analyzed trial by perturbing its metrics."""

from collections.abc import Iterator
from datetime import date, timedelta
from functools import cache
from pathlib import Path

import numpy as np

from CataractAILib.core.tables import write_table
from CataractAILib.domain.rubric import load_rubric
from CataractAILib.domain.summary import TrialSummary
from CataractAILib.domain.trial_directory import TrialDirectory
from CataractAILib.store.grades import Grade
from CataractAILib.store.trial_store import TrialStore
from CataractAITraining.benchmark.context import BenchmarkContext

SETUP = "Bench"
_TRIALS_PER_PARTICIPANT = 5
_GRADED_FRACTION = 0.25


def create_store(context: BenchmarkContext, trial_count: int) -> TrialStore:
    """Create a store of `trial_count` trials on `SETUP`, of which the first quarter are graded."""
    template = _analyze_template_trial(context)
    store = TrialStore(context.create_directory())
    store.setups.add(SETUP)
    participant_count = trial_count // _TRIALS_PER_PARTICIPANT + 1
    pseudonyms = [store.add_trainee(f"Trainee {index}").pseudonym for index in range(participant_count)]
    for index, (summary, scores) in enumerate(_generate_variants(template.summary(), trial_count)):
        pseudonym = pseudonyms[index // _TRIALS_PER_PARTICIPANT]
        trial_date = str(date(2026, 1, 1) + timedelta(index))
        trial_id = store.add_trial(pseudonym, SETUP, date=trial_date)
        directory = store.folder(trial_id)
        for path in (template.records_path, template.figures_path, template.path / "video.mp4"):
            (directory.path / path.name).hardlink_to(path)
        directory.write_summary(summary | {"name": trial_id, "participant": pseudonym, "date": trial_date})
        store.index_trial(trial_id)
        if index < _GRADED_FRACTION * trial_count:
            store.grades.save(Grade(trial_id, "Rater", scores))
    return store


def write_graded_tables(context: BenchmarkContext, trial_count: int) -> tuple[str | Path, ...]:
    """Write tables of metrics and scores, and return the options that pass them to a `skill` command."""
    directory = context.create_directory()
    metric_rows = []
    score_rows = []
    variants = _generate_variants(_analyze_template_trial(context).summary(), trial_count)
    for index, (summary, scores) in enumerate(variants):
        participant = f"P{index // _TRIALS_PER_PARTICIPANT}"
        metric_rows.append({"trial": f"T{index}", "participant": participant} | summary["metrics"])
        score_rows.append({"trial": f"T{index}"} | scores)
    write_table(directory / "metrics.csv", metric_rows)
    write_table(directory / "scores.csv", score_rows)
    return "--metrics", directory / "metrics.csv", "--scores", directory / "scores.csv", "--setup", SETUP


@cache
def _analyze_template_trial(context: BenchmarkContext) -> TrialDirectory:
    _, directory = context.analyze_video(context.video_path, "--setup", SETUP)
    (directory.path / "video.mp4").write_bytes(context.video_path.read_bytes())
    return directory


def _generate_variants(summary: TrialSummary, count: int) -> Iterator[tuple[TrialSummary, dict[str, int]]]:
    """Yield copies of `summary` with perturbed metrics, and scores that are higher where the metrics are lower."""
    rng = np.random.default_rng(0)
    criteria = load_rubric().criteria
    for skill in rng.uniform(2, 5, count).tolist():
        metrics = {
            name: value and round(value * 2 / skill * rng.uniform(0.7, 1), 4)
            for name, value in summary["metrics"].items()
        }
        scores = {criterion.number: int(np.clip(round(rng.normal(skill, 0.5)), 2, 5)) for criterion in criteria}
        yield summary | {"metrics": metrics}, scores
