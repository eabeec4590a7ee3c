"""Adds each participant's learning history to the reports in a directory of trials."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from operator import itemgetter

from CataractAILib.domain.summary import TrialSummary
from CataractAILib.domain.trial_directory import TrialDirectory
from CataractAILib.report.page import write_report


def update_history_reports(summaries: Mapping[TrialDirectory, TrialSummary], changed: Iterable[TrialDirectory]) -> None:
    """Rewrite the reports of the `changed` trials and of the same participants' later trials, with their histories.

    A trial with no participant or no date belongs to no history.
    """
    changed = set(changed)
    dated_trials = [
        (date, participant, directory)
        for directory, summary in summaries.items()
        if (participant := summary["participant"]) and (date := summary["date"])
    ]
    histories: dict[str, list[TrialSummary]] = defaultdict(list)
    outdated_participants = set()
    for _, participant, directory in sorted(dated_trials, key=itemgetter(0)):
        if directory in changed:
            outdated_participants.add(participant)
        if participant in outdated_participants and histories[participant]:
            write_report(directory, histories[participant], summaries[directory])
        histories[participant].append(summaries[directory])
