"""Import a folder of videos, or a trials table, and print each trial's estimates."""

from CataractAISlicer.console import print_progress, run_script
from CataractTutor import CataractTutorLogic


def main(videos: str, store: str) -> None:
    logic = CataractTutorLogic()
    logic.open_store(store)
    import_result = logic.import_videos(videos).wait(print_progress)
    for name, trial in import_result["trials"].items():
        for criterion, estimate in logic.summary(trial)["scores"].items():
            print(name, criterion, estimate["score"] or f"withheld: {estimate['withheld']}", sep="\t")
    for reason in import_result["failed"]:
        print("Not imported:", reason)


run_script(main)
