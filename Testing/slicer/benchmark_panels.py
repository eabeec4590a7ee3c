"""Print how long CataractTutor's panels and logic take on stores of 100 and 1,000 trials.

A panel's time is that of the GUI thread, which Slicer waits for. A task's is the time until its result.
"""

import argparse
import os
import sys
import time
from collections import defaultdict
from pathlib import Path

from CataractAILib.core.resources import get_resource_path
from CataractAITraining.benchmark.context import open_context
from CataractAITraining.benchmark.report import ScalingRow, format_report
from CataractAITraining.benchmark.synthetic_stores import SETUP, create_store
from CataractAITraining.benchmark.timing import measure_seconds

sys.path.insert(0, str(Path(__file__).parent / "fakes"))

SMALL_TRIAL_COUNT = 100


def create_actions(application, widget, setup, output_directory):
    logic = widget.logic
    panel = widget.panel
    trial = logic.store.trials()[-1]

    def open_tab(tab):
        panel.widget.setCurrentWidget(tab.widget)
        application.processEvents()

    def wait_for_frame(time_s):
        while panel.trials_tab.player.review.players[0].view.overlay_state.time != time_s:
            application.processEvents()
            time.sleep(0.002)

    def seek():
        panel.trials_tab.player.review.seek(1.0)
        wait_for_frame(1.0)

    open_tab(panel.session_tab)
    logic.export_metrics(trial.id, output_directory / "first.csv").wait()  # starts the engine
    return {
        "Panel: open Review": lambda: open_tab(panel.trials_tab),
        "Panel: type a letter of a search": lambda: panel.trials_tab.search_edit.setText("1"),
        "Panel: clear the search": lambda: panel.trials_tab.search_edit.setText(""),
        "Panel: select a trial, to its first frame": lambda: (
            panel.trials_tab.trial_table.select(trial.id),
            wait_for_frame(0.0),
        ),
        "Panel: seek, to the new frame": seek,
        "Panel: open Grade": lambda: open_tab(panel.grading_tab),
        "Panel: type the rater's name": lambda: panel.grading_tab.rater_edit.setText("Rater"),
        "Panel: open Trainees": lambda: open_tab(panel.cohort_tab),
        "Panel: open Models": lambda: (panel.models_tab.setup_picker.reload(), open_tab(panel.models_tab)),
        "`show_results`": lambda: logic.show_results(trial.id).wait(),
        "`learning_curve`": lambda: logic.learning_curve(trial.trainee, measure="grade").wait(),
        "`export_cohort` to CSV": lambda: logic.export_cohort(output_directory / "cohort.csv").wait(),
        "`export_cohort` to xlsx": lambda: logic.export_cohort(output_directory / "cohort.xlsx").wait(),
        "`export_study`": lambda: logic.export_study(output_directory / "study", setup).wait(),
        "`fit_score_model`, every trial rescored": lambda: logic.fit_score_model(setup).wait(),
        "`update_trials`, one trial": lambda: logic.update_trials([trial.id]).wait(),
        "`import_videos`, the bundled sample": lambda: logic.import_videos(
            get_resource_path("Sample"), trial.trainee, setup
        ).wait(),
        "`export_trainee`": lambda: logic.export_trainee(trial.trainee, output_directory / "trainee.zip").wait(),
        "`delete_trainee`": lambda: logic.delete_trainee(trial.trainee).wait(),
        "`import_trainee`": lambda: logic.import_trainee(output_directory / "trainee.zip").wait(),
    }


def measure_panels(context):
    trial_counts = (SMALL_TRIAL_COUNT, SMALL_TRIAL_COUNT if context.toy else 10 * SMALL_TRIAL_COUNT)
    store_roots = [create_store(context, trial_count).root for trial_count in trial_counts]
    os.environ |= {"CATARACTAI_HOME": str(context.create_directory()), "CATARACTAI_PYTHON": sys.executable}
    from slicer_application import Application

    application = Application()
    import CataractTutor

    widget = application.open_module(CataractTutor)
    times_s = defaultdict(list)
    for root in store_roots:
        widget.logic.open_store(root)
        for workload, action in create_actions(application, widget, SETUP, context.create_directory()).items():
            times_s[workload].append(measure_seconds(action))
    widget.cleanup()
    for workload, (small_s, large_s) in times_s.items():
        yield ScalingRow(workload, f"a store of {SMALL_TRIAL_COUNT} trials", small_s, large_s)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, help="Keep the test video here, to render it only once.")
    parser.add_argument("--toy", action="store_true", help="Trivial sizes, only to check that it runs.")
    options = parser.parse_args()
    with open_context(cache_directory=options.work, toy=options.toy) as context:
        for line in format_report(measure_panels(context), toy=options.toy):
            print(line)


if __name__ == "__main__":
    main()
