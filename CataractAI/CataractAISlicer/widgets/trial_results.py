"""The actions that open a stored trial's results, which several panels offer."""

from CataractAISlicer import application
from CataractAISlicer.logic.guidance import GuidanceLogic
from CataractAISlicer.widgets.status_bar import StatusBar


def open_report(logic: GuidanceLogic, trial_id: str) -> None:
    """Open the trial's report in the browser. Raise `InputError` if the trial has been deleted."""
    trial = logic.store.trial(trial_id)
    application.open_in_browser(logic.store.folder(trial.id).report_path)


def plot_trial(logic: GuidanceLogic, status_bar: StatusBar, trial_id: str) -> None:
    """Add the trial's table and chart to the scene, and show the chart."""
    status_bar.monitor_task(logic.show_results(trial_id), lambda nodes: application.show_chart(nodes[1]))
