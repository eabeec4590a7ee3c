"""Repeat Hisey et al.'s study on a trials table of recordings and a table of grades: as printed, and nested."""

from pathlib import Path

from CataractAISlicer.console import print_progress, run_script
from CataractTutor import CataractTutorLogic


def main(recordings: str, grades: str, out: str) -> None:
    logic = CataractTutorLogic()
    logic.run("analyze", recordings, "--out", Path(out, "trials")).wait(print_progress)
    tables = ["--metrics", Path(out, "trials", "metrics.csv"), "--scores", grades]
    for protocol in ("paper", "nested"):
        study = logic.train("skill", "study", *tables, "--protocol", protocol, "--out", Path(out, protocol))
        print(study.wait(print_progress))


run_script(main)
