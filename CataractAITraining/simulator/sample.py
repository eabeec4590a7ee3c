"""The demo trial: a short operation with all four steps, by a participant who is in no model's training data."""

from pathlib import Path

from CataractAITraining.simulator.cohort import TrialPlan
from CataractAITraining.simulator.trial import SimulatedTrial, View

SAMPLE = SimulatedTrial(
    TrialPlan(seed=7, participant_index=3818, trial_index=0), View("real", (960, 540), 30, look_seed=13)
)


def build_sample(output_directory: Path) -> None:
    """Write the demo trial's video, poses and calibrations to `output_directory`."""
    output_directory.mkdir(parents=True, exist_ok=True)
    SAMPLE.write_markers(output_directory)
    SAMPLE.write_video(output_directory, crf=26, preset="medium")
