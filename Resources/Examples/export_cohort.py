"""Write a table of every trial, and an archive for each trainee, all under pseudonyms."""

from pathlib import Path

from CataractAISlicer.console import print_progress, run_script
from CataractTutor import CataractTutorLogic


def main(store: str, out: str) -> None:
    logic = CataractTutorLogic()
    logic.open_store(store)
    logic.export_cohort(Path(out, "cohort.csv")).wait(print_progress)
    for trainee in logic.store.trainees():
        logic.export_trainee(trainee.pseudonym, Path(out, f"{trainee.pseudonym}.zip")).wait(print_progress)


run_script(main)
