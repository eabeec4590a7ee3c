"""Scenes sampled from simulated operations, which have realistic combinations and poses of tools."""

from collections.abc import Iterator

from numpy.random import Generator

from CataractAITraining.simulator.cohort import TrialPlan
from CataractAITraining.simulator.scene import Scene

_SEED = 9002  # a cohort that no evaluation uses
_SCENES_PER_STEP = 8  # equal per step, so that the long capsulorhexis does not dominate the incisions


def generate_simulated_scenes(rng: Generator) -> Iterator[Scene]:
    while True:
        operations = [TrialPlan(_SEED, int(rng.integers(10**6)), 0).operate() for _ in range(6)]
        scenes = [
            operation.compute_scene_at(time)
            for operation in operations
            for step in operation.steps
            for time in rng.uniform(step.start, step.end, _SCENES_PER_STEP)
        ]
        yield from (scenes[index] for index in rng.permutation(len(scenes)))
