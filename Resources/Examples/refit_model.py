"""Fit a setup's score model to its grades, rescore its trials, and print how good the model is."""

from CataractAISlicer.console import print_progress, run_script
from CataractTutor import CataractTutorLogic


def main(store: str, setup: str) -> None:
    logic = CataractTutorLogic()
    logic.open_store(store)
    for criterion, result in logic.fit_score_model(setup).wait(print_progress).items():
        print(criterion, result["summary"], sep="\t")


run_script(main)
